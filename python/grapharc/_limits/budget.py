"""The meter that counts against the limits of a run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from time import monotonic
from typing import Any, NamedTuple

from grapharc._core import Tally
from grapharc._errors import BudgetExceeded
from grapharc._limits import prices
from grapharc._limits.budget_model import Budget as Budget
from grapharc._limits.model_call import ModelCall
from grapharc._limits.usage import Usage, usage_of
from grapharc._names import public_module
from grapharc.observe._rates import RateCard

# Sums of money are rounded, so that ten calls of ten cents reach a dollar.
USD_PLACES = 10


class Spend(NamedTuple):
    """What model calls have cost, on its way from one meter to another."""

    tokens: int = 0
    cost_usd: float | None = None
    estimated_tokens: int = 0
    # Why `max_usd` cannot be held, if a call had no price.
    unpriced: str | None = None


class UsageScope:
    """The spend of one node execution, and the model calls that were counted for it."""

    # Most nodes call no model, so these cost nothing until they are set.
    tokens: int = 0
    cost_usd: float | None = None
    calls: list[ModelCall] | None = None
    # The entries for the trace of the calls that a remote worker made, and the models that it was told of.
    remote_calls: tuple[dict[str, Any], ...] = ()
    models: tuple[str, ...] = ()
    # What a program may yet charge by hand. The sources are kept, so that no other object takes an `id()`.
    sources: dict[str | int, list[tuple[object, ModelCall | None]]] | None = None
    # The tokens and cost that are on the trace, once the execution has its ending there.
    reported: tuple[int, float] | None = None
    # Whether its node has ended, and so can replace no estimate.
    is_closed = False

    def __init__(self, meter: "BudgetMeter", reporter: object = None) -> None:
        self.meter = meter
        self.reporter = reporter
        self.outer = current_scope.get()

    def entries(self) -> list[dict[str, Any]]:
        """Its calls as the trace shows them."""
        return [*self.remote_calls, *(entry for call in self.calls or () for entry in call.entries())]

    def report_late_spend(self) -> None:
        """Called after a charge to a scope that has been `reported`."""


current_scope: ContextVar[UsageScope | None] = ContextVar("grapharc_scope", default=None)


@public_module("grapharc.runtime.budget")
class BudgetMeter:
    """What a run has used. It is thread-safe, and charging never raises."""

    # For a subgraph's meter, that of the whole run.
    _outermost: "BudgetMeter | None" = None
    _cost: float | None = None
    _estimated = 0
    # For a meter with `max_usd`, why that can no longer be held.
    _unpriced: str | None = None
    # On the outermost meter: the estimates by their messages, and those that a node may be about to replace.
    _estimates: dict[str | int, tuple[object, ModelCall]] | None = None
    _provisional: dict[UsageScope | None, set[ModelCall]] | None = None

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        # A stream that is collected is charged from a finalizer, which may run at any point.
        self._lock = RLock()
        # A subgraph's meter shares this with its parent's, and with it their scopes.
        self._account = object()
        self._iterations = Tally()
        self._tokens = 0
        self._started = monotonic()

    @property
    def budget(self) -> Budget:
        """The limits that it counts against."""
        return self._budget

    @budget.setter
    def budget(self, budget: Budget) -> None:
        # These are read for every node, and a model's attributes are slow to read.
        self._budget = budget
        self._token_limit = budget.max_tokens
        self._time_limit = budget.max_seconds
        self._usd_limit = budget.max_usd
        self._limits_own_spend = not (self._token_limit is None and self._usd_limit is None)
        self._limits_more = self._limits_own_spend or self._time_limit is not None
        self._has_prices = not (self._usd_limit is None and budget.rates is None)
        limit = budget.max_iterations
        self._iteration_limit = sys.maxsize if limit is None else max(-sys.maxsize, min(limit, sys.maxsize))

    @property
    def iterations(self) -> int:
        """The executions of nodes so far."""
        return self._iterations.value

    @property
    def tokens(self) -> int:
        """The tokens of model calls so far, estimates included."""
        return self._tokens

    @property
    def estimated_tokens(self) -> int:
        """The part of `tokens` that is an estimate, for calls that reported no usage."""
        return self._estimated

    @property
    def cost_usd(self) -> float | None:
        """What the model calls have cost, or `None` if no cost is known.

        Without `max_usd` or `rates` in a budget, only the costs that providers report are known.
        """
        return None if self._cost is None else round(self._cost, USD_PLACES)

    @property
    def limits_spend(self) -> bool:
        """Whether a limit on tokens or on money holds here."""
        return self._limits_own_spend

    @property
    def elapsed_seconds(self) -> float:
        """The time since it was made, less any that was credited."""
        return monotonic() - self._started

    def charge_iteration(self, n: int = 1) -> None:
        """Count `n` executions, whatever the limit."""
        self._iterations.add(n)

    def claim_iteration(self) -> str | None:
        """Charge one iteration, or return why not. One step, so parallel nodes cannot overshoot."""
        if self._limits_more and (reason := self.exceeded()):
            return reason
        return None if self._iterations.claim(self._iteration_limit) else self.exceeded()

    def credit_seconds(self, seconds: float) -> None:
        """Take time that should not count, such as a wait for a person, off the clock."""
        if seconds > 0:
            with self._lock:
                self._started += seconds

    def charge_tokens(self, n: int, *, automatic: bool = False, source: object = None) -> None:
        """Count `n` tokens, for the model call whose message is `source` if one is given.

        A charge by hand is dropped if that call's usage was counted already, and replaces an estimate of it.
        An `automatic` charge always counts, and lets one later charge by hand be dropped.
        """
        scope = self.innermost_scope()
        if source is not None and automatic:
            self._note(scope, source, None)
        elif source is not None and self._charge_call_by_hand(scope, n, source):
            return
        self.charge_spend(Spend(n), scope)

    def _charge_call_by_hand(self, scope: UsageScope | None, n: int, source: object) -> bool:
        """False if nothing is known of the call, so that the charge is a plain one."""
        # A graph that a node calls is charged to both runs, and so may have been estimated for both.
        for each in listening_scopes():
            if each is not scope and (estimate := each.meter._take_estimate(source)):
                estimate.meter._replace(estimate, n, source)
        with (self._outermost or self)._lock:
            noted = scope.sources.get(_identity(source)) if scope and scope.sources else None
            match = noted.pop(0) if noted else None
        call = self._take_estimate(source) if match is None else match[1]
        if call is not None:
            call = call.delegate or call
            if call.is_charged_by_hand and not call.is_counted:
                return False
            if not call.is_counted:
                call.meter._replace(call, n, source)
        elif match is None and usage_of(source) and self.prices_calls():
            call = ModelCall(self, scope)
            about = getattr(source, "response_metadata", None) or {}
            call.provider = about.get("model_provider")
            call.read_output(about)
            self.add_call(call)
            self._replace(call, n, source)
        return not (match is None and call is None)

    def _take_estimate(self, source: object) -> ModelCall | None:
        _, call = ((self._outermost or self)._estimates or {}).pop(_identity(source), (None, None))
        return call if call is not None and call.is_estimate else None

    def _replace(self, call: ModelCall, n: int, source: object) -> None:
        """Unless the message says better, the tokens keep the call's proportion of input to output."""
        usage = usage_of(source) or call.usage
        if usage["total_tokens"] != n:
            read = n * usage.get("input_tokens", 0) // (usage["total_tokens"] or 1)
            usage = {"input_tokens": read, "output_tokens": n - read, "total_tokens": n}
        call.is_charged_by_hand = True
        self.restate(call, usage)
        self.report_spend(call.scope)

    def add_call(self, call: ModelCall) -> None:
        """Have the call's scope show it on the trace."""
        if (scope := call.scope) is not None:
            with (self._outermost or self)._lock:
                scope.calls = scope.calls or []
                scope.calls.append(call)

    def note_source(self, call: ModelCall, source: object) -> None:
        """From now on, a charge by hand for the message `source` is one for `call`."""
        self._note(call.scope, source, call)

    def note_estimate(self, call: ModelCall, source: object) -> None:
        """A charge by hand for the message `source` replaces the estimate of `call`, from any node."""
        whole, key = self._outermost or self, _identity(source)
        with whole._lock:
            whole._estimates = whole._estimates or {}
            whole._estimates[key] = source, call

    def _note(self, scope: UsageScope | None, source: object, call: ModelCall | None) -> None:
        if scope is not None:
            key = _identity(source)
            with (self._outermost or self)._lock:
                scope.sources = scope.sources or {}
                scope.sources.setdefault(key, []).append((source, call))

    def restate(self, call: ModelCall, usage: Usage, *, is_estimate: bool = False) -> None:
        """Charge `call` with `usage`, in place of what it was charged before."""
        tokens, cost, unpriced = usage["total_tokens"], call.reported_cost, None
        if cost is None and tokens and self.prices_calls():
            if (cost := prices.price(call, usage, self.rate_cards())) is None:
                unpriced = prices.no_price(call)
            else:
                cost = round(cost, USD_PLACES)
        whole = self._outermost or self
        with whole._lock:
            before = call.usage["total_tokens"]
            estimated = tokens * is_estimate - before * call.is_estimate
            more = None if cost is None and call.cost_usd is None else (cost or 0.0) - (call.cost_usd or 0.0)
            if is_estimate and call.scope is not None and not call.scope.is_closed:
                whole._provisional = whole._provisional or {}
                whole._provisional.setdefault(call.scope, set()).add(call)
            call.usage, call.cost_usd, call.is_estimate = usage, cost, is_estimate
            self._count(call.scope, tokens - before, more, estimated, unpriced)

    def charge_spend(self, spend: Spend, scope: UsageScope | None = None) -> None:
        """Count what another meter has counted, in `scope` too if one is given."""
        with (self._outermost or self)._lock:
            self._count(scope, *spend)
        self.report_spend(scope)

    def _count(
        self, scope: UsageScope | None, tokens: int, cost: float | None, estimated: int, unpriced: str | None
    ) -> None:
        """Under the outermost meter's lock."""
        if scope is not None:
            scope.tokens += tokens
            if cost is not None:
                scope.cost_usd = (scope.cost_usd or 0.0) + cost
        # No call lies between the two counts, so no interrupt can land there.
        self._tokens += tokens
        if cost is not None:
            self._cost = (self._cost or 0.0) + cost
        if estimated:
            self._estimated += estimated
        if unpriced and self._usd_limit is not None:
            self._unpriced = self._unpriced or unpriced

    def report_spend(self, scope: UsageScope | None) -> None:
        """Called once a charge to `scope` is complete, and outside any lock."""
        if scope is not None and scope.reported:
            scope.report_late_spend()

    def spend(self) -> Spend:
        """What model calls have cost so far."""
        return Spend(self._tokens, self.cost_usd, self._estimated, self._unpriced)

    def confirm_estimates(self, scope: UsageScope | None) -> None:
        """The program has had its chance to replace those of `scope`, so they count for all nodes."""
        whole = self._outermost or self
        if whole._provisional:
            with whole._lock:
                whole._provisional.pop(scope, None)

    def prices_calls(self) -> bool:
        """Whether a call that reports no cost is given one."""
        return self._has_prices

    def rate_cards(self) -> list[RateCard]:
        """Those of the budgets that hold here, the innermost first."""
        return [meter.budget.rates for meter in self.lineage() if meter.budget.rates is not None]

    def lineage(self) -> Iterator["BudgetMeter"]:
        """This meter, and then those of the graphs that it is a subgraph of."""
        yield self

    def innermost_scope(self) -> UsageScope | None:
        """This meter's current scope. Those of a nested graph's meter are looked past."""
        scope = current_scope.get()
        while scope is not None and scope.meter._account is not self._account:
            scope = scope.outer
        return scope

    def scope_tokens(self) -> int | None:
        """The tokens of the current node's execution, or `None` outside of one."""
        scope = self.innermost_scope()
        return None if scope is None else scope.tokens

    @contextmanager
    def automatic_scope(self) -> Iterator[None]:
        """Count the block's charges as those of one execution."""
        token = current_scope.set(UsageScope(self))
        try:
            yield
        finally:
            self.confirm_estimates(current_scope.get())
            current_scope.reset(token)

    def remaining_seconds(self) -> float | None:
        """What is left of `max_seconds`, or `None` without that limit."""
        limit = self._time_limit
        return None if limit is None else limit - (monotonic() - self._started)

    def tokens_exceeded(self) -> str | None:
        """Why no more tokens may be spent, if `max_tokens` or `max_usd` is reached."""
        if not self._limits_own_spend:
            return None
        tokens, cost = self._tokens, self._cost or 0.0
        reason = self._spend_exceeded(tokens, cost, self._estimated)
        whole = self._outermost or self
        if reason and whole._provisional:
            # Another node's estimate stops nobody while that node may yet replace it.
            own = self.innermost_scope()
            with whole._lock:
                scopes = whole._provisional.copy().items()
                calls = [call for scope, of in scopes if scope is not own for call in of.copy()]
                tokens, cost = self._tokens, self._cost or 0.0
            others = [call for call in calls if call.is_estimate and self in call.meter.lineage()]
            unsure = sum(call.usage["total_tokens"] for call in others)
            cost -= sum(call.cost_usd or 0.0 for call in others)
            reason = self._spend_exceeded(tokens - unsure, cost, self._estimated - unsure)
        return reason or self._unpriced

    def _spend_exceeded(self, tokens: int, cost: float, estimated: int) -> str | None:
        if self._token_limit is not None and tokens >= self._token_limit:
            reason = f"max_tokens reached ({tokens}/{self._token_limit})"
        elif self._usd_limit is not None and round(cost, USD_PLACES) >= self._usd_limit:
            reason = f"max_usd reached ({dollars(cost)}/{dollars(self._usd_limit)})"
        else:
            return None
        return f"{reason}, with {estimated} tokens estimated" if estimated else reason

    def exceeded(self) -> str | None:
        """The first limit reached, among iterations, tokens, money and seconds."""
        if self._iterations.value >= self._iteration_limit:
            return f"max_iterations reached ({self.iterations}/{self._budget.max_iterations})"
        if self._limits_own_spend and (reason := self.tokens_exceeded()):
            return reason
        if self._time_limit is not None and monotonic() - self._started >= self._time_limit:
            return f"max_seconds reached {self.clock_reading()}"
        return None

    def clock_reading(self) -> str:
        """The time used and its limit, as an error gives them."""
        return f"({self.elapsed_seconds:.1f}s/{self.budget.max_seconds}s)"

    def check(self) -> None:
        """Raise `BudgetExceeded` if any limit is reached."""
        if reason := self.exceeded():
            raise BudgetExceeded(reason)

    def check_tokens(self) -> None:
        """Raise `BudgetExceeded` if `max_tokens` or `max_usd` is reached."""
        if reason := self.tokens_exceeded():
            raise BudgetExceeded(reason)

    def snapshot(self) -> dict[str, float]:
        """The figures so far. `estimated_tokens` is there if there are any, and `cost_usd` under prices."""
        with (self._outermost or self)._lock:
            figures = {
                "iterations": self.iterations,
                "tokens": self._tokens,
                "elapsed_seconds": round(self.elapsed_seconds, 3),
            }
            if self._estimated:
                figures["estimated_tokens"] = self._estimated
            if self.prices_calls():
                figures["cost_usd"] = self.cost_usd or 0.0
            return figures


def listening_scopes() -> Iterator[UsageScope]:
    """Those that a model call made here is charged to: the innermost one of each run."""
    scope = current_scope.get()
    while scope is not None:
        if scope.meter.innermost_scope() is scope:
            yield scope
        scope = scope.outer


def dollars(amount: float) -> str:
    whole, _, fraction = f"{amount:.{USD_PLACES}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def _identity(source: object) -> str | int:
    """Copies of a message are the same call."""
    name = getattr(source, "id", None)
    return name if isinstance(name, str) and name else id(source)
