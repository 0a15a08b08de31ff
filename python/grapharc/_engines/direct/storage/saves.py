"""When a run's checkpoints and writes reach its saver, and when the run waits for them."""

import asyncio
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.errors import GraphInterrupt

from grapharc._engines.direct.storage.checkpoints import CheckpointBuilder
from grapharc._engines.direct.storage.session_writer import SessionWriter
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.run import Run
from grapharc._langgraph.checkpoints import Write
from grapharc._limits.deadline import Deadline
from grapharc._savers.reading import WHO
from grapharc._savers.run_names import run_stamp
from grapharc._savers.stock import ItemEncoder, never_waits
from grapharc._savers.writer import (
    InlineWriter,
    Patience,
    TaskWriter,
    ThreadWriter,
    Writer,
    takes_path,
)
from grapharc._waits import Wait, Waits

# Under `durability="async"` a run waits rather than have more checkpoints than this unsaved.
MAX_BACKLOG = 16
# What a saver gets after `max_seconds`, to store what the run has done by then.
GRACE_SECONDS = 0.5


class Saves:
    def __init__(
        self, thread: StoredThread, builder: CheckpointBuilder, run: Run, watch: SaverWatch, *, is_async: bool
    ) -> None:
        self._thread = thread
        self._builder = builder
        self._durability = thread.nesting.durability or "async"
        self._deadline = Deadline(run.meter, WHO) if run.timed else None
        self._holder = run.holder
        self._is_inline = never_waits(thread.saver)
        self._encoder = ItemEncoder.of(thread.saver)
        self._writer: Writer
        if thread.session is not None:
            loop = asyncio.get_running_loop() if is_async else None
            self._writer, self._takes_path = SessionWriter(thread.session, watch.calling, loop), True
            if self._durability == "async":
                thread.session.defer_syncs()
        else:
            saver = thread.threaded_saver if is_async else thread.saver
            kind = InlineWriter if self._is_inline else TaskWriter if is_async else ThreadWriter
            self._writer = kind(saver, watch.calling)
            self._takes_path = takes_path(saver.aput_writes if kind is TaskWriter else saver.put_writes)
        # That of the latest checkpoint that was submitted.
        self.config = thread.config(thread.saved and thread.saved.checkpoint["id"])
        self.parent_config = thread.saved.parent_config if thread.saved else None
        self._stamp = thread.stamp
        if run.names_checkpoints:
            self._stamp = (self._stamp or {}) | run_stamp(run.ctx.run_id, self.config)
        self._since_mark = 0
        self._mark: Callable[[Patience], Any] | None = None
        # What is held back under `durability="exit"`.
        self._held: tuple[str, CheckpointMetadata] | None = None
        self._held_writes: list[tuple[str, list[Write], str]] = []
        self._held_callbacks: list[Callable[[], object]] = []
        self._is_closed = self._has_finished = False

    def put(self, checkpoint_id: str, metadata: CheckpointMetadata) -> None:
        if self._durability == "exit":
            self._held, self._held_writes = (checkpoint_id, metadata), []
        else:
            self._put(checkpoint_id, metadata)

    def _put(self, checkpoint_id: str, metadata: CheckpointMetadata) -> None:
        checkpoint, new_versions = self._builder.build(checkpoint_id)
        if self._encoder is not None:
            self._encoder.encode(checkpoint["channel_values"], new_versions)
        if (stamp := self._stamp) is not None:
            metadata = metadata | stamp
        if self._holder is None or not self._holder.is_shut_out:
            self._writer.submit(("put", (self.config, checkpoint, metadata, new_versions)))
        self.parent_config = self.config if self.config["configurable"]["checkpoint_id"] else None
        self.config = self._thread.config(checkpoint_id)
        self._since_mark += 1

    def put_writes(self, task_id: str, writes: list[Write], path: str = "") -> None:
        """From any thread. `writes` must be all replaceable or none, or some savers keep the old ones."""
        if self._is_closed:
            return
        if self._durability == "exit":
            self._held_writes.append((task_id, writes, path))
        else:
            self._put_writes(task_id, writes, path)

    def _put_writes(self, task_id: str, writes: list[Write], path: str) -> None:
        arguments = (self.config, writes, task_id)
        if self._holder is None or not self._holder.is_shut_out:
            self._writer.submit(("put_writes", (*arguments, path) if self._takes_path else arguments))

    def once_stored(self, callback: Callable[[], object]) -> None:
        """Call it, on any thread, if all that was submitted so far gets stored."""
        hold = self._held_callbacks.append if self._durability == "exit" else self._writer.submit
        hold(lambda: self._writer.error or callback())

    def _put_held(self) -> None:
        checkpoint, writes, callbacks = self._held, self._held_writes, self._held_callbacks
        self._held, self._held_writes, self._held_callbacks = None, [], []
        if checkpoint is not None:
            self._put(*checkpoint)
        for held in writes:
            self._put_writes(*held)
        for callback in callbacks:
            self._writer.submit(callback)

    def between_steps(self) -> Wait | None:
        self._raise_failure()
        if self._is_inline or self._durability == "exit":
            return None
        if self._durability == "sync":
            return self._wait_for(self._writer.mark())
        if self._since_mark < MAX_BACKLOG // 2:
            return None
        # The saver has the later half to work on while the run is woken.
        earlier, self._mark, self._since_mark = self._mark, self._writer.mark(), 0
        return earlier and self._wait_for(earlier)

    def before_pause(self) -> Wait | None:
        """Nothing is written after a pause."""
        self._put_held()
        self._raise_failure()
        self._writer.finish(has_failed=False)
        if self._holder is not None:
            self._holder.note_pause()
        return None if self._is_inline else self._wait_for(self._writer.mark(), is_last=True)

    def _wait_for(self, mark: Callable[[Patience], Any], *, is_last: bool = False) -> Wait:
        patience = None if self._deadline is None else self._deadline.seconds_left

        def check(is_in_time: bool) -> None:
            self._check(is_in_time)
            self._has_finished = is_last

        async def awaitable() -> None:
            check(await mark(patience))

        return Wait(lambda: check(mark(patience)), awaitable)

    def _check(self, is_in_time: bool) -> None:
        self._raise_failure()
        if not is_in_time and self._deadline is not None:
            raise self._deadline.error()

    def _raise_failure(self) -> None:
        if self._writer.error is not None:
            raise self._writer.error

    def close(self, error: BaseException | None, *, keeps_held: bool) -> Waits[None]:
        """Store what is left. A failure to is raised unless the run has an `error` of its own."""
        self._is_closed = True
        try:
            if keeps_held:
                self._put_held()
            self._writer.finish(has_failed=not isinstance(error, GeneratorExit | None))
            is_in_time = self._is_inline or self._has_finished or (yield self._last_wait(error))
        finally:
            self._writer.close()
        if not is_in_time:
            self._writer.abandon()
        if error is None or isinstance(error, GeneratorExit | GraphInterrupt):
            self._check(is_in_time)
        elif not is_in_time:
            error.add_note("GraphARC: the checkpointer did not store the last steps in time")

    def _last_wait(self, error: BaseException | None) -> Wait:
        mark, deadline, patience = self._writer.mark(), self._deadline, None
        if deadline is not None:
            # A node may have held the run beyond its deadline.
            grace = GRACE_SECONDS - min(0.0, deadline.seconds_left())

            def patience() -> float:
                return deadline.seconds_left() + grace

        async def awaitable() -> Any:
            if not isinstance(error, asyncio.CancelledError):
                try:
                    return await mark(patience)
                except asyncio.CancelledError:
                    await mark(None, is_cancelled=True)
                    raise
            return await mark(None, is_cancelled=True)

        return Wait(lambda: mark(patience), awaitable)
