"""Performs a step's sync tasks on threads, without a future for each.

A lane is a thread that takes one task after another. Each lane opens the next one, which can only
get going when it has the GIL. So tasks that block overlap fully, and quick ones share a thread.
"""

from collections.abc import Callable
from itertools import count

from grapharc._engines.direct.scheduler import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._limits.cancellation import thread_width
from grapharc._pool import Job


class WorkerGroup:
    def __init__(
        self, work: TaskRunner, tasks: list[Task], limit: float, submit: Callable[[Job], None], on_change: Job
    ) -> None:
        self._work = work
        self._queue = enumerate(tasks)
        self._last = len(tasks) - 1
        self._limit = limit
        self._submit = submit
        self._on_change = on_change
        self._are_done = False
        self._opened = 0
        self._finished = count()

    def open(self) -> None:
        self._opened += 1
        self._submit(self.serve)

    def are_done(self) -> bool:
        return self._are_done

    def serve(self) -> None:
        """Be a lane. Once the run is halted this only strikes off the tasks that are left."""
        work, is_new = self._work, True
        width = thread_width(work.max_concurrency)
        for position, task in self._queue:
            if work.stop.lets_start(position, width):
                if is_new and position < self._last and self._opened < self._limit:
                    self._open_another()
                work.perform(task)
            is_new = False
            if next(self._finished) == self._last:
                self._are_done = True
            if self._are_done or work.stop.error is not None:
                self._on_change()

    def _open_another(self) -> None:
        try:
            self.open()
        except RuntimeError as error:
            # No thread was to be had.
            self._work.stop.fail(error)
