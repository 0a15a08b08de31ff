"""The budget on its way out to a remote body, and the body's spend on its way back."""

from __future__ import annotations

from time import time
from typing import Any, NamedTuple

from grapharc._limits.budget import Budget, BudgetMeter, Spend, UsageScope
from grapharc._limits.metering import MeterCallbackHandler, listening_handlers
from grapharc.observe._rates import RateCard


class Usage(NamedTuple):
    spend: Spend = Spend()
    iterations: int = 0
    credited_seconds: float = 0.0
    calls: int = 0
    models: tuple[str, ...] = ()
    entries: tuple[dict[str, Any], ...] = ()

    def charge(self, meter: BudgetMeter) -> None:
        """In the node's context: charge its run, and each run that counts that one's model calls."""
        meter.charge_iteration(self.iterations)
        meter.credit_seconds(self.credited_seconds)
        for handler in listening_handlers():
            if (scope := handler.meter.innermost_scope()) is not None:
                scope.remote_calls += self.entries
            handler.tally(self.calls, self.spend.cost_usd, self.models, scope)
            handler.meter.charge_spend(self.spend, scope)


class BudgetSnapshot(NamedTuple):
    """Of each limit, the one with least left among those that hold for the node, and what it has used."""

    budget: Budget
    iterations: int
    tokens: int
    seconds: float
    # On the wall clock, the only one that two machines share.
    sent_at: float
    cost_usd: float | None = None
    rate_cards: tuple[RateCard, ...] = ()

    @classmethod
    def of(cls, meter: BudgetMeter) -> BudgetSnapshot:
        own = list(meter.lineage())
        charged = [each for handler in listening_handlers() for each in handler.meter.lineage()]
        counting = min(own, key=lambda each: _left(each.budget.max_iterations, each.iterations))
        paying = min(own + charged, key=lambda each: _left(each.budget.max_tokens, each.tokens))
        buying = min(own + charged, key=lambda each: _left(each.budget.max_usd, each.cost_usd or 0.0))
        cards = tuple(each.budget.rates for each in own + charged if each.budget.rates is not None)
        timing = min(own, key=lambda each: _left(each.budget.max_seconds, each.elapsed_seconds))
        budget = Budget(
            max_iterations=counting.budget.max_iterations,
            max_tokens=paying.budget.max_tokens,
            max_seconds=timing.budget.max_seconds,
            max_concurrency=meter.budget.max_concurrency,
            max_usd=buying.budget.max_usd,
            rates=cards[0] if cards else None,
        )
        used = counting.iterations, paying.tokens, timing.elapsed_seconds
        return cls(budget, *used, time(), buying.cost_usd, cards)


class RemoteMeter(BudgetMeter):
    """Goes on from where the run's meter stood. The time on the way and in a queue counts."""

    def __init__(self, snapshot: BudgetSnapshot) -> None:
        super().__init__(snapshot.budget)
        self._snapshot = snapshot
        self.waited_seconds = max(0.0, time() - snapshot.sent_at)
        self.charge_iteration(snapshot.iterations)
        self._tokens, self._cost = snapshot.tokens, snapshot.cost_usd
        self._started -= snapshot.seconds + self.waited_seconds
        self._started_before_credit = self._started

    def rate_cards(self) -> list[RateCard]:
        return list(self._snapshot.rate_cards)

    def usage(self, handler: MeterCallbackHandler, scope: UsageScope | None) -> Usage:
        """`scope` is the body's. The meter also has what the body charged outside it, as from a thread."""
        cost, before = self.cost_usd, self._snapshot.cost_usd
        if cost is not None and before is not None:
            cost = (cost - before) or handler.cost_usd
        return Usage(
            self.spend()._replace(tokens=self.tokens - self._snapshot.tokens, cost_usd=cost),
            self.iterations - self._snapshot.iterations,
            self._started - self._started_before_credit,
            handler.calls,
            tuple(handler.models),
            tuple(scope.entries()) if scope else (),
        )


def _left(limit: float | None, used: float) -> float:
    return float("inf") if limit is None else limit - used
