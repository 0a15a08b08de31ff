"""A node whose body runs on an executor. It waits on a thread or on the loop, as its run does."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from grapharc._execution.node import Node, Outcome
from grapharc._execution.policies import ResilientNode, is_ordinary
from grapharc._execution.run import Run
from grapharc._graph.bodies import Body
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.deadline import Deadline
from grapharc._remote.budget import BudgetSnapshot
from grapharc._remote.call import RemoteCall
from grapharc._remote.request import RemoteRequest, plain_part
from grapharc._remote.waiting import await_for, wait_for
from grapharc._state.fields import Stored


class _Attempt(Node):
    _executor: Executor
    _may_survive: Callable[[Exception], bool]

    def _take(self, body: Body) -> None:
        super()._take(body)
        # A worker gives an async body a loop of its own, so either kind of entry point can wait for it.
        self.is_async, self.can_await = False, True

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._remote_call(run) as remote_call:
            wait_for(remote_call.permit, run, Deadline(run.meter, self.who))
            span, request = self._begin_request(run, given, self._fn or self._afn)
            try:
                returned = self._timed(remote_call.call)(request, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(span, error)) is None:
                    raise
            return self._finish(run, span, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._remote_call(run) as remote_call:
            await await_for(remote_call.permit, run, Deadline(run.meter, self.who))
            span, request = self._begin_request(run, given, self._afn or self._fn)
            try:
                returned = await self._timed(remote_call.acall)(request, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(span, error)) is None:
                    raise
            return self._finish(run, span, returned, stored)

    @contextmanager
    def _remote_call(self, run: Run) -> Iterator[RemoteCall]:
        remote_call = RemoteCall(run, self._executor, self.who)
        try:
            yield remote_call
        except Exception as error:
            if not (isinstance(error, GraphBubbleUp) or self._may_survive(error)):
                # The engine would hear of it only after the next task had taken the permit.
                run.stop.fail(error)
            raise
        finally:
            remote_call.close()

    def _begin_request(self, run: Run, given: Any, body: Callable[..., Any]) -> tuple[Any, RemoteRequest]:
        if run.is_stopping():
            raise TaskSkipped
        ctx, config = run.ctx, plain_part(get_config())
        span, own = self._begin(run, given, unshared=False)
        return span, RemoteRequest(
            node=self.name,
            body=body,
            takes_context=self._takes_context,
            given=own,
            timeout=self._timeout,
            snapshot=BudgetSnapshot.of(run.meter),
            identity={name: getattr(ctx, name) for name in ("run_id", "graph", "thread_id", "attempt")},
            engine=ctx.engine,
            config=config,
        )


class RemoteNode(ResilientNode, _Attempt):
    """Each attempt is remote. The waits between them, and the handler, stay with the run."""

    def __init__(self, *args: Any, executor: Executor, **options: Any) -> None:
        super().__init__(*args, **options)
        if not isinstance(executor, Executor):
            raise TypeError(
                f"the executor of {self.who} must be a concurrent.futures.Executor, such as a Dask "
                f"client's get_executor(); got {type(executor).__name__}"
            )
        self._executor = executor
        has_policy = bool(self._policies or self._handler)
        self._may_survive = is_ordinary if has_policy else lambda error: False
