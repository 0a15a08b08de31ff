"""A node whose body runs on an executor. It waits on a thread or on the loop, as its run does."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from grapharc.runtime.bodies import Body
from grapharc.runtime.contract.fields import Stored
from grapharc.runtime.contract.node import Node, Outcome
from grapharc.runtime.contract.policies import ResilientNode
from grapharc.runtime.contract.run import Run
from grapharc.runtime.contract.stops import Withdrawn
from grapharc.runtime.remote import pools
from grapharc.runtime.remote.allowance import Allowance
from grapharc.runtime.remote.errand import Errand
from grapharc.runtime.remote.visit import Visit, plain_part


class _Attempt(Node):
    _executor: Executor

    def _take(self, body: Body) -> None:
        super()._take(body)
        # A worker gives an async body a loop of its own, so either kind of entry point can wait for it.
        self.is_async, self.can_await = False, True

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        execution, own = self._begin(run, given, unshared)
        try:
            returned = self._timed(self._send(run, own).wait)()
        except BaseException as error:
            if (returned := self._on_raised(execution, error)) is None:
                raise
        return self._finish(run, execution, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        execution, own = self._begin(run, given, unshared)
        try:
            returned = await self._timed(self._send(run, own).await_)()
        except BaseException as error:
            if (returned := self._on_raised(execution, error)) is None:
                raise
        return self._finish(run, execution, returned, stored)

    def _send(self, run: Run, own: Any) -> Errand:
        ctx = run.ctx
        visit = Visit(
            node=self.name,
            body=self._fn or self._afn,
            takes_context=self._takes_context,
            given=own,
            timeout=self._timeout,
            allowance=Allowance.of(run.meter),
            identity={name: getattr(ctx, name) for name in ("run_id", "graph", "thread_id", "attempt")},
            engine=ctx.engine,
            config=plain_part(get_config()),
        )
        return Errand(run, self._executor, visit, self._deadline(run))


class RemoteNode(ResilientNode, _Attempt):
    """A run hands a pool no more calls than it has workers, and the others wait here for a seat.

    A process pool cannot cancel the calls at the head of its queue. And a call that waited there would
    use up its timeout, know an old budget, and fail along with any worker that dies.
    """

    def __init__(self, *args: Any, executor: Executor, **options: Any) -> None:
        super().__init__(*args, **options)
        if not isinstance(executor, Executor):
            raise TypeError(
                f"the executor of {self.who} must be a concurrent.futures.Executor, such as a Dask "
                f"client's get_executor(); got {type(executor).__name__}"
            )
        self._executor = executor

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._seats(run, _FairSemaphore), _seated(run):
            return super().call(run, given, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        async with self._seats(run, asyncio.Semaphore):
            with _seated(run):
                return await super().acall(run, given, stored)

    def _seats(self, run: Run, semaphore: Callable[[int], Any]) -> Any:
        if (workers := pools.capacity(self._executor)) is None:
            return nullcontext()
        key = id(self._executor)
        return run.seats.get(key) or run.seats.setdefault(key, semaphore(workers))


class _FairSemaphore(threading.Semaphore):
    """A thread that has just left would otherwise take the seat back for its next task, every time."""

    def __init__(self, value: int) -> None:
        super().__init__(value)
        self._line = threading.Lock()

    def __enter__(self, blocking: bool = True, timeout: float | None = None) -> bool:
        with self._line:
            return self.acquire(blocking, timeout)


@contextmanager
def _seated(run: Run) -> Iterator[None]:
    if run.is_stopping():
        raise Withdrawn
    try:
        yield
    except GraphBubbleUp:
        raise
    except Exception as error:
        # The engine would hear of it only after the next task had taken the seat.
        run.stop.fail(error)
        raise
