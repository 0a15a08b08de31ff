"""Calls what a `StateGraph` has as a node, as LangGraph would."""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config

from grapharc._graph.bodies import Body
from grapharc._langgraph.pregel import function_in
from grapharc._langgraph.streams import output_taps

Steps = Sequence[Runnable[Any, Any]]

_NO_CHUNK = object()


def steps_of(runnable: Runnable[Any, Any]) -> Steps:
    """LangGraph makes the steps of a sequence those of the task, with no run around them."""
    return runnable.steps if isinstance(runnable, RunnableSequence) else [runnable]


def body_of(runnable: Runnable[Any, Any], *, is_subgraph: bool) -> Body:
    """Every body has a sync form, in which an async function fails with LangGraph's own error."""
    steps = steps_of(runnable)
    invoke, function = partial(_invoke, steps), function_in(runnable)
    if function is None or function.is_traced:
        return Body(invoke, partial(_ainvoke, steps), is_subgraph, is_runnable=True)
    # Most functions take no config, which then need not be built.
    if function.is_async:
        return Body(invoke, partial(_ainvoke, steps) if function.extras else partial(_acall, function.fn))
    return Body(invoke if function.extras else partial(_call, function.fn), None)


def _call(fn: Callable[..., Any], state: Any) -> Any:
    returned = fn(state)
    is_runnable = type(returned) is not dict and isinstance(returned, Runnable)
    return returned.invoke(state, get_config()) if is_runnable else returned


async def _acall(fn: Callable[..., Any], state: Any) -> Any:
    returned = await fn(state)
    is_runnable = type(returned) is not dict and isinstance(returned, Runnable)
    return await returned.ainvoke(state, get_config()) if is_runnable else returned


def _invoke(steps: Steps, value: Any) -> Any:
    config = get_config()
    for number, step in enumerate(steps, 1):
        value = step.invoke(value, _entering(config, number))
    return value


async def _ainvoke(steps: Steps, value: Any) -> Any:
    if not _wants_chunks(config := get_config()):
        for number, step in enumerate(steps, 1):
            value = await step.ainvoke(value, _entering(config, number))
        return value
    chunks: AsyncIterator[Any] = steps[0].astream(value, config)
    for number, step in enumerate(steps[1:], 2):
        chunks = step.atransform(chunks, _for_step(config, number))
    whole: Any = _NO_CHUNK
    async for chunk in chunks:
        try:
            whole = chunk if whole is _NO_CHUNK else whole + chunk
        except TypeError:
            whole = chunk
    return None if whole is _NO_CHUNK else whole


def _for_step(config: RunnableConfig, number: int) -> RunnableConfig:
    """`config` is that of the first."""
    if number == 1 or not isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        return config
    callbacks = callbacks.copy()
    callbacks.tags = [*callbacks.inheritable_tags, f"seq:step:{number}"]
    return {**config, "callbacks": callbacks}


def _entering(config: RunnableConfig, number: int) -> RunnableConfig:
    """A graph would merge the first step's tags, from the context, into its own."""
    if number > 1:
        var_child_runnable_config.set(config := _for_step(config, number))
    return config


def _wants_chunks(config: RunnableConfig) -> bool:
    """As `astream_events` does."""
    return bool(output_taps(getattr(config.get("callbacks"), "handlers", ())))
