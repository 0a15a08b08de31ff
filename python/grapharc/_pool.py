"""Threads that outlive a run by a moment, because starting one costs as much as many tasks.

They are daemons and unlimited in number: a job that blocks for ever holds up neither another
run nor the interpreter's exit.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

_IDLE_SECONDS = 1.0

_T = TypeVar("_T")
Job = Callable[[], object]


class Pool:
    def __init__(self) -> None:
        # The inboxes of the idle threads. Whoever takes one out owes it a job.
        self._idle: list[SimpleQueue[Job]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._idle.clear)

    def submit(self, job: Job) -> None:
        try:
            # An interrupt can land after a plain call of `pop`, and the thread would wait for ever.
            for inbox in iter(self._idle.pop, None):
                inbox.put(job)
                return
        except IndexError:
            inbox = SimpleQueue()
            inbox.put(job)
            Thread(target=self._serve, args=[inbox], name="grapharc-worker", daemon=True).start()

    def _serve(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            try:
                job = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                try:
                    self._idle.remove(inbox)
                except ValueError:
                    continue
                return
            job()
            del job
            self._idle.append(inbox)


pool = Pool()


def start(call: Callable[[], _T]) -> Future[_T]:
    """Make the call on a thread of the pool, in a copy of the current context."""
    future: Future[_T] = Future()
    context = copy_context()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(call))
            except BaseException as error:
                future.set_exception(error)

    pool.submit(job)
    return future
