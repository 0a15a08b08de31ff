"""What a loop is allowed, and what it reports."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from grapharc._names import public_module
from grapharc.planner.admission import AdmissionResult, Rejection
from grapharc.planner.failures import Failure
from grapharc.planner.proposal import Subgraph


@public_module("grapharc.planner.loop")
class LoopStop(StrEnum):
    """Why a run ended.

    | Value | When |
    |---|---|
    | `goal_met` | `goal_reached(state)` is true |
    | `no_further_work` | The plan is empty. If the goal is unmet, the planner is asked once more |
    | `planned` | `plan_only` is set, and a plan was admitted and built |
    | `max_rounds` | The rounds ran out |
    | `budget_exhausted` | The budget ran out |
    | `no_progress` | Rounds ran, and `progress(state)` stayed the same |
    | `admission_refused` | Too many plans in a row were refused |
    | `planning_failed` | Too many replies in a row were unusable, or the calls to the model failed |
    | `execution_failed` | Too many plans in a row could not be built, or had a node that raised |
    | `human_stopped` | `request_halt()` was called. A running graph finishes first |
    | `approval_denied`, `approval_timeout` | The `approval` did not answer `"approved"` |
    """

    GOAL_MET = "goal_met"
    NO_FURTHER_WORK = "no_further_work"
    PLANNED = "planned"
    MAX_ROUNDS = "max_rounds"
    BUDGET_EXHAUSTED = "budget_exhausted"
    NO_PROGRESS = "no_progress"
    ADMISSION_REFUSED = "admission_refused"
    PLANNING_FAILED = "planning_failed"
    EXECUTION_FAILED = "execution_failed"
    HUMAN_STOPPED = "human_stopped"
    APPROVAL_DENIED = "approval_denied"
    APPROVAL_TIMEOUT = "approval_timeout"


@public_module("grapharc.planner.loop")
class LoopLimits(BaseModel):
    """When a loop gives up. A limit trips at `count >= limit`, and only its own success resets a count."""

    model_config = ConfigDict(frozen=True)

    max_rounds: int = 8
    max_consecutive_rejections: int = 3
    max_consecutive_planning_failures: int = 3
    max_consecutive_execution_failures: int = 2
    max_stalled_rounds: int = 2


@public_module("grapharc.planner.loop")
class RoundRecord(BaseModel):
    """One round, however far it got. `tokens` is the planner's spend, and `iterations` counts node runs.

    `failure` is the kind of failure, such as `"rate_limit"`, if a call to a model ended the round. That is
    the planner's call if there is a `planner_error`, and otherwise a node's.
    """

    model_config = ConfigDict(frozen=True)

    round: int
    task: str = ""
    proposal: Subgraph | None = None
    admission: AdmissionResult | None = None
    planner_error: str = ""
    materialization_error: str = ""
    execution_error: str = ""
    executed: bool = False
    progressed: bool = False
    tokens: int = 0
    iterations: int = 0
    duration_ms: float = 0.0
    failure: Failure | None = None

    @property
    def admitted(self) -> bool:
        """Whether the round had a plan that was admitted."""
        return self.admission is not None and self.admission.admitted

    @property
    def status(self) -> str:
        """The verdict's status, or `not_proposed`."""
        return "not_proposed" if self.admission is None else self.admission.status.value

    @property
    def node_count(self) -> int:
        """The number of nodes in its plan, or 0 without one."""
        return 0 if self.proposal is None else self.proposal.node_count()

    @property
    def error(self) -> str:
        """The error that ended the round, if one did."""
        return self.planner_error or self.materialization_error or self.execution_error

    @property
    def rejections(self) -> tuple[Rejection, ...]:
        """The objections to its plan."""
        return () if self.admission is None else self.admission.rejections


@public_module("grapharc.planner.loop")
class LoopResult(BaseModel):
    """A finished run. `state` is an instance of the state schema."""

    model_config = ConfigDict(frozen=True)

    stop: LoopStop
    detail: str = ""
    goal: str = ""
    run_id: str = ""
    rounds: tuple[RoundRecord, ...] = ()
    state: Any = None
    usage: dict[str, float] = {}

    @property
    def succeeded(self) -> bool:
        """Whether the goal was met."""
        return self.stop is LoopStop.GOAL_MET

    @property
    def failure(self) -> Failure | None:
        """The `failure` of the last round. It is `None` unless a call to a model failed there."""
        return self.rounds[-1].failure if self.rounds else None

    @property
    def executed_rounds(self) -> tuple[RoundRecord, ...]:
        """The rounds whose plan ran to its end."""
        return tuple(record for record in self.rounds if record.executed)

    @property
    def admitted_rounds(self) -> tuple[RoundRecord, ...]:
        """The rounds whose plan was admitted."""
        return tuple(record for record in self.rounds if record.admitted)

    def rejections(self) -> tuple[Rejection, ...]:
        """Every rejection of the run, oldest first."""
        return tuple(rejection for record in self.rounds for rejection in record.rejections)
