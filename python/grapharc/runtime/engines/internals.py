"""The one module that knows LangGraph's private config keys, and the versions they were tested on."""

from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.version import __version__

from grapharc.runtime.callables import parameters

# The direct engine imitates these release series, and leaves any other to LangGraph itself.
TESTED_SERIES = ("1.3",)
LANGGRAPH_VERSION = __version__

CONTEXT_KEY = "grapharc_ctx"
_CALL = "__pregel_call"
_CHECKPOINTER = "__pregel_checkpointer"
_READ = "__pregel_read"
_RUNTIME = "__pregel_runtime"
_SCRATCHPAD = "__pregel_scratchpad"
_SEND = "__pregel_send"
_TASK_ID = "__pregel_task_id"

# What a router may ask for by name, and the types that its annotation must then mention.
_EXTRAS = {
    "config": ("RunnableConfig",),
    "writer": ("StreamWriter", "Callable"),
    "store": ("BaseStore",),
    "runtime": ("",),
    "previous": ("",),
}


def extras_for(router: Callable[..., Any]) -> list[str]:
    """The keywords that `router` wants filled from its task's config."""
    return [parameter.name for parameter in parameters(router)[1:] if _is_extra(parameter)]


def _is_extra(parameter: Parameter) -> bool:
    by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    types = _EXTRAS.get(parameter.name, ()) if by_keyword else ()
    return any(parameter.annotation is parameter.empty or name in str(parameter.annotation) for name in types)


def pick_extras(names: Iterable[str], config: RunnableConfig) -> dict[str, Any]:
    runtime = config["configurable"].get(_RUNTIME, DEFAULT_RUNTIME)
    given = {
        "config": config,
        "writer": runtime.stream_writer,
        "store": runtime.store,
        "runtime": runtime,
        "previous": runtime.previous,
    }
    return {name: given[name] for name in names}


def read_state(config: RunnableConfig, names: Iterable[str]) -> dict[str, Any]:
    """The stored fields as they were when the step began."""
    values: dict[str, Any] = config["configurable"][_READ](list(names), False)
    return values


def with_checked_send(config: RunnableConfig, check: Callable[[str, Any], Any]) -> RunnableConfig:
    """`config`, but what a node body writes through it, as `push_message` does, passes `check`."""
    send = config["configurable"][_SEND]

    def checked_send(pairs: Sequence[tuple[str, Any]]) -> None:
        send([(name, value if name.startswith("__") else check(name, value)) for name, value in pairs])

    return {**config, "configurable": {**config["configurable"], _SEND: checked_send}}


def inherited_config() -> RunnableConfig:
    """What a run takes over from the runnable that it is called in: tags, callbacks and limits."""
    from langgraph._internal._config import ensure_config

    return ensure_config()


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
        _TASK_ID: task_id,
        _RUNTIME: runtime,
        _SCRATCHPAD: scratchpad,
        _READ: read,
        _SEND: send,
        _CALL: call,
        _CHECKPOINTER: None,
    }


def _no_resume(consume: bool = False) -> None:
    return None


def start_call(
    config: RunnableConfig, func: Callable[..., Any], arguments: Any, options: dict[str, Any]
) -> Any:
    """From inside a LangGraph node: start `func` as a `@task`, and return its future."""
    return config["configurable"][_CALL](func, arguments, **{**options, "callbacks": config["callbacks"]})


def task_path(name: str, position: int | None) -> tuple[Any, ...]:
    """How LangGraph addresses a node that an edge triggered, or the `Send` at `position`."""
    return ("__pregel_pull", name) if position is None else ("__pregel_push", position, False)


def task_triggers(name: str, position: int | None) -> tuple[str, ...]:
    return (f"branch:to:{name}",) if position is None else ("__pregel_push",)
