"""A node whose body runs on an executor. It waits on a thread or on the loop, as its run does."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime

from grapharc._execution.node import Node, Outcome
from grapharc._execution.observed import ObservedRun
from grapharc._execution.policies import is_ordinary
from grapharc._execution.run import Run
from grapharc._graph.nodes import GraphNode
from grapharc._langgraph.config import inherited_context
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.deadline import Deadline
from grapharc._remote.budget import BudgetSnapshot
from grapharc._remote.call import RemoteCall
from grapharc._remote.request import LeftBehind, RemoteRequest, plain_part
from grapharc._remote.waiting import await_for, wait_for
from grapharc._state.fields import Stored
from grapharc._state.schema import StateSchema
from grapharc.observe._observer import enclosing_observer


class RemoteNode(Node):
    """One attempt. The waits between attempts, and the error handler, stay with the run."""

    def __init__(self, node: GraphNode, schema: StateSchema, executor: Executor) -> None:
        super().__init__(node, schema)
        self._executor = executor
        # A context need not be picklable, so it travels only to a body that asks for it, or has no way to.
        self._takes_runtime = "runtime" in node.body.extras or node.body.is_runnable
        self._has_policies = node.has_policies

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._remote_call(run) as remote_call:
            wait_for(remote_call.permit, run, Deadline(run.meter, self.who))
            span, request = self._begin_request(run, given, self._fn or self._afn)
            try:
                returned = self._timed(remote_call.call)(request, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(run, span, error)) is None:
                    raise
            return self._finish(run, span, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._remote_call(run) as remote_call:
            await await_for(remote_call.permit, run, Deadline(run.meter, self.who))
            span, request = self._begin_request(run, given, self._afn or self._fn)
            try:
                returned = await self._timed(remote_call.acall)(request, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(run, span, error)) is None:
                    raise
            return self._finish(run, span, returned, stored)

    @contextmanager
    def _remote_call(self, run: Run) -> Iterator[RemoteCall]:
        remote_call = RemoteCall(run, self._executor, self.who)
        try:
            yield remote_call
        except Exception as error:
            if not (isinstance(error, GraphBubbleUp) or (self._has_policies and is_ordinary(error))):
                # The engine would hear of it only after the next task had taken the permit.
                run.cancel_scope.fail(error)
            raise
        finally:
            remote_call.close()

    def _begin_request(self, run: Run, given: Any, body: Callable[..., Any]) -> tuple[Any, RemoteRequest]:
        if run.is_stopping():
            raise TaskSkipped
        ctx, config = run.ctx, plain_part(get_config())
        span, own = self._begin(run, given, unshared=False)
        observer = enclosing_observer.get() if isinstance(run, ObservedRun) else None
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
            context=self._context(),
            execution_info=get_runtime().execution_info,
            observer=observer and observer.for_worker(),
        )

    def _context(self) -> Any:
        if (context := inherited_context(None)) is None or self._takes_runtime:
            return context
        return LeftBehind(
            f"{self.who} runs on an executor, so it needs a `runtime` parameter to get the context"
        )
