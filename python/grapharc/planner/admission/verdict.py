"""What the gate answers."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from grapharc._errors import GraphARCError
from grapharc._names import public_module
from grapharc.planner.admission.costs import CostEstimate, RemainingBudget


@public_module("grapharc.planner.admission")
class Check(StrEnum):
    """In the order in which rejections are listed."""

    REGISTRY = "registry"
    ARGS = "args"
    POLICY = "policy"
    BUDGET = "budget"
    DEPTH = "depth"
    ACYCLICITY = "acyclicity"
    REACHABILITY = "reachability"


@public_module("grapharc.planner.admission")
class AdmissionStatus(StrEnum):
    """The verdict on a proposal."""

    ADMITTED = "admitted"
    REJECTED = "rejected"
    NEEDS_APPROVAL = "needs_approval"


@public_module("grapharc.planner.admission")
class Rejection(BaseModel):
    """One objection. `code` is for programs, and `detail` and `remedy` are for the planner."""

    model_config = ConfigDict(frozen=True)

    check: Check
    code: str
    subject: str
    detail: str
    remedy: str = ""

    def render(self) -> str:
        """The objection as one line."""
        line = f"[{self.check}/{self.code}] {self.subject}: {self.detail}"
        return f"{line} {self.remedy}" if self.remedy else line


@public_module("grapharc.planner.admission")
class AdmissionResult(BaseModel):
    """The verdict on the proposal that has this id and fingerprint.

    `worst_case` is an estimate from the registry, and a run's `Budget` is the limit. It leaves out
    the `Send`s that bodies make. An unregistered kind or a cycle makes `worst_case_complete` false.
    """

    model_config = ConfigDict(frozen=True)

    status: AdmissionStatus
    proposal_id: str
    fingerprint: str
    rejections: tuple[Rejection, ...] = ()
    checks_run: tuple[Check, ...] = ()
    worst_case: CostEstimate = CostEstimate()
    worst_case_complete: bool = True
    remaining: RemainingBudget = RemainingBudget()
    depth: int = 0
    node_count: int = 0

    @property
    def admitted(self) -> bool:
        """Whether the proposal may be built."""
        return self.status is AdmissionStatus.ADMITTED

    @property
    def needs_approval(self) -> bool:
        """Whether the only objections are rules that say ask."""
        return self.status is AdmissionStatus.NEEDS_APPROVAL

    def failed_checks(self) -> tuple[Check, ...]:
        """Those with a rejection, in the order of `Check`."""
        failed = {rejection.check for rejection in self.rejections}
        return tuple(check for check in Check if check in failed)

    def reasons(self, check: Check | None = None) -> tuple[Rejection, ...]:
        """The rejections, of one `check` if that is given."""
        return tuple(rejection for rejection in self.rejections if check in (None, rejection.check))

    def feedback(self) -> str:
        """The verdict as text that a planner can act on."""
        if self.admitted:
            return f"Proposal {self.proposal_id} was admitted."
        failed = ", ".join(self.failed_checks())
        heading = f"Proposal {self.proposal_id} has the status {self.status}. Failed checks: {failed}"
        return "\n".join([heading, *(f"- {rejection.render()}" for rejection in self.rejections)])


@public_module("grapharc.planner.admission")
class AdmissionRejected(GraphARCError):
    """`AdmissionChecker.admit` did not admit the proposal."""

    def __init__(self, result: AdmissionResult) -> None:
        super().__init__(result.feedback())
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)
