"""The one module that knows LangGraph's private config keys, and the versions they were tested on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from inspect import Parameter
from itertools import count
from typing import Any, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import CONFIG_KEYS, var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.base.id import uuid6
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.version import __version__
from xxhash import xxh3_128_hexdigest

from grapharc._callables import parameters
from grapharc._names import missing_synonyms

# The direct engine imitates these release series, and leaves any other to LangGraph itself.
TESTED_SERIES = ("1.3",)
LANGGRAPH_VERSION = __version__

INTERRUPT = "__interrupt__"

CONTEXT_KEY = "grapharc_ctx"
_CALL = "__pregel_call"
_CHECKPOINTER = "__pregel_checkpointer"
_READ = "__pregel_read"
_RESUMING = "__pregel_resuming"
_RUNNER_SUBMIT = "__pregel_runner_submit"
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


def is_tested_series() -> bool:
    return ".".join(LANGGRAPH_VERSION.split(".")[:2]) in TESTED_SERIES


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


def inherited_config(given: RunnableConfig | None = None) -> RunnableConfig:
    """What a run takes over from the runnable that it is called in: tags, callbacks and limits."""
    from langgraph._internal._config import ensure_config

    return ensure_config(given)


def chosen_thread(config: RunnableConfig) -> str | None:
    """The thread that a caller's config names. That of a task, passed on, is the parent's."""
    configurable = config.get("configurable") or {}
    thread = None if _TASK_ID in configurable else configurable.get("thread_id")
    return None if thread is None else str(thread)


def callers_part(config: RunnableConfig) -> RunnableConfig:
    """`config` without anything that would replace a run's context or its place in a saver."""
    configurable = config.get("configurable") or {}
    dropped = (CONTEXT_KEY, "thread_id", "checkpoint_ns", "checkpoint_map")
    kept = {
        key: value for key, value in configurable.items() if not key.startswith("__") and key not in dropped
    }
    if _TASK_ID in configurable or not kept.get("checkpoint_id"):
        kept.pop("checkpoint_id", None)
    else:
        kept["checkpoint_ns"] = ""
    # LangGraph would move any other key into `configurable`.
    known = {key: value for key, value in config.items() if key in CONFIG_KEYS}
    return cast(RunnableConfig, known | {"configurable": kept})


def without_checkpoints(config: RunnableConfig) -> RunnableConfig:
    """A config under which a graph starts fresh and stores nothing, even if it has a saver."""
    apart, runtime = callers_part(config), config["configurable"].get(_RUNTIME)
    configurable = apart["configurable"]
    configurable.pop("checkpoint_id", None)
    # An id of its own also makes LangGraph drop the ambient task's keys.
    configurable |= {"thread_id": str(uuid4()), _CHECKPOINTER: None}
    if runtime is not None and (runtime.store is not None or runtime.context is not None):
        configurable[_RUNTIME] = runtime
    return apart


def stored_thread(config: RunnableConfig) -> tuple[BaseCheckpointSaver[Any], str] | None:
    """Where the run that a task belongs to is stored, if it is."""
    configurable = config.get("configurable") or {}
    saver = configurable.get(_CHECKPOINTER)
    return (saver, str(configurable.get("thread_id"))) if isinstance(saver, BaseCheckpointSaver) else None


def with_saver(config: RunnableConfig, saver: object) -> RunnableConfig:
    """`config`, under which a graph uses `saver` in place of its own."""
    return {**config, "configurable": {**config["configurable"], _CHECKPOINTER: saver}}


def lent_saver(config: RunnableConfig | None) -> Any:
    """What a task hands on to its subgraphs to store in, if anything."""
    return config.get("configurable", {}).get(_CHECKPOINTER) if config else None


def admitting_synonyms(saver: Any) -> Any:
    """`saver`, whose allowlist admits a class of ours under both of its stored names if it has either."""
    serde = getattr(saver, "serde", None)
    # An encrypting serializer wraps another.
    allowed = getattr(getattr(serde, "serde", serde), "_allowed_msgpack_modules", None)
    missing = missing_synonyms(allowed) if isinstance(allowed, set) else None
    return saver.with_allowlist(missing) if missing else saver


def admit_synonyms(graph: Any) -> None:
    """Under `LANGGRAPH_STRICT_MSGPACK` a graph has an allowlist too, made from its state's types."""
    graph.checkpointer = admitting_synonyms(graph.checkpointer)
    if allowed := graph._serde_allowlist:
        allowed |= missing_synonyms(allowed)


def with_task_submit(config: RunnableConfig, submit: Callable[..., Any]) -> RunnableConfig:
    """`config`, under which a graph starts its tasks through `submit`, on a tested series."""
    if not is_tested_series():
        return config
    return {**config, "configurable": {**config["configurable"], _RUNNER_SUBMIT: lambda: submit}}


def loop_of_task(submitted: dict[str, Any]) -> Any:
    """The LangGraph loop that submits a task with these keywords."""
    return submitted["configurable"][_CALL].keywords["schedule_task"].__self__


def new_executor(config: RunnableConfig, *, is_async: bool) -> Any:
    """What a LangGraph loop runs its tasks on. Leaving it waits for them."""
    from langgraph.pregel._executor import AsyncBackgroundExecutor, BackgroundExecutor

    return AsyncBackgroundExecutor(config) if is_async else BackgroundExecutor(config)


def as_new_input() -> dict[str, Any]:
    """Keys for a graph that a task calls. LangGraph would take it for a resume if a host's run id recurs."""
    config = var_child_runnable_config.get()
    return {_RESUMING: False} if config and _TASK_ID in config.get("configurable", {}) else {}


def ask_interrupts_again() -> None:
    """Before a retry: the node's `interrupt()` calls get the answers that they have had already."""
    config = var_child_runnable_config.get()
    if config and (scratchpad := config["configurable"].get(_SCRATCHPAD)):
        again = replace(scratchpad, interrupt_counter=count().__next__)
        var_child_runnable_config.set(
            {**config, "configurable": {**config["configurable"], _SCRATCHPAD: again}}
        )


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


def edge_channel(target: str) -> str:
    return f"branch:to:{target}"


def join_channel(sources: Iterable[str], target: str) -> str:
    return f"join:{'+'.join(sources)}:{target}"


def new_checkpoint_id(step: int) -> str:
    return str(uuid6(clock_seq=step))


def task_id(checkpoint_id: str, namespace: str, step: int, name: str, address: Iterable[str]) -> str:
    """The id under which LangGraph looks for a task's stored writes."""
    text = f"{namespace}{'|' if namespace else ''}{name}{step}{name}{''.join(address)}"
    digest = xxh3_128_hexdigest(bytes.fromhex(checkpoint_id.replace("-", "")) + text.encode())
    return f"{digest[:8]}-{digest[8:12]}-{digest[12:16]}-{digest[16:20]}-{digest[20:]}"


def task_path(name: str, position: int | None) -> tuple[Any, ...]:
    """How LangGraph addresses a node that an edge triggered, or the `Send` at `position`."""
    return ("__pregel_pull", name) if position is None else ("__pregel_push", position, False)


def task_triggers(name: str, position: int | None) -> tuple[str, ...]:
    return (edge_channel(name),) if position is None else ("__pregel_push",)
