"""The run's side of one remote call: submit it, wait for it, and settle what it spent."""

import asyncio
from concurrent.futures import CancelledError, Executor, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from contextvars import copy_context
from threading import Event
from typing import Any

from langgraph.config import get_stream_writer

from grapharc.runtime.contract.run import Run
from grapharc.runtime.contract.stops import NAP_SECONDS, Withdrawn
from grapharc.runtime.deadline import GRACE_SECONDS, Deadline
from grapharc.runtime.remote import pools
from grapharc.runtime.remote.parcel import Parcel, SealedReport
from grapharc.runtime.remote.visit import Report, Visit


class Errand:
    """The body minds its own deadline and reports. `deadline` is for one that cannot, or never starts."""

    def __init__(self, run: Run, executor: Executor, visit: Visit, deadline: Deadline) -> None:
        self._run = run
        self._who = f"node {visit.node!r}"
        self._deadline = deadline
        self._parcel = Parcel(visit, pools.pickler_for(executor))
        try:
            self._future = pools.submit(executor, self._parcel)
        except Exception as error:
            error.add_note(f"The executor of {self._who} refused it")
            raise

    def wait(self) -> Any:
        future, done = self._future, Event()
        try:
            future.add_done_callback(lambda _: done.set())
            while self._is_awaited():
                if self._run.is_stopping() and (future.cancel() or self._run.closed):
                    raise Withdrawn
                done.wait(min(self._patience(), NAP_SECONDS))
        except BaseException:
            self._abandon()
            raise
        return self._result()

    async def await_(self) -> Any:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The call may outlive the loop.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(done.set)

        try:
            self._future.add_done_callback(wake)
            while self._is_awaited():
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._patience()):
                        await done.wait()
        except BaseException:
            self._abandon()
            raise
        return self._result()

    def _patience(self) -> float:
        return self._deadline.seconds_left() + GRACE_SECONDS

    def _is_awaited(self) -> bool:
        # Read first, since a parcel is refused before its future is done.
        is_done = self._future.done()
        if self._parcel.refusal is not None:
            raise self._parcel.refusal
        if not is_done and self._patience() <= 0:
            raise self._deadline.error()
        return not is_done

    def _abandon(self) -> None:
        """A body that has started goes on. Its writes go nowhere, but what it spends still counts."""
        if not self._future.cancel():
            context = copy_context()
            self._future.add_done_callback(lambda future: context.run(self._charge_late, future))

    def _charge_late(self, future: Future[Any]) -> None:
        if not future.cancelled() and future.exception() is None and self._parcel.refusal is None:
            future.result().spend.charge(self._run.meter)

    def _result(self) -> Any:
        report: Report | SealedReport
        try:
            report = self._future.result()
        except BrokenProcessPool as cause:
            raise pools.WorkerDied(f"a worker process died while {self._who} was in its pool") from cause
        except CancelledError:
            raise CancelledError(f"{self._who} was cancelled by its executor") from None
        report.spend.charge(self._run.meter)
        if isinstance(report, SealedReport):
            report = report.open()
        for chunk in report.chunks:
            get_stream_writer()(chunk)
        if report.error is not None:
            raise report.error
        return report.returned
