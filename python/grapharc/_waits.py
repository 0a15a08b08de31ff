"""Control flow that is written once, and runs either blocking or awaited.

It is a generator that yields each `Wait` and is sent its result.
"""

from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")


class Wait(NamedTuple):
    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Waits = Generator[Wait, Any, _T]


def either(
    call: Callable[..., Any], acall: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any
) -> Wait:
    """A call of whichever of two twins the driver can make."""
    return Wait(partial(call, *args, **kwargs), partial(acall, *args, **kwargs))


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
