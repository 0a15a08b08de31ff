"""The run's side of one remote call: take a seat, submit, wait, and settle what it spent."""

from concurrent.futures import CancelledError, Executor, Future
from concurrent.futures.process import BrokenProcessPool
from contextvars import copy_context
from typing import Any

from langgraph.config import get_stream_writer

from grapharc.runtime.contract.run import Run
from grapharc.runtime.deadline import Deadline
from grapharc.runtime.remote import pools
from grapharc.runtime.remote.parcel import Parcel, SealedReport
from grapharc.runtime.remote.seats import Seats
from grapharc.runtime.remote.visit import Report, Visit
from grapharc.runtime.remote.waiting import await_for, wait_for


class Errand:
    """The body minds its own deadline and reports. That of `call` is for one that cannot, or never starts."""

    def __init__(self, run: Run, executor: Executor, who: str) -> None:
        self._run = run
        self._executor = executor
        self._who = who
        self._future: Future[Any] | None = None
        self._is_settled = False
        seats, key = run.seats, id(executor)
        self._seats: Seats = seats.get(key) or seats.setdefault(key, Seats(pools.capacity(executor)))
        self.ticket = self._seats.ask()

    def call(self, visit: Visit, deadline: Deadline) -> Any:
        wait_for(future := self._submit(visit), self._run, deadline)
        return self._result(future)

    async def acall(self, visit: Visit, deadline: Deadline) -> Any:
        await await_for(future := self._submit(visit), self._run, deadline)
        return self._result(future)

    def close(self) -> None:
        """A body that has started goes on in its seat. Its writes go nowhere, but its spend counts."""
        if self._future is None or self._is_settled or self._future.cancel():
            self._seats.leave(self.ticket)
        else:
            context = copy_context()
            self._future.add_done_callback(lambda future: context.run(self._settle_late, future))

    def _submit(self, visit: Visit) -> Future[Any]:
        self._parcel = Parcel(visit, pools.wire_for(self._executor))
        try:
            self._future = future = pools.submit(self._executor, self._parcel)
        except Exception as error:
            error.add_note(f"The executor of {self._who} refused it")
            raise
        self._parcel.check()
        return future

    def _settle_late(self, future: Future[Any]) -> None:
        try:
            if not future.cancelled() and future.exception() is None and (report := future.result()):
                report.spend.charge(self._run.meter)
        finally:
            self._seats.leave(self.ticket)

    def _result(self, future: Future[Any]) -> Any:
        self._is_settled = True
        self._parcel.check()
        report: Report | SealedReport
        try:
            report = future.result()
        except BrokenProcessPool as cause:
            raise pools.WorkerDied(f"a worker process died while {self._who} was in its pool") from cause
        except CancelledError:
            raise CancelledError(f"{self._who} was cancelled by its executor") from None
        report.spend.charge(self._run.meter)
        if isinstance(report, SealedReport):
            report = report.open(self._parcel.wire)
        for chunk in report.chunks:
            get_stream_writer()(chunk)
        if report.error is not None:
            raise report.error
        return report.returned
