"""Asking a model for a plan."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from grapharc._errors import BudgetExceeded, GraphARCError
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._names import public_module
from grapharc.planner.proposal import prompts
from grapharc.planner.proposal.outcome import CALL_FAILED, PlanningOutcome, record_outcome
from grapharc.planner.proposal.replies import Reply, UnusableReply
from grapharc.planner.proposal.subgraph import Subgraph, new_id

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from grapharc.observe.trace import TraceRecorder

# Providers share no exception classes, so a failure that asking again would not mend is known by its name.
_UNREACHABLE_NAMES = (
    "authentication",
    "connecterror",
    "connectionerror",
    "connectionrefused",
    "insufficient",
    "notfound",
    "permissiondenied",
    "quota",
    "ratelimit",
    "serviceunavailable",
    "timeout",
)
# Ollama's client has one class for every status.
_UNREACHABLE_STATUSES = (401, 403, 404)

# OpenAI's default method sends a strict schema, which cannot describe free-form `args`. It also raises on
# a bad reply, so that the text and the tokens spent on it are lost.
_TOOL_CALLING_MODELS = ("openai-chat", "azure-openai-chat")


@public_module("grapharc.planner.proposal")
class PlannerConfigError(GraphARCError):
    """The planner cannot find its task in the state."""


@public_module("grapharc.planner.proposal")
class PlannerNode:
    """Asks `model` for a plan, directly or as a node of a graph.

    It neither runs the plan nor judges it. The policies only tell the model what admission would refuse.
    `structured` chooses between structured output and JSON in text; by default the model decides.
    """

    def __init__(
        self,
        model: BaseChatModel,
        *,
        name: str = "planner",
        catalog: Mapping[str, str] | Sequence[str] | None = None,
        edge_policy: prompts.Disclosing | None = None,
        node_policy: prompts.Disclosing | None = None,
        system_prompt: str = prompts.DEFAULT_PLANNER_SYSTEM_PROMPT,
        instructions: str = "",
        task_field: str = "task",
        proposal_field: str = "proposal",
        error_field: str | None = None,
        prompt_fn: Callable[[Any], str] | None = None,
        trace: TraceRecorder | None = None,
        origin: str | None = None,
        structured: bool | None = None,
    ) -> None:
        self.model = model
        self.name = name
        self.catalog = catalog
        self.edge_policy = edge_policy
        self.node_policy = node_policy
        self.system_prompt = system_prompt
        self.instructions = instructions
        self.task_field = task_field
        self.proposal_field = proposal_field
        self.error_field = error_field
        self.prompt_fn = prompt_fn
        self.trace = trace
        self.origin = origin or f"planner:{name}"
        self.structured = structured

    @property
    def writes(self) -> set[str]:
        """The fields to declare when this is added to a graph."""
        return {self.proposal_field, self.error_field} if self.error_field else {self.proposal_field}

    def __call__(self, state: Any, ctx: RunContext) -> dict[str, Any]:
        outcome = self.propose(self.observe(state), ctx)
        update: dict[str, Any] = {self.proposal_field: outcome.proposal}
        if self.error_field:
            update[self.error_field] = outcome.error
        return update

    def observe(self, state: Any) -> str:
        """The task that `state` sets."""
        if self.prompt_fn is not None:
            return self.prompt_fn(state)
        field = self.task_field
        task = state.get(field) if isinstance(state, Mapping) else getattr(state, field, None)
        if task is None:
            raise PlannerConfigError(
                f"planner {self.name!r} found no task in the field {field!r}: "
                "fill it, or pass task_field or prompt_fn"
            )
        return str(task)

    def propose(self, task: str, ctx: RunContext | None = None, *, feedback: str = "") -> PlanningOutcome:
        """Call the model once. Every failure but `BudgetExceeded` comes back as an outcome."""
        messages, started = self._messages(task, feedback), perf_counter()
        try:
            result = self._runnable.invoke(messages)
        except Exception as error:
            result = error
        return self._conclude(result, ctx, started)

    async def apropose(
        self, task: str, ctx: RunContext | None = None, *, feedback: str = ""
    ) -> PlanningOutcome:
        """`propose`, without blocking the event loop on the model."""
        if not hasattr(self._runnable, "ainvoke"):
            return await asyncio.to_thread(self.propose, task, ctx, feedback=feedback)
        messages, started = self._messages(task, feedback), perf_counter()
        try:
            result = await self._runnable.ainvoke(messages)
        except Exception as error:
            result = error
        return self._conclude(result, ctx, started)

    @cached_property
    def _structured_model(self) -> Any:
        """The model bound to the plan's schema, or `None` on the text path."""
        wanted = self.structured
        if wanted is None:
            wanted = getattr(self.model, "reliable_structured_output", True)
        if not wanted or not hasattr(self.model, "with_structured_output"):
            return None
        by_tool = getattr(self.model, "_llm_type", None) in _TOOL_CALLING_MODELS
        options = {"method": "function_calling"} if by_tool else {}
        try:
            return self.model.with_structured_output(Subgraph, include_raw=True, **options)
        except (NotImplementedError, TypeError, ValueError):
            return None

    @property
    def _is_structured(self) -> bool:
        return self._structured_model is not None

    @property
    def _runnable(self) -> Any:
        return self._structured_model if self._is_structured else self.model

    def _messages(self, task: str, feedback: str) -> list[BaseMessage]:
        sections = (
            self.system_prompt,
            prompts.catalog_section(self.catalog),
            prompts.policy_section(self.edge_policy, self.node_policy),
            self.instructions,
            "" if self._is_structured else prompts.TEXT_FORMAT_INSTRUCTIONS,
        )
        messages = [SystemMessage("\n\n".join(filter(None, sections))), HumanMessage(task)]
        if feedback:
            messages.append(HumanMessage(prompts.correction_request(feedback)))
        return messages

    def _conclude(self, result: Any, ctx: RunContext | None, started: float) -> PlanningOutcome:
        """Turn what the model returned or raised into an outcome, charged and traced."""
        if isinstance(result, BudgetExceeded):
            raise result
        ctx = ctx or RunContext(run_id=new_id(), graph=self.name, meter=BudgetMeter(Budget()))
        if isinstance(result, Exception):
            outcome = PlanningOutcome(
                error=prompts.encodable(f"{CALL_FAILED}: {result!r}"),
                structured=self._is_structured,
                unreachable=_is_unreachable(result),
            )
        else:
            reply = Reply.of_structured(result) if self._is_structured else Reply(result)
            if reply.tokens:
                ctx.meter.charge_tokens(reply.tokens, source=reply.message)
            outcome = self._read(reply)
        record_outcome(self.trace, ctx, self.name, outcome, (perf_counter() - started) * 1000)
        return outcome

    def _read(self, reply: Reply) -> PlanningOutcome:
        try:
            # A model does not get to say who it is, or to pass one plan off as another.
            stamp = {"proposal_id": new_id(), "origin": self.origin}
            proposal, error = reply.proposal().model_copy(update=stamp), ""
        except UnusableReply as unusable:
            proposal, error = None, str(unusable)
        return PlanningOutcome(
            proposal=proposal,
            error=prompts.encodable(error),
            raw=prompts.encodable(reply.text),
            structured=self._is_structured,
            tokens=reply.tokens,
        )


def _is_unreachable(error: Exception) -> bool:
    name = type(error).__name__.lower()
    return (
        any(sign in name for sign in _UNREACHABLE_NAMES)
        or getattr(error, "status_code", None) in _UNREACHABLE_STATUSES
    )
