"""A node's `timeout`, as a deadline."""

from contextvars import ContextVar
from datetime import timedelta
from numbers import Real
from time import monotonic
from typing import Literal, NamedTuple

from langgraph.errors import NodeTimeoutError
from langgraph.types import TimeoutPolicy

from grapharc._limits.budget import BudgetMeter
from grapharc._limits.deadline import Deadline

TimeoutOption = float | timedelta | TimeoutPolicy | None


class TimeLimits(NamedTuple):
    """How long an attempt may take, and how long it may go without progress. At least one is set."""

    run: float | None
    idle: float | None
    # Whether anything but `runtime.heartbeat()` counts as progress.
    refreshes_itself: bool


def time_limits(option: TimeoutOption, who: str) -> TimeLimits | None:
    policy = option if isinstance(option, TimeoutPolicy) else TimeoutPolicy(run_timeout=option)
    if policy.refresh_on not in ("auto", "heartbeat"):
        raise ValueError(f"the refresh_on of {who} must be 'auto' or 'heartbeat', got {policy.refresh_on!r}")
    run, idle = _seconds(policy.run_timeout, who), _seconds(policy.idle_timeout, who)
    return None if run is None and idle is None else TimeLimits(run, idle, policy.refresh_on == "auto")


def _seconds(given: object, who: str) -> float | None:
    if given is None:
        return None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not isinstance(seconds, Real):
        raise TypeError(
            f"the timeout of {who} must be seconds, a timedelta or a TimeoutPolicy, got {given!r}"
        )
    if not float(seconds) > 0:
        raise ValueError(f"the timeout of {who} must be greater than 0, got {given!r}")
    return float(seconds)


class IdleClock:
    """When an attempt last made progress."""

    __slots__ = ("latest",)

    def __init__(self) -> None:
        self.latest = monotonic()

    def refresh(self) -> None:
        self.latest = monotonic()


# That of the innermost attempt which has an idle timeout.
current_idle_clock: ContextVar[IdleClock] = ContextVar("grapharc_idle_clock")


class Timeout(Deadline):
    """The end of one attempt's time, or of the meter's if that comes first. It began `waited` ago."""

    __slots__ = ("_began", "_expired", "_idle_clock", "_limits", "_node")

    def __init__(self, meter: BudgetMeter, node: str, limits: TimeLimits, waited: float = 0) -> None:
        super().__init__(meter, f"node {node!r}")
        self._node = node
        self._limits = limits
        self._began = monotonic() - waited
        self._expired: Literal["run", "idle"] | None = None
        if limits.idle is not None:
            self._idle_clock = current_idle_clock.get()
            self._idle_clock.refresh()

    def seconds_left(self) -> float:
        left, now, (run, idle, _) = super().seconds_left(), monotonic(), self._limits
        if run is not None:
            left = min(left, own := self._began + run - now)
            if own <= 0:
                self._expired = self._expired or "run"
        if idle is not None:
            left = min(left, own := self._idle_clock.latest + idle - now)
            if own <= 0:
                self._expired = self._expired or "idle"
        # Progress that a node makes in its clean-up does not revive it.
        return min(left, 0) if self._expired else left

    def error(self) -> Exception:
        if super().seconds_left() <= 0 or self._expired is None:
            return super().error()
        run, idle, _ = self._limits
        elapsed = monotonic() - self._began
        return NodeTimeoutError(self._node, elapsed, kind=self._expired, run_timeout=run, idle_timeout=idle)
