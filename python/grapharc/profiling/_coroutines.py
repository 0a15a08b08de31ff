"""Times async bodies only while they have the loop, and with them the tasks that they start."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any

# Calls a function with its arguments, and counts that time for a body.
Within = Callable[..., Any]

# Set in an async body, and inherited by its tasks.
current_body: ContextVar[Within | None] = ContextVar("grapharc_profiled_body", default=None)


class Stepwise(Coroutine[Any, Any, Any]):
    """A coroutine whose every step is taken `within` a clock."""

    def __init__(self, inner: Coroutine[Any, Any, Any], within: Within) -> None:
        self._inner = inner
        self._within = within

    def send(self, value: Any) -> Any:
        return self._within(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._within(self._inner.throw, *error)

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        # Libraries such as AnyIO look into a task's coroutine.
        return getattr(self._inner, name)


class TaskFactory:
    """Stands in front of a loop's own factory for as long as any profile on that loop needs it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._previous: Any = loop.get_task_factory()
        self._users = 0

    @classmethod
    def join(cls, loop: asyncio.AbstractEventLoop) -> "TaskFactory":
        factory = loop.get_task_factory()
        if not isinstance(factory, cls):
            loop.set_task_factory(factory := cls(loop))
        factory._users += 1
        return factory

    def leave(self) -> None:
        self._users -= 1
        if not self._users and self._loop.get_task_factory() is self:
            self._loop.set_task_factory(self._previous)

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if (within := current_body.get()) is not None and asyncio.iscoroutine(coroutine):
            coroutine = Stepwise(coroutine, within)
        if self._previous is not None:
            return self._previous(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)
