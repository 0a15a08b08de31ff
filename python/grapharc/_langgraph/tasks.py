"""The objects through which LangGraph runs a task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import Runtime

from grapharc._langgraph import keys
from grapharc._langgraph.checkpoints import task_triggers
from grapharc._langgraph.version import is_tested_series


def is_worker(config: RunnableConfig) -> bool:
    return bool(config["metadata"]["langgraph_triggers"] == task_triggers("", 0))


def two_way_node(call: Callable[..., Any], acall: Callable[..., Any], name: str) -> Any:
    """A node for both kinds of entry point, which adds no run of its own to a LangChain trace."""
    from langgraph._internal._runnable import RunnableCallable

    return RunnableCallable(call, acall, name=name, trace=False)


def task_keys(
    *,
    task_id: str,
    step: int,
    last_step: int,
    runtime: Runtime[Any],
    read: Callable[..., Any],
    send: Callable[[Sequence[tuple[str, Any]]], None],
    call: Callable[..., Any],
) -> dict[str, Any]:
    """What `interrupt()`, `@task`, `get_runtime()` and a nested graph look for in a task's config."""
    from langgraph._internal._scratchpad import PregelScratchpad

    scratchpad = PregelScratchpad(
        step=step,
        stop=last_step,
        call_counter=count().__next__,
        interrupt_counter=count().__next__,
        get_null_resume=_no_resume,
        resume=[],
        subgraph_counter=count().__next__,
    )
    return {
        keys.TASK_ID: task_id,
        keys.RUNTIME: runtime,
        keys.SCRATCHPAD: scratchpad,
        keys.READ: read,
        keys.SEND: send,
        keys.CALL: call,
        keys.CHECKPOINTER: None,
    }


def _no_resume(consume: bool = False) -> None:
    return None


def ask_interrupts_again() -> None:
    """Before a retry: the node's `interrupt()` calls get the answers that they have had already."""
    config = var_child_runnable_config.get()
    if config and (scratchpad := config["configurable"].get(keys.SCRATCHPAD)):
        again = replace(scratchpad, interrupt_counter=count().__next__)
        var_child_runnable_config.set(
            {**config, "configurable": {**config["configurable"], keys.SCRATCHPAD: again}}
        )


def loop_of_task(submitted: dict[str, Any]) -> Any:
    """The LangGraph loop that submits a task with these keywords."""
    return submitted["configurable"][keys.CALL].keywords["schedule_task"].__self__


def new_executor(config: RunnableConfig, *, is_async: bool) -> Any:
    """What a LangGraph loop runs its tasks on. Leaving it waits for them."""
    from langgraph.pregel._executor import AsyncBackgroundExecutor, BackgroundExecutor

    return AsyncBackgroundExecutor(config) if is_async else BackgroundExecutor(config)


def with_task_submit(config: RunnableConfig, submit: Callable[..., Any]) -> RunnableConfig:
    """`config`, under which a graph starts its tasks through `submit`, on a tested series."""
    if not is_tested_series():
        return config
    return {**config, "configurable": {**config["configurable"], keys.RUNNER_SUBMIT: lambda: submit}}


def start_call(
    config: RunnableConfig, func: Callable[..., Any], arguments: Any, options: dict[str, Any]
) -> Any:
    """From inside a LangGraph node: start `func` as a `@task`, and return its future."""
    return config["configurable"][keys.CALL](func, arguments, **{**options, "callbacks": config["callbacks"]})
