"""Where a profiler learns what a run spends its time on. Without one, nothing is wrapped."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, cast

Activity = Literal["copying", "merging", "bodies"]
# Gives a function that does what the given one does, and times it.
Stopwatch = Callable[[Activity, Callable[..., Any]], Callable[..., Any]]

current_stopwatch: ContextVar[Stopwatch | None] = ContextVar("grapharc_stopwatch", default=None)

_F = TypeVar("_F", bound=Callable[..., Any])


def timed(activity: Activity, fn: _F) -> _F:
    stopwatch = current_stopwatch.get()
    return fn if stopwatch is None else cast(_F, stopwatch(activity, fn))
