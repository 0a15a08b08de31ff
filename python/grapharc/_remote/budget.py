"""The budget on its way out to a remote body, and the body's spend on its way back."""

from __future__ import annotations

from collections.abc import Iterator
from time import time
from typing import NamedTuple

from grapharc._limits.budget import Budget, BudgetMeter, current_scope
from grapharc._limits.metering import MeterCallbackHandler


class Usage(NamedTuple):
    tokens: int = 0
    iterations: int = 0
    credited_seconds: float = 0.0
    calls: int = 0
    cost_usd: float | None = None
    models: tuple[str, ...] = ()

    def charge(self, meter: BudgetMeter) -> None:
        """In the node's context: charge its run, and each run that counts that one's model calls."""
        meter.charge_iteration(self.iterations)
        meter.credit_seconds(self.credited_seconds)
        for handler in _listening_handlers():
            handler.meter.charge_tokens(self.tokens, automatic=True)
            handler.tally(self.calls, self.cost_usd, self.models)


class BudgetSnapshot(NamedTuple):
    """Of each limit, the one with least left among those that hold for the node, and what it has used."""

    budget: Budget
    iterations: int
    tokens: int
    seconds: float
    # On the wall clock, the only one that two machines share.
    sent_at: float

    @classmethod
    def of(cls, meter: BudgetMeter) -> BudgetSnapshot:
        own = list(meter.lineage())
        charged = [each for handler in _listening_handlers() for each in handler.meter.lineage()]
        counting = min(own, key=lambda each: _left(each.budget.max_iterations, each.iterations))
        paying = min(own + charged, key=lambda each: _left(each.budget.max_tokens, each.tokens))
        timing = min(own, key=lambda each: _left(each.budget.max_seconds, each.elapsed_seconds))
        budget = Budget(
            max_iterations=counting.budget.max_iterations,
            max_tokens=paying.budget.max_tokens,
            max_seconds=timing.budget.max_seconds,
            max_concurrency=meter.budget.max_concurrency,
        )
        return cls(budget, counting.iterations, paying.tokens, timing.elapsed_seconds, time())


class RemoteMeter(BudgetMeter):
    """Goes on from where the run's meter stood. The time on the way and in a queue counts."""

    def __init__(self, snapshot: BudgetSnapshot) -> None:
        super().__init__(snapshot.budget)
        self._snapshot = snapshot
        self.waited_seconds = max(0.0, time() - snapshot.sent_at)
        self.charge_iteration(snapshot.iterations)
        self._tokens = snapshot.tokens
        self._started -= snapshot.seconds + self.waited_seconds
        self._started_before_credit = self._started

    def usage(self, handler: MeterCallbackHandler) -> Usage:
        return Usage(
            self.tokens - self._snapshot.tokens,
            self.iterations - self._snapshot.iterations,
            self._started - self._started_before_credit,
            handler.calls,
            handler.cost_usd,
            tuple(handler.models),
        )


def _left(limit: float | None, used: float) -> float:
    return float("inf") if limit is None else limit - used


def _listening_handlers() -> Iterator[MeterCallbackHandler]:
    """Those that would charge a model call made here: the innermost one of each meter."""
    scope = current_scope.get()
    while scope is not None:
        if isinstance(scope.reporter, MeterCallbackHandler) and scope.meter.innermost_scope() is scope:
            yield scope.reporter
        scope = scope.outer
