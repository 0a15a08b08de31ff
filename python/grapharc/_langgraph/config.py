"""Reading and editing a task's config."""

from collections.abc import Iterable, Sequence
from typing import Any, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import CONFIG_KEYS, var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config

from grapharc._langgraph import keys

CONTEXT_KEY = "grapharc_ctx"


class SubgraphConfig(dict[str, Any]):
    """That of a task, for a run that is to be nested in it as LangGraph nests its own."""


def namespace_of(config: RunnableConfig | None) -> str:
    return (config or {}).get("configurable", {}).get("checkpoint_ns") or ""


def read_state(config: RunnableConfig, names: Iterable[str]) -> dict[str, Any]:
    """The stored fields as they were when the step began."""
    values: dict[str, Any] = config["configurable"][keys.READ](list(names), False)
    return values


def current_task_id() -> str:
    task_id: str = get_config()["configurable"][keys.TASK_ID]
    return task_id


def answers_passed_down(task: RunnableConfig) -> tuple[dict[str, Any], Any] | None:
    """Those that a task has for its subgraphs, if it resumes: by question, and one that names none."""
    configurable = task.get("configurable") or {}
    if not configurable.get(keys.RESUMING):
        return None
    named, scratchpad = configurable.get(keys.RESUME_MAP), configurable.get(keys.SCRATCHPAD)
    return named or {}, scratchpad and scratchpad.get_null_resume(False)


def send_writes(pairs: Sequence[tuple[str, Any]]) -> None:
    """Write as the current task, ahead of the update that it returns."""
    get_config()["configurable"][keys.SEND](pairs)


class CheckedWrites(list[tuple[str, Any]]):
    """Writes that have been checked and copied, which whoever is sent them does not do again."""


def inherited_config(given: RunnableConfig | None = None) -> RunnableConfig:
    """What a run takes over from the runnable that it is called in: tags, callbacks and limits."""
    from langgraph._internal._config import ensure_config

    return ensure_config(given)


def inherited_context(given: RunnableConfig | None) -> Any:
    """The `context` of the graph that a call is made in, or whose task's config it was handed."""
    for config in (given, var_child_runnable_config.get()):
        if config and (runtime := config.get("configurable", {}).get(keys.RUNTIME)) is not None:
            return getattr(runtime, "context", None)
    return None


def chosen_thread(config: RunnableConfig) -> str | None:
    """The thread that a caller's config names. That of a task, passed on, is the parent's."""
    configurable = config.get("configurable") or {}
    thread = None if keys.TASK_ID in configurable else configurable.get("thread_id")
    return None if thread is None else str(thread)


def callers_checkpoint(config: RunnableConfig) -> str | None:
    """The checkpoint that a caller's config names."""
    configurable = config.get("configurable") or {}
    return None if keys.TASK_ID in configurable else configurable.get("checkpoint_id") or None


def callers_part(config: RunnableConfig) -> RunnableConfig:
    """`config` without anything that would replace a run's context or its place in a saver."""
    configurable = config.get("configurable") or {}
    dropped = (CONTEXT_KEY, "thread_id", "checkpoint_ns", "checkpoint_map")
    kept = {
        key: value for key, value in configurable.items() if not key.startswith("__") and key not in dropped
    }
    if callers_checkpoint(config) is None:
        kept.pop("checkpoint_id", None)
    else:
        kept["checkpoint_ns"] = ""
    # LangGraph would move any other key into `configurable`.
    known = {key: value for key, value in config.items() if key in CONFIG_KEYS}
    return cast(RunnableConfig, known | {"configurable": kept})


def without_checkpoints(config: RunnableConfig) -> RunnableConfig:
    """A config under which a graph starts fresh and stores nothing, even if it has a saver."""
    apart, runtime = callers_part(config), config["configurable"].get(keys.RUNTIME)
    configurable = apart["configurable"]
    configurable.pop("checkpoint_id", None)
    # An id of its own also makes LangGraph drop the ambient task's keys.
    configurable |= {"thread_id": str(uuid4()), keys.CHECKPOINTER: None}
    if runtime is not None and (runtime.store is not None or runtime.context is not None):
        configurable[keys.RUNTIME] = runtime
    return apart


def stored_thread(config: RunnableConfig) -> tuple[BaseCheckpointSaver[Any], str] | None:
    """Where the run that a task belongs to is stored, if it is."""
    configurable = config.get("configurable") or {}
    saver = configurable.get(keys.CHECKPOINTER)
    return (saver, str(configurable.get("thread_id"))) if isinstance(saver, BaseCheckpointSaver) else None


def chosen_checkpoint(config: RunnableConfig | None) -> str | None:
    """Of a config that `callers_part` has made."""
    return config["configurable"].get("checkpoint_id") if config else None


def at_checkpoint(config: RunnableConfig | None, checkpoint_id: str) -> RunnableConfig:
    configurable = config["configurable"] if config else {}
    return {
        **(config or {}),
        "configurable": {**configurable, "checkpoint_ns": "", "checkpoint_id": checkpoint_id},
    }


def with_saver(config: RunnableConfig, saver: object) -> RunnableConfig:
    """`config`, under which a graph uses `saver` in place of its own."""
    return {**config, "configurable": {**config["configurable"], keys.CHECKPOINTER: saver}}


def without_saver(config: RunnableConfig) -> RunnableConfig:
    kept = {key: value for key, value in config["configurable"].items() if key != keys.CHECKPOINTER}
    return {**config, "configurable": kept}


def lent_saver(config: RunnableConfig | None) -> Any:
    """What a task hands on to its subgraphs to store in, if anything."""
    return config.get("configurable", {}).get(keys.CHECKPOINTER) if config else None


def as_new_input() -> dict[str, Any]:
    """Keys for a graph that a task calls. LangGraph would take it for a resume if a host's run id recurs."""
    return {keys.RESUMING: False} if is_of_a_task(var_child_runnable_config.get()) else {}


def is_of_a_task(config: RunnableConfig | None) -> bool:
    return config is not None and keys.TASK_ID in (config.get("configurable") or ())
