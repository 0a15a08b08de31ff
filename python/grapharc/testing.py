"""A chat model that follows a script, for testing graphs without a provider."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field, PrivateAttr

if TYPE_CHECKING:
    from grapharc.runtime.context import RunContext

__all__ = ["ScriptedChatModel", "charge_usage"]

_CHARS_PER_TOKEN = 4

# Parallel nodes share one model. A lock on the instance would stop it from being copied or pickled.
_SCRIPT_LOCK = threading.Lock()


class ScriptedChatModel(BaseChatModel):
    """Answers with `responses` in order, and reports token usage as a real model would.

    Past the end of the script it raises `RuntimeError`, or with `on_exhausted="repeat"` gives the last
    response again. `cost_usd` is the price of each call.
    """

    responses: list[str] = Field(default_factory=list)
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
        return len(self._calls)

    @property
    def _llm_type(self) -> str:
        return "grapharc-scripted"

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
        written = _count_tokens(response)
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        self.last_usage = {**usage, "cost_usd": self.cost_usd, "model": self.model_name}

        price = None
        if self.cost_usd is not None:
            price = {"token_usage": {"cost": self.cost_usd}, "model_name": self.model_name}
        reply = AIMessage(content=response, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)], llm_output=price)

    def _next_response(self) -> str:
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
