"""Performs a step's sync tasks on threads, without a future for each.

A worker takes one task after another. Each worker starts the next one, which can only
get going when it has the GIL. So tasks that block overlap fully, and quick ones share a thread.
"""

from collections.abc import Callable
from itertools import count

from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._limits.cancellation import thread_width
from grapharc._pool import Job


class WorkerGroup:
    def __init__(
        self,
        runner: TaskRunner,
        tasks: list[Task],
        limit: float,
        submit: Callable[[Job], None],
        on_change: Job,
    ) -> None:
        self._runner = runner
        self._queue = enumerate(tasks)
        self._last = len(tasks) - 1
        self._limit = limit
        self._submit = submit
        self._on_change = on_change
        self._are_done = False
        self._started = 0
        self._finished = count()

    def start_one(self) -> None:
        self._started += 1
        self._submit(self.serve)

    def are_done(self) -> bool:
        return self._are_done

    def serve(self) -> None:
        """Be a worker. Once the run is halted this only strikes off the tasks that are left."""
        runner, scope, is_new = self._runner, self._runner.cancel_scope, True
        width = thread_width(runner.max_concurrency)
        for position, task in self._queue:
            if (scope.error is None and not scope.halted) or scope.lets_start(position, width):
                if is_new and position < self._last and self._started < self._limit:
                    self._start_another()
                runner.perform(task)
            is_new = False
            if next(self._finished) == self._last:
                self._are_done = True
            if self._are_done or scope.error is not None:
                self._on_change()

    def _start_another(self) -> None:
        try:
            self.start_one()
        except RuntimeError as error:
            # No thread was to be had.
            self._runner.cancel_scope.fail(error)
