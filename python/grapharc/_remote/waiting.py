"""Waits for a future on behalf of a task, on a thread or on the loop.

A wait ends with `TaskSkipped` if the run stops while the future can still be cancelled, and with the
deadline's error a moment after the deadline.
"""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from threading import Event
from typing import Any

from grapharc._execution.run import Run
from grapharc._limits.cancellation import NAP_SECONDS, TaskSkipped
from grapharc._limits.deadline import GRACE_SECONDS, Deadline


def wait_for(future: Future[Any], run: Run, deadline: Deadline) -> None:
    done = Event()
    future.add_done_callback(lambda _: done.set())
    while not future.done():
        done.wait(min(_patience(future, run, deadline), NAP_SECONDS))


async def await_for(future: Future[Any], run: Run, deadline: Deadline) -> None:
    """Thousands may wait at once, so they are woken, and do not nap."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def wake(*_: object) -> None:
        # The future may outlive the loop.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(changed.set)

    run.cancel_scope.listeners.add(wake)
    try:
        future.add_done_callback(wake)
        while not future.done():
            patience = _patience(future, run, deadline)
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await changed.wait()
            changed.clear()
    finally:
        run.cancel_scope.listeners.discard(wake)


def _patience(future: Future[Any], run: Run, deadline: Deadline) -> float:
    if (seconds := deadline.seconds_left() + GRACE_SECONDS) <= 0:
        raise deadline.error()
    if run.is_stopping() and (future.cancel() or run.closed):
        raise TaskSkipped
    return seconds
