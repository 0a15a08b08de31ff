"""The driver behind `invoke` and `stream`."""

from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from typing import Any

from grapharc._engines.direct.scheduler import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.worker_group import WorkerGroup
from grapharc._limits.cancellation import thread_width
from grapharc._limits.deadline import alarm_is_free
from grapharc._pool import pool

Chunk = tuple[str, Any]

# A Ctrl-C that comes just before a wait does not break it, and is only seen when the wait ends.
_LONGEST_WAIT_SECONDS = 0.02


class ThreadedDriver:
    def __init__(self, work: TaskRunner) -> None:
        self._work = work
        # Chunks, and a None whenever something that may be waited for is done.
        self._signals: SimpleQueue[Chunk | None] = SimpleQueue()
        work.deliver = self._signals.put

    def chunks(self) -> Generator[Chunk, None, None]:
        work = self._work
        # Custom chunks are delivered while their node runs, so that cannot be on this thread.
        timed, stays_free = work.run.timed, "custom" in work.modes
        tasks = work.steps.tasks
        while tasks:
            if len(tasks) > 1 or stays_free or (timed and not _can_be_stopped_here(tasks[0])):
                yield from self._on_threads(tasks)
            else:
                work.perform(tasks[0])
            while (calls := work.pending_calls) and not work.stop.halted:
                calls[-1].add_done_callback(self._nudge)
                yield from self._until(calls.pop().done)
            if work.modes:
                yield from self._drain()
            work.commit()
            if work.modes:
                yield from self._drain()
            tasks = work.advance()

    def _on_threads(self, tasks: list[Task]) -> Generator[Chunk, None, None]:
        work = self._work
        lanes = WorkerGroup(work, tasks, thread_width(work.max_concurrency), pool.submit, self._nudge)
        try:
            lanes.open()
            yield from self._until(lanes.are_done)
        except BaseException:
            # Nothing more starts, and what runs may finish. A second Ctrl-C leaves it behind.
            work.stop.halt()
            lanes.serve()
            for _ in self._until(lanes.are_done):
                pass
            raise

    def _nudge(self, *_: object) -> None:
        self._signals.put(None)

    def _until(self, done: Callable[[], bool]) -> Generator[Chunk, None, None]:
        while not done():
            patience = self._work.patience()
            if patience <= 0:
                self._work.give_up()
                return
            try:
                signal = self._signals.get(timeout=min(patience, _LONGEST_WAIT_SECONDS))
            except Empty:
                continue
            if signal:
                yield signal

    def _drain(self) -> Generator[Chunk, None, None]:
        while not self._signals.empty():
            if signal := self._signals.get():
                yield signal


def _can_be_stopped_here(task: Task) -> bool:
    """Whether a deadline could get this thread back from a blocking call in `task`."""
    return (task.station.node is None and not task.station.branches) or alarm_is_free()
