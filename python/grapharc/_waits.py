"""Control flow that is written once, and runs either blocking or awaited.

It is a generator that yields each `Wait` and is sent its result.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from functools import partial
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from grapharc import _pool

_T = TypeVar("_T")

_NAP_SECONDS = 0.05


class Wait(NamedTuple):
    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Waits = Generator[Wait, Any, _T]


def either(
    call: Callable[..., Any], acall: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any
) -> Wait:
    """A call of whichever of two twins the driver can make."""
    return Wait(partial(call, *args, **kwargs), partial(acall, *args, **kwargs))


def on_thread(function: Callable[..., Any], /, *args: Any) -> Wait:
    """A call that blocks, which an async driver leaves to a thread.

    Not one of the loop's executor, which may be full of sync calls that are waiting for this very run.
    """
    call = partial(function, *args)
    return Wait(call, lambda: asyncio.wrap_future(_pool.start(call)))


class Signal:
    """Something that happens once, on any thread, and can be waited for either way."""

    __slots__ = ("_callbacks", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._callbacks: list[Callable[[], object]] = []

    def set(self, *_: object) -> None:
        self.is_set = True
        with suppress(IndexError):
            while True:
                self._callbacks.pop()()

    def add_callback(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if self.is_set:
            self.set()

    def wait(self, seconds: float) -> Wait:
        """Its result is whether the signal came in time."""
        return Wait(partial(self._block, seconds), partial(self._await, seconds))

    def until_set(self) -> Waits[None]:
        while not self.is_set:
            yield self.wait(math.inf)

    def _block(self, seconds: float) -> bool:
        # A bare lock, which Ctrl-C cannot leave in a state that would hold up the setter.
        woken, ends = Lock(), monotonic() + seconds
        woken.acquire()
        self.add_callback(woken.release)
        while not self.is_set and (left := ends - monotonic()) > 0:
            # A Ctrl-C that comes just before a wait is only seen when it ends.
            woken.acquire(timeout=min(left, _NAP_SECONDS))
        return self.is_set

    async def _await(self, seconds: float) -> bool:
        if self.is_set:
            return True
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        self.add_callback(partial(call_on, loop, wake))
        timer = None if seconds == math.inf else loop.call_later(seconds, wake)
        try:
            await woken
        finally:
            if timer is not None:
                timer.cancel()
        return self.is_set


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """From any thread, which may have outlived the loop."""
    if asyncio._get_running_loop() is loop:
        callback()
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback)


def drive(waits: Waits[_T]) -> _T:
    resume: Callable[[], Wait] = waits.__next__
    try:
        while True:
            try:
                wait = resume()
            except StopIteration as end:
                result: _T = end.value
                return result
            try:
                resume = partial(waits.send, wait.blocking())
            except Exception as error:
                resume = partial(waits.throw, error)
    finally:
        waits.close()


async def adrive(waits: Waits[_T]) -> _T:
    resume: Callable[[], Wait] = waits.__next__
    try:
        while True:
            try:
                wait = resume()
            except StopIteration as end:
                result: _T = end.value
                return result
            try:
                resume = partial(waits.send, await wait.awaitable())
            except Exception as error:
                resume = partial(waits.throw, error)
    finally:
        waits.close()


async def let_a_pending_close_in() -> None:
    """Before 3.13, a cancelled `aclose()` throws again at the next await, which would break the clean-up."""
    await asyncio.sleep(0)
