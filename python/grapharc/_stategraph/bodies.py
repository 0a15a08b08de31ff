"""Calls what a `StateGraph` has as a node, as LangGraph would."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config

from grapharc._graph.bodies import Body
from grapharc._langgraph.pregel import function_in
from grapharc._langgraph.streams import output_taps

_NO_CHUNK = object()


def body_of(runnable: Runnable[Any, Any], *, is_subgraph: bool) -> Body:
    """Every body has a sync form, in which an async function fails with LangGraph's own error."""
    invoke, function = partial(_invoke, runnable), function_in(runnable)
    if function is None or function.is_traced:
        return Body(invoke, partial(_ainvoke, runnable), is_subgraph, is_runnable=True)
    # Most functions take no config, which then need not be built.
    if function.is_async:
        return Body(invoke, partial(_ainvoke, runnable) if function.extras else partial(_acall, function.fn))
    return Body(invoke if function.extras else partial(_call, function.fn), None)


def _call(fn: Callable[..., Any], state: Any) -> Any:
    returned = fn(state)
    is_runnable = type(returned) is not dict and isinstance(returned, Runnable)
    return returned.invoke(state, get_config()) if is_runnable else returned


async def _acall(fn: Callable[..., Any], state: Any) -> Any:
    returned = await fn(state)
    is_runnable = type(returned) is not dict and isinstance(returned, Runnable)
    return await returned.ainvoke(state, get_config()) if is_runnable else returned


def _invoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    return runnable.invoke(state, get_config())


async def _ainvoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    if not _wants_chunks(config := get_config()):
        return await runnable.ainvoke(state, config)
    whole: Any = _NO_CHUNK
    async for chunk in runnable.astream(state, config):
        try:
            whole = chunk if whole is _NO_CHUNK else whole + chunk
        except TypeError:
            whole = chunk
    return None if whole is _NO_CHUNK else whole


def _wants_chunks(config: RunnableConfig) -> bool:
    """As `astream_events` does."""
    return bool(output_taps(getattr(config.get("callbacks"), "handlers", ())))
