"""Deciding when a loop has done enough, and saying why it stopped."""

from enum import StrEnum

from pydantic import BaseModel

__all__ = ["ProgressGuard", "StopReason"]


class StopReason(StrEnum):
    """Why a loop ended."""

    TARGET_MET = "target_met"
    MAX_ITERATIONS = "max_iterations"
    NO_PROGRESS = "no_progress"
    BUDGET_EXHAUSTED = "budget_exhausted"
    HUMAN_STOPPED = "human_stopped"
    ERROR = "error"


class ProgressGuard(BaseModel):
    """The stopping rules of a loop that gathers findings. The counts live in the graph's state."""

    target: int | None = None
    max_rounds: int = 10
    max_empty_rounds: int = 2

    def assess(self, *, round: int, total_findings: int, empty_rounds: int) -> StopReason | None:
        """Return the most telling reason to stop, or `None` to go on."""
        if self.target is not None and total_findings >= self.target:
            return StopReason.TARGET_MET
        if empty_rounds >= self.max_empty_rounds:
            return StopReason.NO_PROGRESS
        if round >= self.max_rounds:
            return StopReason.MAX_ITERATIONS
        return None
