"""A loop's parts and its entry points."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from grapharc.observe.trace import TraceRecorder
from grapharc.planner.admission import AdmissionChecker
from grapharc.planner.loop.records import LoopLimits, LoopResult
from grapharc.planner.loop.rounds import Rounds
from grapharc.planner.loop.waits import Planner, adrive, drive
from grapharc.planner.materialize import Materializer
from grapharc.runtime.meter import Budget


class GovernedLoop:
    """Asks a planner for graphs and runs those that the checker admits, under one budget.

    - `goal_reached(state)` says when to stop.
    - `observe(state)` is what the planner is told of the state.
    - `progress(state)` is compared across a round. By default it is the whole state.
    - `approval(proposal, verdict)` must answer `"approved"` before a plan runs. If it takes
      `should_stop`, that function tells it when to give up waiting.
    - `trace` gets the loop's own events. Each part needs to be given the recorder too.

    With the attribute `plan_only` set, a run stops at the first plan that it would have executed.
    """

    def __init__(
        self,
        *,
        planner: Planner,
        checker: AdmissionChecker,
        materializer: Materializer,
        budget: Budget | None = None,
        limits: LoopLimits | None = None,
        trace: TraceRecorder | None = None,
        name: str = "governed_loop",
        goal_reached: Callable[[Any], bool] | None = None,
        observe: Callable[[Any], str] | None = None,
        progress: Callable[[Any], Any] | None = None,
        checkpointer: Any = None,
        parent_depth: int = 0,
        approval: Callable[..., Any] | None = None,
    ) -> None:
        if parent_depth < 0:
            raise ValueError(f"parent_depth must be 0 or more, got {parent_depth}")
        self.planner = planner
        self.checker = checker
        self.materializer = materializer
        self.budget = budget or Budget()
        self.limits = limits or LoopLimits()
        self.trace = trace
        self.name = name
        self.goal_reached = goal_reached
        self.observe = observe
        self.progress = progress
        self.checkpointer = checkpointer
        self.parent_depth = parent_depth
        self.approval = approval
        self.plan_only = False
        self._halt_reason: str | None = None

    @property
    def state_schema(self) -> type[BaseModel]:
        return self.materializer.state_schema

    def request_halt(self, reason: str = "") -> None:
        """End this and every later run, from any thread. A graph that is running finishes first."""
        self._halt_reason = reason or "a halt was requested"

    def run(
        self, goal: str, state: Any = None, *, run_id: str | None = None, thread_id: str | None = None
    ) -> LoopResult:
        """Play rounds until a stop. `state` is an instance of the schema, a dict, or `None` for defaults.

        A failure of the model or of a node becomes a round record, and is not raised.
        """
        return drive(Rounds(self, goal, self._initial(state), run_id, thread_id).play())

    async def arun(
        self, goal: str, state: Any = None, *, run_id: str | None = None, thread_id: str | None = None
    ) -> LoopResult:
        """`run`, on the caller's event loop. A synchronous planner or approval waits in a thread."""
        return await adrive(Rounds(self, goal, self._initial(state), run_id, thread_id).play())

    def _initial(self, state: Any) -> BaseModel:
        if isinstance(state, self.state_schema):
            return state
        return self.state_schema.model_validate({} if state is None else state, by_name=True)
