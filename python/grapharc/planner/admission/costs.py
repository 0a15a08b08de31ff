"""What a plan may spend, and what there is left to spend."""

from pydantic import BaseModel, ConfigDict

from grapharc._limits.budget import BudgetMeter
from grapharc._names import public_module


@public_module("grapharc.planner.admission")
class CostEstimate(BaseModel):
    """The most that one execution of a kind, or a whole plan, is expected to use."""

    model_config = ConfigDict(frozen=True)

    tokens: int = 0
    iterations: int = 0
    seconds: float = 0.0

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        if not isinstance(other, CostEstimate):
            return NotImplemented
        return CostEstimate(
            tokens=self.tokens + other.tokens,
            iterations=self.iterations + other.iterations,
            seconds=self.seconds + other.seconds,
        )

    def __mul__(self, times: int) -> "CostEstimate":
        if not isinstance(times, int):
            return NotImplemented
        return CostEstimate(
            tokens=self.tokens * times,
            iterations=self.iterations * times,
            seconds=round(self.seconds * times, 6),
        )

    __rmul__ = __mul__


@public_module("grapharc.planner.admission")
class RemainingBudget(BaseModel):
    """None is unlimited. An overspent limit is negative."""

    model_config = ConfigDict(frozen=True)

    tokens: int | None = None
    iterations: int | None = None
    seconds: float | None = None

    @classmethod
    def from_meter(cls, meter: BudgetMeter) -> "RemainingBudget":
        """What `meter` has left of its budget."""
        budget = meter.budget
        return cls(
            tokens=None if budget.max_tokens is None else budget.max_tokens - meter.tokens,
            iterations=None if budget.max_iterations is None else budget.max_iterations - meter.iterations,
            seconds=meter.remaining_seconds(),
        )
