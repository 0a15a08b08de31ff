"""One call to the planning model: what it cost, and whether it gave a plan, a bad reply or no reply."""

from contextlib import ExitStack
from json import JSONDecodeError
from time import perf_counter
from typing import Any, Self

from langchain_core.exceptions import OutputParserException
from pydantic import ValidationError

from grapharc._errors import BudgetExceeded
from grapharc._limits.budget import BudgetMeter
from grapharc.planner.failures import CALL_FAILED, KINDS, Failure, describe, failure_of
from grapharc.planner.proposal.listener import listening
from grapharc.planner.proposal.outcome import PlanningOutcome
from grapharc.planner.proposal.prompts import encodable
from grapharc.planner.proposal.replies import Reply, UnusableReply
from grapharc.planner.proposal.subgraph import new_id
from grapharc.runtime.parsing import extract_json

# Their servers say why each reply ended.
_MODELS_THAT_REPORT_ENDINGS = ("anthropic-chat", "azure-openai-chat", "chat-ollama", "openai-chat")
# What clients raise about a reply that did arrive.
_REPLY_ERROR_NAMES = ("FinishReasonError", "RefusalError")


class PlanningCall:
    """A context in which to call the model and set `result`. It keeps any error but a spent budget."""

    result: Any = None
    duration_ms = 0.0

    def __init__(self, model: Any, meter: BudgetMeter, *, structured: bool) -> None:
        self._model = model
        self._meter = meter
        self._structured = structured
        self._error: Exception | None = None
        self._contexts = ExitStack()

    def __enter__(self) -> Self:
        self._heard = self._contexts.enter_context(listening())
        self._started = perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.duration_ms = (perf_counter() - self._started) * 1000
        self._contexts.close()
        if isinstance(error, Exception) and not isinstance(error, BudgetExceeded):
            self._error = error
        return self._error is not None

    def outcome(self, origin: str) -> PlanningOutcome:
        """Charge the call, and say what came of it. A plan is stamped with `origin`."""
        reply = self._reply()
        facts = {
            "structured": self._structured,
            "tokens": self._charge(reply),
            **self._verdict(reply, origin),
        }
        return PlanningOutcome(raw=encodable(reply.text), **facts)

    def _reply(self) -> Reply:
        if self._error is not None:
            return Reply(self._heard.message, parsing_error=self._error)
        return Reply.of_structured(self.result) if self._structured else Reply(self.result)

    def _charge(self, reply: Reply) -> int:
        if reply.tokens:
            self._meter.charge_tokens(reply.tokens, source=reply.message)
            return reply.tokens
        # Inside a node, the chunks of a broken stream were charged as they came.
        if self._meter.innermost_scope() is None:
            self._meter.charge_tokens(self._heard.streamed_tokens)
        return self._heard.streamed_tokens

    def _verdict(self, reply: Reply, origin: str) -> dict[str, Any]:
        error = self._error
        if error is not None and not _is_about_the_reply(error, reply):
            if _is_end_of_script(error):
                return {"error": f"{CALL_FAILED}: {error!r}"}
            return _failed(error, failure_of(error))
        if reply.ended_in_error:
            return _failed(RuntimeError("the server ended the reply with an error"), "server_error")
        if self._broke_off(reply):
            return _failed(EOFError("the stream closed before the reply was complete"), "lost_connection")
        try:
            plan = reply.proposal()
        except UnusableReply as unusable:
            return {"error": encodable(str(unusable))}
        # A model does not get to say who it is, or to pass one plan off as another.
        return {"proposal": plan.model_copy(update={"proposal_id": new_id(), "origin": origin})}

    def _broke_off(self, reply: Reply) -> bool:
        """Some servers never say why a stream ended, so one that holds whole JSON is believed."""
        return (
            self._heard.streamed
            and not reply.endings
            and getattr(self._model, "_llm_type", None) in _MODELS_THAT_REPORT_ENDINGS
            and not isinstance(extract_json(self._heard.arguments or reply.text, salvage=False), dict)
        )


def _failed(error: Exception, failure: Failure) -> dict[str, Any]:
    text = encodable(describe(error, failure))
    return {"error": text, "failure": failure, "unreachable": KINDS[failure].unreachable}


def _is_about_the_reply(error: Exception, reply: Reply) -> bool:
    """Whether a parser raised `error`, as Anthropic's does for a plan that comes as text."""
    if isinstance(error, OutputParserException) or type(error).__name__.endswith(_REPLY_ERROR_NAMES):
        return True
    # Before a reply has arrived, these are about the server's response.
    return isinstance(error, JSONDecodeError | ValidationError) and reply.message is not None


def _is_end_of_script(error: Exception) -> bool:
    """A `ScriptedChatModel` that has no more to say has not failed, so it may end a run that was nudged."""
    return type(error) is RuntimeError and str(error).startswith("the script is exhausted")
