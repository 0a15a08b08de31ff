"""Running fan-out workers so that one failure costs one result, and merging what they find."""

import contextvars
import math
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

__all__ = ["WorkerResult", "dedupe", "run_guarded"]

_Item = TypeVar("_Item")


class WorkerResult(BaseModel):
    """What one worker found, or why it found nothing."""

    worker: str
    ok: bool
    evidence: list[dict[str, Any]] = []
    error: str | None = None


def run_guarded(
    fn: Callable[[], list[dict[str, Any]]], *, worker: str, timeout_seconds: float | None
) -> WorkerResult:
    """Call `fn` on its own thread and report an exception, a timeout or a bad return value as data.

    A job that outlives `timeout_seconds` is abandoned, not stopped. `None` waits for ever.

    The job runs in a copy of the caller's context, so its model calls count toward the run's budget, even
    after it has been abandoned.
    """
    wait = _as_wait(timeout_seconds)
    outcome: Future[object] = Future()

    def job() -> None:
        try:
            outcome.set_result(fn())
        except BaseException as error:
            outcome.set_exception(error)

    # Token metering follows context variables, which a new thread would otherwise start without.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(job,), name=f"grapharc-{worker}", daemon=True).start()

    try:
        error = outcome.exception(wait)
    except TimeoutError:
        return _failure(worker, f"timeout after {timeout_seconds}s")
    if error is not None:
        return _failure(worker, repr(error))
    return _from_returned(worker, outcome.result())


def dedupe(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[_Item]:
    """Keep the first item for each key, in order."""
    first: dict[Hashable, _Item] = {}
    for item in items:
        first.setdefault(key(item), item)
    return list(first.values())


def _as_wait(timeout_seconds: float | None) -> float | None:
    # A lock overflows on a longer timeout than TIMEOUT_MAX, which is as good as none.
    if timeout_seconds is None or timeout_seconds >= threading.TIMEOUT_MAX:
        return None
    if math.isnan(timeout_seconds):
        raise ValueError("timeout_seconds must be a number or None, not NaN")
    return timeout_seconds


def _from_returned(worker: str, returned: object) -> WorkerResult:
    if not isinstance(returned, list):
        return _failure(worker, f"returned {type(returned).__name__}, expected list")
    try:
        return WorkerResult(worker=worker, ok=True, evidence=returned)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        return _failure(worker, f"expected list of dicts with str keys; {where}: {problem['msg']}")


def _failure(worker: str, error: str) -> WorkerResult:
    return WorkerResult(worker=worker, ok=False, error=error)
