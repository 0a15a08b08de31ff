"""Waiting for something that no deadline can interrupt, such as a database."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from concurrent import futures
from time import monotonic
from typing import Any, TypeVar

from grapharc import _pool
from grapharc._limits.cancellation import NAP_SECONDS
from grapharc._limits.deadline import GRACE_SECONDS, Deadline, cancel_unless_overdue
from grapharc._waits import Wait

_T = TypeVar("_T")

# How long a run that is being cancelled waits for its nodes and its saves.
CLEAN_UP_SECONDS = 1.0


def bounded(wait: Wait, deadline: Deadline) -> Wait:
    """`wait`, which is left behind at the deadline."""

    def patience() -> float:
        return deadline.seconds_left() + GRACE_SECONDS

    def blocking() -> Any:
        future = _pool.start(wait.blocking)
        while not futures.wait([future], min(patience(), NAP_SECONDS)).done:
            if patience() <= 0:
                raise deadline.error()
        return future.result()

    async def awaitable() -> Any:
        task = asyncio.ensure_future(wait.awaitable())
        try:
            if not await is_done_in_time(task, patience):
                raise deadline.error()
        finally:
            task.cancel()
        return task.result()

    return Wait(blocking, awaitable)


async def is_done_in_time(future: asyncio.Future[Any], seconds_left: Callable[[], float]) -> bool:
    """The time left is asked anew, because `credit_seconds` can move a deadline."""
    while not future.done() and (seconds := seconds_left()) > 0:
        await asyncio.wait([future], timeout=seconds)
    return future.done()


async def despite_cancellation(future: asyncio.Future[Any]) -> None:
    """Wait for clean-up in a task that is being cancelled. After a while it goes on by itself.

    AnyIO cancels a task again at each turn of the loop, which would end a plain wait at once.
    """
    ends, cancellation = monotonic() + CLEAN_UP_SECONDS, None
    while not future.done() and (seconds := ends - monotonic()) > 0:
        try:
            await asyncio.wait([future], timeout=seconds)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation


async def cancel_all(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Cancel each once, and wait until they have ended."""
    for task in tasks:
        cancel_unless_overdue(task)
    if tasks:
        await to_the_end(asyncio.gather(*tasks, return_exceptions=True))


async def to_the_end(future: asyncio.Future[Any]) -> None:
    """Wait for `future`, which a cancellation of this task does not reach."""
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        await despite_cancellation(future)
        raise


async def cancel_if_late(task: asyncio.Future[Any]) -> None:
    """Give a task that is about to end the time to do so."""
    try:
        await despite_cancellation(task)
    finally:
        await cancel_all([task])


async def cancelled_once(awaitable: Awaitable[_T], winds_down: Callable[[], bool]) -> _T:
    """Await it in a task of its own, so that no second cancellation cuts its clean-up short.

    At a cancellation, `winds_down` tells whether the task will end without being cancelled.
    """
    task = asyncio.ensure_future(awaitable)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await (cancel_if_late(task) if winds_down() else cancel_all([task]))
        raise
    return task.result()
