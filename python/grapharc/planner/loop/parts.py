"""What a loop is made of. Its runs only read it."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from grapharc._limits.budget import Budget
from grapharc.observe.trace import TraceRecorder
from grapharc.planner.admission import AdmissionChecker
from grapharc.planner.loop.records import LoopLimits
from grapharc.planner.loop.waits import Planner
from grapharc.planner.materialize import Materializer


class LoopParts:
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
        self.halt_reason: str | None = None

    @property
    def state_schema(self) -> type[BaseModel]:
        """The state class, which is that of the materializer."""
        return self.materializer.state_schema

    def request_halt(self, reason: str = "") -> None:
        """End this and every later run, from any thread. A graph that is running finishes first."""
        self.halt_reason = reason or "a halt was requested"
