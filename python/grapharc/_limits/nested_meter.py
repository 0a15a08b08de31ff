"""The meter of a subgraph that has a budget of its own, or of a run on a thread that has one."""

from collections.abc import Iterator

from grapharc._limits.budget import Budget, BudgetMeter, UsageScope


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

    @property
    def limits_spend(self) -> bool:
        return self._limits_own_spend or self._parent.limits_spend

    def prices_calls(self) -> bool:
        return self._has_prices or self._parent.prices_calls()

    def _count(
        self, scope: UsageScope | None, tokens: int, cost: float | None, estimated: int, unpriced: str | None
    ) -> None:
        self._parent._count(scope, tokens, cost, estimated, unpriced)
        super()._count(None, tokens, cost, estimated, unpriced)

    def report_spend(self, scope: UsageScope | None) -> None:
        self._parent.report_spend(scope)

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
