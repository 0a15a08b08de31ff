"""LangGraph's `@task`, with its retries and timeouts, by handing each call to a one-node LangGraph run."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph

from grapharc._langgraph.tasks import start_call
from grapharc._pool import pool

_HOST = "__task_host__"
_MODES = ["updates", "custom"]


class _Call:
    def __init__(self, func: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> None:
        self._request = func, arguments, options
        self.result: Any = None

    def start(self, config: RunnableConfig) -> Any:
        return start_call(config, *self._request)


class _HostState(TypedDict):
    call: _Call


def _host(state: _HostState, config: RunnableConfig) -> None:
    # The host graph raises a task's interrupt by itself, and would raise it twice.
    with suppress(GraphInterrupt):
        state["call"].result = state["call"].start(config).result()


async def _ahost(state: _HostState, config: RunnableConfig) -> None:
    with suppress(GraphInterrupt):
        state["call"].result = await state["call"].start(config)


@cache
def _host_graph() -> Any:
    graph = StateGraph(_HostState).add_node(_HOST, RunnableLambda(_host, _ahost))
    return graph.add_edge(START, _HOST).compile(checkpointer=False)


class FunctionalTasks:
    def __init__(self, emit: Callable[[str, Any], None], loop: asyncio.AbstractEventLoop | None) -> None:
        self._emit = emit
        self._loop = loop
        # A step is not over until these are.
        self.pending: list[Future[Any]] = []

    def start(self, func: Callable[..., Any], arguments: Any, **options: Any) -> Any:
        call = _Call(func, arguments, options)
        if self._loop is None:
            future: Future[Any] = Future()
            context = copy_context()
            pool.submit(lambda: context.run(self._run, call, future))
        else:
            future = asyncio.run_coroutine_threadsafe(self._arun(call, self._forward), self._loop)
        self.pending.append(future)
        return asyncio.wrap_future(future) if self._loop and _is_running(self._loop) else future

    async def with_timeout(self, name: str, start: Callable[[], Awaitable[Any]], timeout: Any) -> Any:
        """Run the node `name` under the timeout policy of its `Send`."""

        async def node() -> Any:
            return await start()

        def forward(mode: str, chunk: Any) -> None:
            if mode == "custom" or name not in chunk:
                self._forward(mode, chunk)

        node.__name__ = name
        return await self._arun(_Call(node, ((), {}), {"timeout": timeout}), forward)

    def _run(self, call: _Call, future: Future[Any]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            for mode, chunk in _host_graph().stream({"call": call}, stream_mode=_MODES):
                self._forward(mode, chunk)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(call.result)

    async def _arun(self, call: _Call, forward: Callable[[str, Any], None]) -> Any:
        async for mode, chunk in _host_graph().astream({"call": call}, stream_mode=_MODES):
            forward(mode, chunk)
        return call.result

    def _forward(self, mode: str, chunk: Any) -> None:
        # An interrupt is reported by the node that it reaches.
        if mode == "custom" or not chunk.keys() & {_HOST, "__interrupt__"}:
            self._emit(mode, chunk)


def _is_running(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False
