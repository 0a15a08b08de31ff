"""What the standard library's pools need beyond the `Executor` interface."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from grapharc._errors import GraphARCError
from grapharc._names import public_module
from grapharc._remote.serializer import CloudSerializer, Serializer

# No call is submitted to a pool while another renews it.
_locks: WeakKeyDictionary[Executor, Lock] = WeakKeyDictionary()


@public_module("grapharc.runtime")
class WorkerDied(BrokenProcessPool, ConnectionError, GraphARCError):
    """A process of the node's pool ended abruptly. As a `ConnectionError`, `RetryPolicy()` retries it."""


def capacity(executor: Executor) -> float:
    """How many calls it runs at once, if it tells."""
    return getattr(executor, "_max_workers", math.inf)


def serializer_for(executor: Executor) -> Serializer:
    return Serializer() if isinstance(executor, ProcessPoolExecutor) else CloudSerializer()


def submit(executor: Executor, call: Callable[[], Any]) -> Future[Any]:
    if not isinstance(executor, ProcessPoolExecutor):
        return executor.submit(call)
    with _locks.setdefault(executor, Lock()):
        try:
            return executor.submit(call)
        except BrokenProcessPool:
            _renew(executor)
        return executor.submit(call)


def _renew(pool: Any) -> None:
    """One death breaks a pool for good. It is renewed in place, so that its owner's `shutdown` holds."""
    was_shut_down = pool._processes is None
    if not was_shut_down:
        fresh = ProcessPoolExecutor(
            pool._max_workers,
            pool._mp_context,
            pool._initializer,
            pool._initargs,
            max_tasks_per_child=pool._max_tasks_per_child,
        )
        # It has no thread or process yet, so nothing else refers to it.
        vars(pool).update(vars(fresh))
