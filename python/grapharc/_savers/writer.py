"""Makes one run's calls of a saver, in order, while the run goes on."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from functools import cache, partial
from inspect import signature
from queue import SimpleQueue
from threading import Lock
from typing import Any

from grapharc._limits.bounded import despite_cancellation, is_done_in_time
from grapharc._limits.cancellation import NAP_SECONDS
from grapharc._pool import pool

# A saver's method by its sync name with its arguments, or a function to call once it is reached.
Operation = tuple[str, tuple[Any, ...]] | Callable[[], object]
# Is put around each call, and is given the method's name.
Watch = Callable[[str], AbstractContextManager[Any]]
Submit = Callable[[Callable[[], object]], object]
# Gives the seconds that a wait may still take. None is no limit.
Patience = Callable[[], float] | None

# The event loop keeps no task alive by itself.
_writing: set[asyncio.Task[None]] = set()


class Writer(ABC):
    def __init__(self, saver: Any, watch: Watch) -> None:
        self._saver = saver
        self._watch = watch
        self.error: BaseException | None = None
        self._is_dropping = False

    @abstractmethod
    def submit(self, operation: Operation) -> None:
        """From any thread."""

    @abstractmethod
    def mark(self) -> Callable[..., Any]:
        """Gives a function that waits for all that was submitted so far, and says whether it came in time."""

    def finish(self, *, has_failed: bool) -> None:  # noqa: B027
        """The run has made its last write."""

    def close(self) -> None:  # noqa: B027
        """Nothing more is submitted."""

    def abandon(self) -> None:
        """Make no further call."""
        self._is_dropping = True

    def _is_to_be_made(self, method: str) -> bool:
        # A checkpoint needs all that came before it. A task's writes need only their checkpoint.
        self._is_dropping |= method == "put" and self.error is not None
        return not self._is_dropping

    def _note(self, method: str, error: BaseException) -> None:
        self.error = self.error or error
        self._is_dropping |= method == "put"


class InlineWriter(Writer):
    """For a saver that never waits, and so would gain nothing from a thread."""

    def submit(self, operation: Operation) -> None:
        if not isinstance(operation, tuple):
            operation()
        elif self.error is None or self._is_to_be_made(operation[0]):
            try:
                getattr(self._saver, operation[0])(*operation[1])
            except Exception as error:
                self._note(operation[0], error)

    def mark(self) -> Callable[..., Any]:
        return lambda patience: True


class ThreadWriter(Writer):
    _queue: SimpleQueue[Callable[[], None] | None] | None = None

    def submit(self, operation: Operation) -> None:
        # The first comes before any task runs.
        if (queue := self._queue) is None:
            queue = self._queue = SimpleQueue()
            pool.submit(partial(copy_context().run, _serve, queue))
        queue.put(partial(self._perform, operation))

    def _perform(self, operation: Operation) -> None:
        if not isinstance(operation, tuple):
            operation()
        elif self._is_to_be_made(method := operation[0]):
            try:
                with self._watch(method):
                    getattr(self._saver, method)(*operation[1])
            except BaseException as error:
                # Whatever it is, the thread has to go on, or the run would wait for ever.
                self._note(method, error)

    def mark(self) -> Callable[[Patience], bool]:
        return blocking_mark(self.submit)

    def close(self) -> None:
        if self._queue is not None:
            self._queue.put(None)

    __del__ = close


def _serve(queue: SimpleQueue[Callable[[], None] | None]) -> None:
    while (job := queue.get()) is not None:
        job()
        del job


class TaskWriter(Writer):
    """On the event loop, with the saver's async methods."""

    def __init__(self, saver: Any, watch: Watch) -> None:
        super().__init__(saver, watch)
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._queue: deque[Operation] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, operation: Operation) -> None:
        self._queue.append(operation)
        if asyncio._get_running_loop() is self._loop:
            self._start()
        else:
            # A thread that was left behind may outlive the loop.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._start)

    def _start(self) -> None:
        if self._queue and (self._task is None or self._task.done()):
            self._task = self._loop.create_task(self._serve(), context=self._context.copy())
            _writing.add(self._task)
            self._task.add_done_callback(_writing.discard)

    async def _serve(self) -> None:
        while self._queue:
            operation = self._queue.popleft()
            if not isinstance(operation, tuple):
                operation()
            elif self._is_to_be_made(method := operation[0]):
                try:
                    with self._watch(method):
                        await getattr(self._saver, f"a{method}")(*operation[1])
                except Exception as error:
                    self._note(method, error)
                except asyncio.CancelledError as error:
                    self._note("put", error)

    def abandon(self) -> None:
        super().abandon()
        if self._task is not None:
            self._task.cancel()

    def mark(self) -> Callable[..., Any]:
        return awaited_mark(self._loop, self.submit)


def blocking_mark(submit: Submit) -> Callable[[Patience], bool]:
    # A bare lock, which Ctrl-C cannot leave in a state that would hold up the thread.
    reached = Lock()
    reached.acquire()
    submit(reached.release)

    def wait(patience: Patience) -> bool:
        while not reached.acquire(timeout=NAP_SECONDS):
            if patience is not None and patience() <= 0:
                return False
        return True

    return wait


def awaited_mark(loop: asyncio.AbstractEventLoop, submit: Submit) -> Callable[..., Any]:
    reached: asyncio.Future[None] = loop.create_future()
    submit(partial(reached.set_result, None))

    async def wait(patience: Patience, *, is_cancelled: bool = False) -> bool:
        if is_cancelled:
            await despite_cancellation(reached)
            return True
        if patience is not None:
            return await is_done_in_time(reached, patience)
        await asyncio.shield(reached)
        return True

    return wait


def takes_path(put_writes: Callable[..., Any]) -> bool:
    function = getattr(put_writes, "__wrapped__", put_writes)
    return _has_path(function.__func__) if hasattr(function, "__func__") else _has_path.__wrapped__(function)


@cache
def _has_path(function: Callable[..., Any]) -> bool:
    return "task_path" in signature(function).parameters
