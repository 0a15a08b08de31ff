"""One call's place in the queue for a thread, and then its hold on that thread."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from threading import RLock, current_thread
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from grapharc._limits.bounded import CLEAN_UP_SECONDS
from grapharc._locks.leasing import Lease
from grapharc._waits import Signal, Waits

# The holders of the runs whose nodes enclose the present code.
enclosing_holders: ContextVar[tuple["Holder", ...]] = ContextVar("grapharc_holders", default=())


class _Queues:
    """By thread id alone, since it can take a query to tell two stores apart."""

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._queues: dict[str, list[Holder]] = {}
        # A stream that is collected leaves from a finalizer, which may run at any point.
        self._lock = RLock()

    def join(self, holder: "Holder") -> list["Holder"]:
        """Gives those that came before it."""
        with self._lock:
            earlier = [one for one in self._queues.get(holder.thread_id, ()) if not one.left.is_set]
            self._queues[holder.thread_id] = [*earlier, holder]
        return earlier

    def leave(self, holder: "Holder") -> None:
        with self._lock:
            if all(one.left.is_set for one in self._queues.get(holder.thread_id, ())):
                self._queues.pop(holder.thread_id, None)


queues = _Queues()


class Holder:
    lease: Lease | None = None
    # Whether it has the thread and runs a graph on it, and whether that is a stream between two reads.
    is_running = is_suspended = False
    # Why it has to stop. Once it `is_evicted`, what its nodes go on to finish is dropped.
    error: Exception | None = None
    is_evicted = False
    # Whether its run has come to a pause, with or without a question, and whether it has returned.
    has_paused = has_returned = False
    # The checkpoint that its run went on from.
    start: CheckpointTuple | None = None
    # What it resumes with.
    answer: object = None
    # Called once, on any thread, when it has to stop.
    on_stop: Callable[[], object] | None = None

    def __init__(self, saver: Any, thread_id: str, *, is_async: bool) -> None:
        self.saver = saver
        self.thread_id = str(thread_id)
        self.is_async = is_async
        self.left = Signal()
        # The ids of the questions that its nodes have asked.
        self.asked: list[str] = []
        self.note_caller()

    def note_caller(self) -> None:
        """That of a stream is whoever read it last."""
        self.os_thread = current_thread()
        self.loop = asyncio._get_running_loop()
        self.task = None if self.loop is None else asyncio.current_task(self.loop)

    @property
    def fenced_saver(self) -> Any:
        return self.saver if self.lease is None else self.lease.saver

    @property
    def is_shut_out(self) -> bool:
        """Whether the thread went to another call before this one could end."""
        return self.is_evicted and self.left.is_set

    def run_until_stopped(self, on_stop: Callable[[], object]) -> None:
        self.is_running, self.on_stop = True, on_stop
        if self.error is not None:
            raise self.error

    def raise_if_stopped(self) -> None:
        # A reader that resumes as soon as it is shown the pause has missed nothing.
        if self.error is not None and not (self.is_evicted and self.has_paused and len(self.asked) < 2):
            raise self.error

    def repeats(self, other: "Holder") -> bool:
        # Some values, such as arrays, refuse to say.
        with suppress(Exception):
            return self.answer is not None and bool(self.answer == other.answer)
        return False

    def note_pause(self, questions: Iterable[Interrupt] = ()) -> None:
        self.has_paused = True
        self.asked += [question.id for question in questions]

    def stop(self, error: Exception) -> None:
        if self.error is None:
            self.error, self.is_evicted = error, self.is_suspended
            if (on_stop := self.on_stop) is not None:
                on_stop()

    def reason_to_stop(self) -> Exception | None:
        """Asked before each node."""
        if self.lease is not None and self.error is None:
            self.lease.confirm()
        return self.error

    def release(self, *, has_failed: bool) -> Waits[None]:
        """When this is through, other processes find the thread free too."""
        try:
            if self.lease is not None and self.lease.submit_release(has_failed=has_failed):
                yield self.lease.settled(CLEAN_UP_SECONDS)
        finally:
            self.leave()

    def give_up(self, error: BaseException) -> Waits[None]:
        """Before its run has begun. A generator that is being closed can wait for nothing."""
        if isinstance(error, Exception):
            yield from self.release(has_failed=False)
        self.leave()

    def leave(self) -> None:
        """Without waiting. It may be called again."""
        if not self.left.is_set:
            if self.lease is not None:
                self.lease.submit_release(has_failed=True)
            self.on_stop = self.task = None
            self.left.set()
            queues.leave(self)
