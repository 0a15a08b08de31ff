"""A chat model that follows a script, for testing graphs without a provider."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

if TYPE_CHECKING:
    from grapharc._execution.context import RunContext

__all__ = ["ScriptedChatModel", "charge_usage"]

_CHARS_PER_TOKEN = 4

# Parallel nodes share one model. A lock on the instance would stop it from being copied or pickled.
_SCRIPT_LOCK = threading.Lock()


class ScriptedChatModel(BaseChatModel):
    """Answers with `responses` in order, and reports token usage as a real model would.

    Past the end of the script it raises `RuntimeError`, or with `on_exhausted="repeat"` gives the last
    response again. `cost_usd` is the price of each call. A response that is an `AIMessage` can carry
    tool calls.

    A text costs one token for every four characters, and at least one. It streams a response as one chunk.
    Parallel callers each get a response of their own, in order of arrival.
    """

    responses: list[str | AIMessage] = Field(default_factory=list)
    on_exhausted: str = "raise"
    cost_usd: float | None = None
    model_name: str = "scripted"
    last_usage: dict[str, Any] | None = Field(default=None, exclude=True)

    _cursor: int = PrivateAttr(default=0)
    _calls: list[list[BaseMessage]] = PrivateAttr(default_factory=list)

    @property
    def calls(self) -> list[list[BaseMessage]]:
        """The messages of each call so far, failed calls included."""
        return self._calls

    @property
    def call_count(self) -> int:
        """The number of calls so far, failed ones included."""
        return len(self._calls)

    @property
    def _llm_type(self) -> str:
        return "grapharc-scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        """Accept tools as a provider's model does. The script alone decides which are called."""
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def with_structured_output(self, schema: Any, **kwargs: Any) -> Runnable[Any, Any]:
        """This needs a script of tool calls. Callers take the refusal as a sign to parse text."""
        if not any(isinstance(response, AIMessage) and response.tool_calls for response in self.responses):
            raise NotImplementedError("with_structured_output needs a script that has tool calls")
        return super().with_structured_output(schema, **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        with _SCRIPT_LOCK:
            self._calls.append(list(messages))
            response = self._next_response()

        read = sum(_count_tokens(str(message.content)) for message in messages)
        reply = AIMessage(response) if isinstance(response, str) else response.model_copy(deep=True)
        written = _count_tokens(str(reply.content) + (str(reply.tool_calls) if reply.tool_calls else ""))
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        self.last_usage = {**usage, "cost_usd": self.cost_usd, "model": self.model_name}

        price = None
        if self.cost_usd is not None:
            price = {"token_usage": {"cost": self.cost_usd}, "model_name": self.model_name}
        reply.usage_metadata = reply.usage_metadata or usage
        return ChatResult(generations=[ChatGeneration(message=reply)], llm_output=price)

    def _next_response(self) -> str | AIMessage:
        if self._cursor < len(self.responses):
            self._cursor += 1
            return self.responses[self._cursor - 1]
        if self.on_exhausted == "repeat" and self.responses:
            return self.responses[-1]
        raise RuntimeError(f"the script is exhausted after {len(self.responses)} responses")


def charge_usage(ctx: RunContext, message: BaseMessage) -> None:
    """Charge the tokens that `message` reports to the run, unless the runtime has already counted them."""
    usage = getattr(message, "usage_metadata", None) or {}
    if tokens := usage.get("total_tokens"):
        ctx.meter.charge_tokens(tokens, source=message)


def _count_tokens(text: str) -> int:
    return max(1, len(text) // _CHARS_PER_TOKEN)
