"""The meter of a subgraph that has a budget of its own."""

from collections.abc import Iterator

from grapharc._limits.budget import Budget, BudgetMeter


class NestedMeter(BudgetMeter):
    """Whatever it counts, the parent's meter counts too, and the limits of both hold."""

    def __init__(self, budget: Budget, parent: BudgetMeter) -> None:
        super().__init__(budget)
        self._parent = parent
        self._account = parent._account
        self._outermost = parent._outermost or parent

    def lineage(self) -> Iterator[BudgetMeter]:
        yield self
        yield from self._parent.lineage()

    def charge_iteration(self, n: int = 1) -> None:
        super().charge_iteration(n)
        self._parent.charge_iteration(n)

    def claim_iteration(self) -> str | None:
        if reason := super().claim_iteration():
            return reason
        if reason := self._parent.claim_iteration():
            super().charge_iteration(-1)
        return reason

    def _count_nested_tokens(self, n: int) -> None:
        with self._lock:
            self._tokens += n
        self._parent._count_nested_tokens(n)

    def credit_seconds(self, seconds: float) -> None:
        super().credit_seconds(seconds)
        self._parent.credit_seconds(seconds)

    def remaining_seconds(self) -> float | None:
        both = super().remaining_seconds(), self._parent.remaining_seconds()
        return min((left for left in both if left is not None), default=None)

    def clock_reading(self) -> str:
        own = super().remaining_seconds()
        return super().clock_reading() if own is not None and own <= 0 else self._parent.clock_reading()

    def tokens_exceeded(self) -> str | None:
        return super().tokens_exceeded() or self._parent.tokens_exceeded()

    def exceeded(self) -> str | None:
        return super().exceeded() or self._parent.exceeded()
