"""The limits of a run, and the meter that counts against them."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from time import monotonic

from pydantic import BaseModel, ConfigDict, field_validator

from grapharc._core import Tally
from grapharc._errors import BudgetExceeded
from grapharc._names import public_module


@public_module("grapharc.runtime.budget")
class Budget(BaseModel):
    """The limits of one run. `None` is unlimited, and a limit is reached at `used >= limit`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_iterations: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    max_concurrency: int | None = None

    @field_validator("max_seconds")
    @classmethod
    def _refuse_nan(cls, seconds: float | None) -> float | None:
        if seconds is not None and math.isnan(seconds):
            raise ValueError("NaN is no limit; use None for an unlimited run")
        return seconds


class UsageScope:
    """The spend of one node execution, and the model calls that were counted for it."""

    # Most nodes call no model, so these cost nothing until they are set.
    tokens: int = 0
    cost_usd: float | None = None
    models: tuple[str, ...] = ()
    # The sources are kept, so that no other object can take over an `id()`.
    calls: dict[str | int, list[object]] | None = None
    # The tokens and cost that are on the trace, once the execution has its ending there.
    reported: tuple[int, float] | None = None

    def __init__(self, meter: "BudgetMeter", reporter: object = None) -> None:
        self.meter = meter
        self.reporter = reporter
        self.outer = current_scope.get()

    def report_late_spend(self) -> None:
        """Called after a charge to a scope that has been `reported`."""


current_scope: ContextVar[UsageScope | None] = ContextVar("grapharc_scope", default=None)


@public_module("grapharc.runtime.budget")
class BudgetMeter:
    """What a run has used. It is thread-safe, and charging never raises."""

    # For a subgraph's meter, that of the whole run.
    _outermost: "BudgetMeter | None" = None

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._lock = Lock()
        # A subgraph's meter shares this with its parent's, and with it their scopes.
        self._account = object()
        self._iterations = Tally()
        self._tokens = 0
        self._started = monotonic()

    @property
    def budget(self) -> Budget:
        return self._budget

    @budget.setter
    def budget(self, budget: Budget) -> None:
        # These are read for every node, and a model's attributes are slow to read.
        self._budget = budget
        self._token_limit = budget.max_tokens
        self._time_limit = budget.max_seconds
        self._limits_more = not (budget.max_tokens is None and budget.max_seconds is None)
        limit = budget.max_iterations
        self._iteration_limit = sys.maxsize if limit is None else max(-sys.maxsize, min(limit, sys.maxsize))

    @property
    def iterations(self) -> int:
        return self._iterations.value

    @property
    def tokens(self) -> int:
        return self._tokens

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._started

    def charge_iteration(self, n: int = 1) -> None:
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
        """Count `n` tokens, unless this repeats by hand an automatic charge for the call `source`."""
        scope = self.innermost_scope()
        call = _identity(source)
        whole = self._outermost or self
        with whole._lock:
            if scope is not None:
                if automatic and source is not None:
                    scope.calls = scope.calls or {}
                    scope.calls.setdefault(call, []).append(source)
                elif scope.calls and (unmatched := scope.calls.get(call)):
                    unmatched.pop()
                    return
                scope.tokens += n
            # No call lies between the two counts, so no interrupt can land there.
            whole._tokens += n
        if whole is not self:
            self._count_nested_tokens(n)
        # An automatic charge is reported by its handler, together with its cost.
        if scope is not None and scope.reported and not automatic:
            scope.report_late_spend()

    def _count_nested_tokens(self, n: int) -> None:
        """Count on each meter but the outermost."""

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
        scope = self.innermost_scope()
        return None if scope is None else scope.tokens

    @contextmanager
    def automatic_scope(self) -> Iterator[None]:
        token = current_scope.set(UsageScope(self))
        try:
            yield
        finally:
            current_scope.reset(token)

    def remaining_seconds(self) -> float | None:
        limit = self._time_limit
        return None if limit is None else limit - (monotonic() - self._started)

    def tokens_exceeded(self) -> str | None:
        limit = self._token_limit
        if limit is not None and self._tokens >= limit:
            return f"max_tokens reached ({self._tokens}/{limit})"
        return None

    def exceeded(self) -> str | None:
        """The first limit reached, among iterations, tokens and seconds."""
        if self._iterations.value >= self._iteration_limit:
            return f"max_iterations reached ({self.iterations}/{self._budget.max_iterations})"
        if self._token_limit is not None and (reason := self.tokens_exceeded()):
            return reason
        if self._time_limit is not None and monotonic() - self._started >= self._time_limit:
            return f"max_seconds reached {self.clock_reading()}"
        return None

    def clock_reading(self) -> str:
        return f"({self.elapsed_seconds:.1f}s/{self.budget.max_seconds}s)"

    def check(self) -> None:
        if reason := self.exceeded():
            raise BudgetExceeded(reason)

    def check_tokens(self) -> None:
        if reason := self.tokens_exceeded():
            raise BudgetExceeded(reason)

    def snapshot(self) -> dict[str, float]:
        with self._lock:
            return {
                "iterations": self.iterations,
                "tokens": self._tokens,
                "elapsed_seconds": round(self.elapsed_seconds, 3),
            }


def _identity(source: object) -> str | int:
    """Copies of a message are the same call."""
    name = getattr(source, "id", None)
    return name if isinstance(name, str) and name else id(source)
