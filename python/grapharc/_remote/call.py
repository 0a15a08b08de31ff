"""The run's side of one remote call: get a permit, submit, wait, and settle what it spent."""

from concurrent.futures import CancelledError, Executor, Future
from concurrent.futures.process import BrokenProcessPool
from contextvars import copy_context
from typing import Any

from langgraph.config import get_stream_writer

from grapharc._execution.run import Run
from grapharc._limits.deadline import Deadline
from grapharc._remote import pools
from grapharc._remote.pickled_call import PickledCall, PickledResult
from grapharc._remote.request import RemoteRequest, RemoteResult
from grapharc._remote.semaphore import FifoSemaphore
from grapharc._remote.waiting import await_for, wait_for
from grapharc.observe._observer import NodeObserver, enclosing_observer


class RemoteCall:
    """The body minds its own deadline and reports. That of `call` is for one that cannot, or never starts."""

    def __init__(self, run: Run, executor: Executor, who: str) -> None:
        self._run = run
        self._executor = executor
        self._who = who
        self._future: Future[Any] | None = None
        self._is_settled = False
        self._observer: NodeObserver | None = None
        semaphores, key = run.semaphores, id(executor)
        self._semaphore: FifoSemaphore = semaphores.get(key) or semaphores.setdefault(
            key, FifoSemaphore(pools.capacity(executor))
        )
        self.permit = self._semaphore.acquire()

    def call(self, request: RemoteRequest, deadline: Deadline) -> Any:
        wait_for(future := self._submit(request), self._run, deadline)
        return self._result(future)

    async def acall(self, request: RemoteRequest, deadline: Deadline) -> Any:
        await await_for(future := self._submit(request), self._run, deadline)
        return self._result(future)

    def close(self) -> None:
        """A body that has started keeps its permit. Its writes go nowhere, but its spend counts."""
        if self._future is None or self._is_settled or self._future.cancel():
            self._semaphore.release(self.permit)
        else:
            context = copy_context()
            self._future.add_done_callback(lambda future: context.run(self._settle_late, future))

    def _submit(self, request: RemoteRequest) -> Future[Any]:
        self._observer = None if request.observer is None else enclosing_observer.get()
        self._pickled = PickledCall(request, pools.serializer_for(self._executor))
        try:
            self._future = future = pools.submit(self._executor, self._pickled)
        except Exception as error:
            error.add_note(f"The executor of {self._who} refused it")
            raise
        self._pickled.check()
        return future

    def _settle(self, result: RemoteResult | PickledResult) -> None:
        if self._observer is not None and result.observed:
            self._observer.adopt(result.observed)
        result.usage.charge(self._run.meter)

    def _settle_late(self, future: Future[Any]) -> None:
        try:
            if not future.cancelled() and future.exception() is None and (result := future.result()):
                self._settle(result)
        finally:
            self._semaphore.release(self.permit)

    def _result(self, future: Future[Any]) -> Any:
        self._is_settled = True
        self._pickled.check()
        result: RemoteResult | PickledResult
        try:
            result = future.result()
        except BrokenProcessPool as cause:
            raise pools.WorkerDied(f"a worker process died while {self._who} was in its pool") from cause
        except CancelledError:
            raise CancelledError(f"{self._who} was cancelled by its executor") from None
        self._settle(result)
        if isinstance(result, PickledResult):
            result = result.open(self._pickled.serializer)
        for chunk in result.chunks:
            get_stream_writer()(chunk)
        if result.error is not None:
            raise result.error
        return result.returned
