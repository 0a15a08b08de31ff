"""The worker's side: one call of a body, under a meter and a deadline of its own."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo, Runtime

from grapharc._callables import is_async
from grapharc._errors import RemoteNodeError, stop_iteration_in
from grapharc._execution.context import RunContext
from grapharc._langgraph.config import CONTEXT_KEY
from grapharc._langgraph.keys import READ_STATE
from grapharc._langgraph.tasks import PlainCounters, task_keys
from grapharc._limits.deadline import Deadline, TaskDeadline, TaskDeadlines, ThreadDeadline
from grapharc._limits.metering import charging
from grapharc._limits.timeout import TimeLimits, Timeout
from grapharc._remote.budget import BudgetSnapshot, RemoteMeter, Usage
from grapharc.observe._observer import WorkerObserver

_SCALARS = (str, int, float, type(None))


class LeftBehind:
    """Stands in for what stayed with the run, so that using it says why it is missing."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        # Pickle, copy and pydantic look for hooks of their own.
        raise AttributeError(name) if name.startswith("_") else RemoteNodeError(self._reason)

    def __getitem__(self, key: object) -> NoReturn:
        raise RemoteNodeError(self._reason)


class RemoteResult(NamedTuple):
    usage: Usage
    returned: Any = None
    error: BaseException | None = None
    # What the body gave to `get_stream_writer()`.
    chunks: tuple[Any, ...] = ()
    # What the request's observer has seen.
    observed: Any = None


@dataclass
class RemoteRequest:
    node: str
    body: Callable[..., Any]
    takes_context: bool
    given: Any
    timeout: TimeLimits | None
    snapshot: BudgetSnapshot
    # The keywords of the `RunContext`, but for its meter.
    identity: dict[str, Any]
    engine: str | None
    config: RunnableConfig
    context: Any
    execution_info: ExecutionInfo | None
    observer: WorkerObserver | None = None

    def perform(self) -> RemoteResult:
        # A forked worker has the context of the task that happened to start it.
        return Context().run(self._observed)

    def _observed(self) -> RemoteResult:
        if self.observer is None:
            return self._metered()
        stop = self.observer.start()
        return self._metered()._replace(observed=stop())

    def _metered(self) -> RemoteResult:
        meter = RemoteMeter(self.snapshot)
        ctx = RunContext(meter=meter, **self.identity)
        ctx.engine = self.engine
        chunks: list[Any] = []
        var_child_runnable_config.set(self._task_config(ctx, chunks.append))
        returned, error = None, None
        with charging(meter) as handler:
            try:
                returned = self._call(ctx, meter)
            except BaseException as raised:
                error = self._as_failure(raised)
        return RemoteResult(meter.usage(handler), returned, error, tuple(chunks))

    def _call(self, ctx: RunContext, meter: RemoteMeter) -> Any:
        arguments = (self.given, ctx) if self.takes_context else (self.given,)
        timed = self.timeout is not None or meter.remaining_seconds() is not None
        deadline = (
            Deadline(meter, f"node {self.node!r}")
            if self.timeout is None
            else Timeout(meter, self.node, self.timeout, meter.waited_seconds)
        )
        if not is_async(self.body):
            return ThreadDeadline(deadline).around(self.body, *arguments) if timed else self.body(*arguments)

        async def awaited() -> Any:
            guard: AbstractContextManager[None]
            guard = TaskDeadline(TaskDeadlines(deadline), deadline) if timed else nullcontext()
            with guard:
                return await self.body(*arguments)

        return asyncio.run(awaited())

    def _task_config(self, ctx: RunContext, write_chunk: Callable[[Any], None]) -> RunnableConfig:
        def refusing(what: str) -> Callable[..., NoReturn]:
            def refuse(*_: object, **__: object) -> NoReturn:
                raise self._refusal(what)

            return refuse

        keys = task_keys(
            task_id=self.node,
            step=self.config["metadata"].get("langgraph_step", 0),
            last_step=0,
            counters=PlainCounters(),
            runtime=Runtime(
                context=self.context, stream_writer=write_chunk, execution_info=self.execution_info
            ),
            read=refusing("read the state through its config"),
            send=refusing("write through its config"),
            call=refusing("start a @task"),
        )
        # `ToolNode` fetches the state for a list of calls even if no tool wants it.
        state = LeftBehind(str(self._refusal("give the state to a tool")))
        configurable = {**self.config["configurable"], CONTEXT_KEY: ctx, **keys, READ_STATE: lambda: state}
        return {**self.config, "configurable": configurable}

    def _as_failure(self, raised: BaseException) -> BaseException:
        if isinstance(raised, GraphInterrupt):
            return self._refusal("call interrupt()").with_traceback(raised.__traceback__)
        return stop_iteration_in(self.node, raised) if isinstance(raised, StopIteration) else raised

    def _refusal(self, what: str) -> RemoteNodeError:
        return RemoteNodeError(
            f"node {self.node!r} runs on an executor, where it cannot {what}; do that in a node without one"
        )


def plain_part(config: RunnableConfig) -> RunnableConfig:
    """What a remote body gets of its task's config: the tags, and the entries that are scalars."""

    def scalars(entries: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value for key, value in entries.items() if isinstance(value, _SCALARS) and key[:2] != "__"
        }

    return {
        "tags": list(config.get("tags", ())),
        "metadata": scalars(config.get("metadata", {})),
        "configurable": scalars(config.get("configurable", {})),
    }
