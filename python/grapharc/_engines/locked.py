"""Keeps a thread for as long as a run on either engine needs it, and stops the run if it is taken."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._engines.base import Engine
from grapharc._execution.inputs import Input, ReadThread
from grapharc._execution.run import Run
from grapharc._limits.bounded import to_the_end
from grapharc._locks.holder import Holder
from grapharc._pool import pool
from grapharc._waits import Waits, adrive, call_on, drive

_END = object()


class LockedEngine:
    # Whether this has cancelled the caller's task, and the task that closes a stream which was taken.
    _has_cancelled = False
    _closing: asyncio.Task[None] | None = None

    def __init__(self, engine: Engine, holder: Holder) -> None:
        self.name, self.reason = engine.name, engine.reason
        self._engine = engine
        self._holder = holder

    def __del__(self) -> None:
        # An interrupt may have come before the run began, or cut its end short.
        self._holder.leave()

    def stored_checkpoint(self) -> Waits[CheckpointTuple | None]:
        return self._engine.stored_checkpoint()

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        return self._engine.stored_values(read)

    def invoke(self, run: Run, given: Input) -> Any:
        holder, has_failed = self._holder, True
        try:
            holder.run_until_stopped(partial(_halt, run))
            result, has_failed = self._engine.invoke(run, given), False
            holder.has_returned = holder.error is None
        finally:
            drive(holder.release(has_failed=has_failed))
        # To LangGraph, the tasks that were turned away look like a pause.
        holder.raise_if_stopped()
        return result

    async def ainvoke(self, run: Run, given: Input) -> Any:
        holder, has_failed = self._holder, True
        try:
            holder.run_until_stopped(partial(self._interrupt, run, None))
            result, has_failed = await self._engine.ainvoke(run, given), False
            holder.has_returned = holder.error is None
        except asyncio.CancelledError:
            self._raise_own_cancellation()
            raise
        finally:
            holder.on_stop = holder.task = None
            await adrive(holder.release(has_failed=has_failed))
        holder.raise_if_stopped()
        return result

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        holder, chunks, has_failed = self._holder, self._engine.stream(run, given), True
        # Held while `chunks` runs, since whoever takes the thread closes it from elsewhere.
        reading = Lock()
        try:
            holder.run_until_stopped(partial(_stop_stream, holder, run, chunks, reading))
            while holder.error is None:
                with reading:
                    chunk = next(chunks, _END)
                if chunk is _END:
                    break
                holder.is_suspended = True
                if holder.error is None:
                    yield chunk
                holder.is_suspended = False
                holder.note_caller()
            has_failed = holder.error is not None
            holder.has_returned = not has_failed
        except GeneratorExit:
            has_failed = False
            raise
        finally:
            holder.is_suspended = False
            _close(holder, chunks, reading, has_failed)
        holder.raise_if_stopped()

    def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(run, self._engine.astream(run, given))

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(run, self._engine.astream_events(run, given))

    async def _relay(self, run: Run, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        holder, has_failed = self._holder, True
        try:
            holder.run_until_stopped(partial(self._interrupt, run, chunks))
            async for chunk in chunks:
                holder.is_suspended = True
                if holder.error is None:
                    yield chunk
                holder.is_suspended = False
                if asyncio.current_task() is not holder.task:
                    holder.note_caller()
                if holder.error is not None:
                    break
            has_failed = holder.error is not None
            holder.has_returned = not has_failed
        except GeneratorExit:
            has_failed = False
            raise
        except asyncio.CancelledError:
            self._raise_own_cancellation()
            raise
        finally:
            holder.is_suspended, holder.on_stop, holder.task = False, None, None
            await (to_the_end(self._closing) if self._closing else self._aclose(chunks, has_failed))
        holder.raise_if_stopped()

    async def _aclose(self, chunks: AsyncGenerator[Any, None], has_failed: bool) -> None:
        try:
            await chunks.aclose()
        finally:
            await adrive(self._holder.release(has_failed=has_failed))

    def _interrupt(self, run: Run, chunks: AsyncGenerator[Any, None] | None) -> None:
        """From any thread."""
        holder = self._holder

        def on_loop() -> None:
            if (task := holder.task) is None:
                return
            if chunks is not None and holder.is_suspended:
                _halt(run)
                self._closing = task.get_loop().create_task(self._aclose_quietly(chunks))
            else:
                self._has_cancelled = task.cancel()

        if holder.loop is not None:
            # Not at once: a node of this very run may be the one that finds out.
            call_on(holder.loop, partial(holder.loop.call_soon, on_loop))

    async def _aclose_quietly(self, chunks: AsyncGenerator[Any, None]) -> None:
        with suppress(Exception):
            await self._aclose(chunks, has_failed=False)

    def _raise_own_cancellation(self) -> None:
        """As `asyncio.timeout` does: one from elsewhere goes first."""
        task, error = asyncio.current_task(), self._holder.error
        if self._has_cancelled and task is not None and task.uncancel() == 0 and error is not None:
            raise error from None


def _halt(run: Run) -> None:
    if run.holder is not None and run.holder.error is not None:
        run.stop(run.holder.error)


def _stop_stream(holder: Holder, run: Run, chunks: Generator[Any, None, None], reading: Lock) -> None:
    def close_quietly() -> None:
        with suppress(Exception):
            _close(holder, chunks, reading, has_failed=False)

    _halt(run)
    # Otherwise its reader is within it, and finds out by itself.
    if holder.is_evicted:
        pool.submit(close_quietly)


def _close(holder: Holder, chunks: Generator[Any, None, None], reading: Lock, has_failed: bool) -> None:
    try:
        with reading:
            chunks.close()
    finally:
        drive(holder.release(has_failed=has_failed))
