"""Finds the share of a run that goes into isolation copies, by timing each one where it happens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from statistics import median
from time import perf_counter, thread_time
from typing import Any
from unittest.mock import patch

from pydantic import BaseModel

from grapharc.bench.names import BASELINE

CALIBRATION_CALLS = 1000


def _timed(function: Callable[..., Any], laps: list[float]) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Any:
        # The thread's CPU time, because a wall clock would count its waits for the GIL.
        began = thread_time()
        result = function(*args, **kwargs)
        laps.append(thread_time() - began)
        return result

    return timed


def _overhead() -> tuple[float, float]:
    """The seconds that timing one call adds to its own lap, and to the run."""
    laps: list[float] = []
    nothing = _timed(id, laps)
    began = thread_time()
    for _ in range(CALIBRATION_CALLS):
        nothing(None)
    per_call = (thread_time() - began) / CALIBRATION_CALLS
    return median(laps), per_call


@contextmanager
def _timing_ours(laps: list[float]) -> Iterator[None]:
    # Late, because the baseline has no such module.
    from grapharc._stopwatch import current_stopwatch

    wrapped = cache(partial(_timed, laps=laps))
    token = current_stopwatch.set(lambda activity, fn: wrapped(fn) if activity == "copying" else fn)
    try:
        yield
    finally:
        current_stopwatch.reset(token)


@contextmanager
def _timing_baseline(laps: list[float]) -> Iterator[None]:
    """0.1.7 copies a model with `model_copy`, and every state and payload here is a model."""
    with patch.object(BaseModel, "model_copy", _timed(BaseModel.model_copy, laps)):
        yield


def copy_share(contender: str, run: Callable[[], Any]) -> tuple[float, Any]:
    """Runs once, and returns the copies' share of that run with the run's result."""
    in_lap, in_run = _overhead()
    laps: list[float] = []
    timing = _timing_baseline if contender == BASELINE else _timing_ours
    with timing(laps):
        began = perf_counter()
        result = run()
        seconds = perf_counter() - began
    if not laps:
        raise RuntimeError(f"no copy by {contender} was seen, so its copier is not the one being timed")
    return (sum(laps) - len(laps) * in_lap) / (seconds - len(laps) * in_run), result
