"""Holds a thread to a budget over all its runs: what it has spent is read first, and stored as it grows."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, suppress
from contextvars import Context
from functools import partial
from threading import RLock
from time import monotonic
from typing import Any
from uuid import uuid4

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._engines.base import Engine
from grapharc._errors import quote
from grapharc._execution.inputs import Input, ReadThread
from grapharc._execution.run import Run
from grapharc._limits.bounded import CLEAN_UP_SECONDS, despite_cancellation
from grapharc._limits.budget import Budget, BudgetMeter, Spend, UsageScope
from grapharc._limits.nested_meter import NestedMeter
from grapharc._pool import pool
from grapharc._savers import spend
from grapharc._savers.outages import explaining_outage
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.reading import within_budget
from grapharc._savers.stock import never_waits
from grapharc._waits import Signal, Waits, adrive, call_on, drive, either

# After so many runs their figures are added up, so that reading a thread's spend stays quick.
_RUNS_PER_TOTAL = 32


def checked_thread_budget(budget: Budget | None, checkpointer: object) -> Budget | None:
    if budget is None:
        return None
    if not isinstance(budget, Budget):
        kind = type(budget).__name__
        raise TypeError(f"thread_budget must be a Budget, as in Budget(max_tokens=1000); got {kind}")
    if budget.max_concurrency is not None:
        raise ValueError("max_concurrency is a limit of one run; give it in budget, and not in thread_budget")
    if isinstance(checkpointer, bool | None):
        raise ValueError("thread_budget needs a checkpointer, in which a thread's spend is stored")
    return budget


class ThreadMeter(BudgetMeter):
    """Goes on from what the thread has spent. The meter of one run is nested in it."""

    on_spend: Callable[[], object] | None = None

    def __init__(self, budget: Budget, thread_id: str) -> None:
        super().__init__(budget)
        self.thread_id = thread_id
        self._label = f" under the thread_budget of {quote(thread_id)}"

    def go_on_from(self, stored: spend.ThreadSpend) -> None:
        """The time spent waiting for the thread is the run's alone."""
        self.charge_spend(Spend(stored.tokens, stored.cost_usd, stored.estimated_tokens))
        self.charge_iteration(stored.iterations)
        self._started = monotonic() - stored.seconds

    def report_spend(self, scope: UsageScope | None) -> None:
        super().report_spend(scope)
        if self.on_spend is not None:
            self.on_spend()

    def tokens_exceeded(self) -> str | None:
        return self._labelled(super().tokens_exceeded())

    def exceeded(self) -> str | None:
        return self._labelled(super().exceeded())

    def clock_reading(self) -> str:
        return super().clock_reading() + self._label

    def _labelled(self, reason: str | None) -> str | None:
        if reason is None or reason == self._unpriced or reason.endswith(self._label):
            return reason
        return reason + self._label


class SpendLedger:
    """One run's part of a thread's stored spend.

    It writes without the run's lease, since a run that has lost its thread has still spent the money.
    """

    _saver: Any
    _saved: CheckpointTuple | None = None
    _checkpoint_id: str | None = None
    # That of an async run.
    _loop: asyncio.AbstractEventLoop | None = None
    _task: asyncio.Task[None] | None = None
    # Why the latest write failed, if it did.
    _error: Exception | None = None
    _spent = Spend()
    _stored_seconds = 0.0
    # The time of the run, once it has ended.
    _seconds: float | None = None
    _has_caught_up = False

    def __init__(self, budget: Budget, thread_id: str, run_budget: Budget) -> None:
        self._thread = ThreadMeter(budget, thread_id)
        self.meter = NestedMeter(run_budget, self._thread)
        self._id = str(uuid4())
        self._lock = RLock()
        # Set once the figures are stored, by the one writer at work. It writes again if they have changed.
        self._written: Signal | None = None
        self._has_changed = False

    def load(self, saver: Any) -> Waits[None]:
        self._saver, thread_id = saver, self._thread.thread_id
        wait = either(saver.get_tuple, ThreadedSaver(saver).aget_tuple, spend.address(thread_id))
        with explaining_outage(thread_id):
            self._saved = yield within_budget(wait, saver, self.meter)
        stored = spend.ThreadSpend() if self._saved is None else spend.total_of(self._saved)
        self._stored_seconds = stored.seconds
        self._thread.go_on_from(stored)

    def begin(self, loop: asyncio.AbstractEventLoop | None) -> Waits[None]:
        """Nothing is stored until a run's input has been accepted."""
        if (saved := self._saved) is not None:
            self._checkpoint_id = saved.checkpoint["id"]
            if len(saved.pending_writes or ()) >= _RUNS_PER_TOTAL:
                with explaining_outage(self._thread.thread_id):
                    self._checkpoint_id = yield from self._store_total(self.meter)
        self._loop, self._thread.on_spend = loop, self._on_spend

    def _store_total(self, meter: BudgetMeter | None) -> Waits[str]:
        saver, (checkpoint, metadata) = self._saver, spend.successor(self._saved)
        arguments: tuple[Any, ...] = (spend.address(self._thread.thread_id), checkpoint, metadata, {})
        wait = either(saver.put, ThreadedSaver(saver).aput, *arguments)
        yield wait if meter is None else within_budget(wait, saver, meter)
        return checkpoint["id"]

    def _on_spend(self) -> None:
        """After each model call, so that a process which is killed leaves its spend behind."""
        if (spent := self.meter.spend()) == self._spent:
            return
        self._spent, written = spent, self._submit()
        # An event loop must not wait, least of all for a saver that runs on it.
        if asyncio._get_running_loop() is None:
            written.wait(min(self._patience(), CLEAN_UP_SECONDS)).blocking()

    def _patience(self) -> float:
        left = self.meter.remaining_seconds()
        return math.inf if left is None else max(left, CLEAN_UP_SECONDS)

    def _submit(self) -> Signal:
        with self._lock:
            self._has_changed = True
            if self._written is not None:
                return self._written
            written = self._written = Signal()
        if never_waits(self._saver):
            drive(self._write(written))
        elif self._loop is not None and self._loop.is_running():
            call_on(self._loop, partial(self._start_task, written))
        else:
            pool.submit(partial(drive, self._write(written)))
        return written

    def _start_task(self, written: Signal) -> None:
        self._task = asyncio.get_running_loop().create_task(adrive(self._write(written)), context=Context())

    def _write(self, written: Signal) -> Waits[None]:
        """Each write has all of the run's figures, so a later one makes up for one that failed."""
        saver, thread_id = self._saver, self._thread.thread_id
        try:
            while self._takes_change():
                has_ended = self._seconds is not None
                writes = spend.as_writes(self._share(), has_ended=has_ended)
                try:
                    if has_ended and not self._has_caught_up:
                        yield from self._catch_up()
                    if self._checkpoint_id is None:
                        self._checkpoint_id = yield from self._store_total(None)
                    config = spend.address(thread_id, self._checkpoint_id)
                    yield either(saver.put_writes, ThreadedSaver(saver).aput_writes, config, writes, self._id)
                    self._error = None
                except Exception as error:
                    self._error = error
        finally:
            if self._written is written:
                self._written = None
            written.set()

    def _catch_up(self) -> Waits[None]:
        """A run in another process may have added up the figures meanwhile, in a new checkpoint."""
        saver, self._has_caught_up = self._saver, True
        address = spend.address(self._thread.thread_id)
        if latest := (yield either(saver.get_tuple, ThreadedSaver(saver).aget_tuple, address)):
            self._checkpoint_id = latest.checkpoint["id"]

    def _takes_change(self) -> bool:
        with self._lock:
            has_changed, self._has_changed = self._has_changed, False
            if not has_changed:
                self._written = None
            return has_changed

    def _share(self) -> spend.ThreadSpend:
        meter = self.meter
        seconds = self._elapsed() if self._seconds is None else self._seconds
        return spend.ThreadSpend(
            meter.tokens, meter.cost_usd, meter.estimated_tokens, meter.iterations, seconds
        )

    def _elapsed(self) -> float:
        return max(0.0, self._thread.elapsed_seconds - self._stored_seconds)

    def end(self, failure: BaseException | None) -> Waits[None]:
        """A failure to store the spend is raised, unless the run has one of its own."""
        self._seconds = self._elapsed()
        if self._saved is None and not (self.meter.iterations or any(self.meter.spend())):
            # The engine may have refused the call, and a stored spend would make a thread of it.
            return
        is_stopping = failure is not None and not isinstance(failure, Exception | GeneratorExit)
        is_in_time = yield self._submit().wait(CLEAN_UP_SECONDS if is_stopping else self._patience())
        if (error := self._error if is_in_time else None) is not None:
            note = (
                f"GraphARC: this run's spend could not be stored with thread {quote(self._thread.thread_id)}"
            )
            if failure is not None and not isinstance(failure, GeneratorExit):
                failure.add_note(f"{note} ({error!r})")
                return
            error.add_note(note)
            raise error

    async def aend(self, failure: BaseException | None) -> None:
        try:
            await adrive(self.end(failure))
        except asyncio.CancelledError:
            if self._task is not None:
                with suppress(asyncio.CancelledError):
                    await despite_cancellation(self._task)
            raise


class SpendingEngine:
    """Stores the spend of a run on either engine, however that ends, before its thread is let go."""

    def __init__(self, engine: Engine, ledger: SpendLedger) -> None:
        self.name, self.reason = engine.name, engine.reason
        self._engine = engine
        self._ledger = ledger

    def stored_checkpoint(self) -> Waits[CheckpointTuple | None]:
        return self._engine.stored_checkpoint()

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        return self._engine.stored_values(read)

    def __enter__(self) -> None:
        drive(self._ledger.begin(None))

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        drive(self._ledger.end(failure))

    async def __aenter__(self) -> None:
        await adrive(self._ledger.begin(asyncio.get_running_loop()))

    async def __aexit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        await self._ledger.aend(failure)

    def invoke(self, run: Run, given: Input) -> Any:
        with self:
            return self._engine.invoke(run, given)

    async def ainvoke(self, run: Run, given: Input) -> Any:
        async with self:
            return await self._engine.ainvoke(run, given)

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        with self:
            yield from self._engine.stream(run, given)

    def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(self._engine.astream(run, given))

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(self._engine.astream_events(run, given))

    async def _relay(self, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        async with self, aclosing(chunks):
            async for chunk in chunks:
                yield chunk
