"""The driver behind `invoke` and `stream`."""

from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue

from grapharc._engines.direct.loop import StepLoop
from grapharc._engines.direct.stream_options import StreamOptions
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.worker_group import WorkerGroup
from grapharc._langgraph.streams import Chunk
from grapharc._limits.cancellation import NAP_SECONDS, thread_width
from grapharc._limits.deadline import alarm_is_free
from grapharc._pool import pool
from grapharc._waits import drive

Chunks = Generator[Chunk, None, None]


class ThreadDriver:
    event_loop = None
    _runner: TaskRunner

    def __init__(self, stream: StreamOptions) -> None:
        self._stream = stream
        # Chunks, and a None whenever something that may be waited for is done.
        self._signals: SimpleQueue[Chunk | None] = SimpleQueue()
        self.deliver = self._signals.put

    def drive(self, loop: StepLoop) -> Chunks:
        runner = self._runner = loop.runner
        timed, is_streaming = runner.run.timed, bool(self._stream.modes)
        stays_free = is_streaming and self._stream.is_live
        calls = runner.functional_tasks.pending
        try:
            for request in loop.requests():
                if isinstance(request, list):
                    if is_streaming:
                        # The reader may have changed its context.
                        runner.adopt_context()
                    if len(request) > 1 or (
                        (stays_free or timed) and not _may_run_here(request[0], stays_free)
                    ):
                        yield from self._on_threads(request)
                    else:
                        runner.perform(request[0])
                    if calls and not runner.cancel_scope.halted:
                        yield from self._until_calls_end()
                elif request is not None:
                    request.blocking()
                if is_streaming:
                    yield from self._drain()
        except BaseException as error:
            try:
                # What they finish is stored. A second Ctrl-C leaves them behind.
                for _ in self._until_calls_end():
                    pass
            finally:
                drive(loop.exit(error))
            raise
        if runner.listeners:
            drive(loop.exit(None))

    def _on_threads(self, tasks: list[Task]) -> Chunks:
        runner = self._runner
        workers = WorkerGroup(runner, tasks, thread_width(runner.max_concurrency), pool.submit, self._nudge)
        try:
            workers.start_one()
            yield from self._until(workers.are_done)
        except BaseException:
            # Nothing more starts, and what runs may finish. A second Ctrl-C leaves it behind.
            runner.cancel_scope.halt()
            workers.serve()
            for _ in self._until(workers.are_done):
                pass
            raise

    def _until_calls_end(self) -> Chunks:
        calls = self._runner.functional_tasks.pending
        while calls:
            place = len(calls) - 1
            calls[place].add_done_callback(self._nudge)
            yield from self._until(calls[place].done)
            del calls[place]

    def _nudge(self, *_: object) -> None:
        self._signals.put(None)

    def _until(self, done: Callable[[], bool]) -> Chunks:
        while not done():
            patience = self._runner.patience()
            if patience <= 0:
                self._runner.give_up()
                return
            try:
                # A Ctrl-C that comes just before a wait does not break it, and is only seen when it ends.
                signal = self._signals.get(timeout=min(patience, NAP_SECONDS))
            except Empty:
                continue
            if signal:
                yield signal

    def _drain(self) -> Chunks:
        while not self._signals.empty():
            if signal := self._signals.get():
                yield signal


def _may_run_here(task: Task, stays_free: bool) -> bool:
    """On the caller's thread, which a deadline must be able to get back from a blocking call."""
    return (task.has_outcome and not task.node.branches) or (not stays_free and alarm_is_free())
