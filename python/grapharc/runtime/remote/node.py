"""A node whose body runs on an executor. It waits on a thread or on the loop, as its run does."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from grapharc.runtime.bodies import Body
from grapharc.runtime.contract.fields import Stored
from grapharc.runtime.contract.node import Node, Outcome
from grapharc.runtime.contract.policies import ResilientNode, is_ordinary
from grapharc.runtime.contract.run import Run
from grapharc.runtime.contract.stops import Withdrawn
from grapharc.runtime.deadline import Deadline
from grapharc.runtime.remote.allowance import Allowance
from grapharc.runtime.remote.errand import Errand
from grapharc.runtime.remote.visit import Visit, plain_part
from grapharc.runtime.remote.waiting import await_for, wait_for


class _Attempt(Node):
    _executor: Executor
    _may_survive: Callable[[Exception], bool]

    def _take(self, body: Body) -> None:
        super()._take(body)
        # A worker gives an async body a loop of its own, so either kind of entry point can wait for it.
        self.is_async, self.can_await = False, True

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._errand(run) as errand:
            wait_for(errand.ticket, run, Deadline(run.meter, self.who))
            execution, visit = self._begin_visit(run, given, self._fn or self._afn)
            try:
                returned = self._timed(errand.call)(visit, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(execution, error)) is None:
                    raise
            return self._finish(run, execution, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with self._errand(run) as errand:
            await await_for(errand.ticket, run, Deadline(run.meter, self.who))
            execution, visit = self._begin_visit(run, given, self._afn or self._fn)
            try:
                returned = await self._timed(errand.acall)(visit, self._deadline(run))
            except BaseException as error:
                if (returned := self._on_raised(execution, error)) is None:
                    raise
            return self._finish(run, execution, returned, stored)

    @contextmanager
    def _errand(self, run: Run) -> Iterator[Errand]:
        errand = Errand(run, self._executor, self.who)
        try:
            yield errand
        except Exception as error:
            if not (isinstance(error, GraphBubbleUp) or self._may_survive(error)):
                # The engine would hear of it only after the next task had taken the seat.
                run.stop.fail(error)
            raise
        finally:
            errand.close()

    def _begin_visit(self, run: Run, given: Any, body: Callable[..., Any]) -> tuple[Any, Visit]:
        if run.is_stopping():
            raise Withdrawn
        ctx, config = run.ctx, plain_part(get_config())
        execution, own = self._begin(run, given, unshared=False)
        return execution, Visit(
            node=self.name,
            body=body,
            takes_context=self._takes_context,
            given=own,
            timeout=self._timeout,
            allowance=Allowance.of(run.meter),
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
