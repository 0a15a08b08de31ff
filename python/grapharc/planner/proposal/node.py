"""Asking a model for a plan."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from grapharc._errors import GraphARCError
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._names import public_module
from grapharc.planner.proposal import prompts
from grapharc.planner.proposal.call import PlanningCall
from grapharc.planner.proposal.outcome import PlanningOutcome, record_outcome
from grapharc.planner.proposal.subgraph import Subgraph, new_id

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from grapharc.observe.trace import TraceRecorder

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
        messages, ctx = self._messages(task, feedback), ctx or self._own_context()
        with PlanningCall(self.model, ctx.meter, structured=self._is_structured) as call:
            call.result = self._runnable.invoke(messages)
        return self._conclude(call, ctx)

    async def apropose(
        self, task: str, ctx: RunContext | None = None, *, feedback: str = ""
    ) -> PlanningOutcome:
        """`propose`, without blocking the event loop on the model."""
        if not hasattr(self._runnable, "ainvoke"):
            return await asyncio.to_thread(self.propose, task, ctx, feedback=feedback)
        messages, ctx = self._messages(task, feedback), ctx or self._own_context()
        with PlanningCall(self.model, ctx.meter, structured=self._is_structured) as call:
            call.result = await self._runnable.ainvoke(messages)
        return self._conclude(call, ctx)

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
            with warnings.catch_warnings():
                # Anthropic's client warns that a model which thinks may answer in text. That is read too.
                warnings.filterwarnings("ignore", ".*structured output via forced tool calling")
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

    def _own_context(self) -> RunContext:
        return RunContext(run_id=new_id(), graph=self.name, meter=BudgetMeter(Budget()))

    def _conclude(self, call: PlanningCall, ctx: RunContext) -> PlanningOutcome:
        outcome = call.outcome(self.origin)
        record_outcome(self.trace, ctx, self.name, outcome, call.duration_ms)
        return outcome
