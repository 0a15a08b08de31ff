"""Waiting for something that no deadline can interrupt, such as a database."""

import asyncio
from collections.abc import Callable
from concurrent import futures
from typing import Any

from grapharc import _pool
from grapharc._limits.cancellation import NAP_SECONDS
from grapharc._limits.deadline import GRACE_SECONDS, Deadline
from grapharc._waits import Wait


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
