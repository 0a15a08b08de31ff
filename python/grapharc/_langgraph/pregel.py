"""The parts of a compiled `StateGraph`, and LangGraph's rules for what a node may return."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import run_in_executor
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, ensure_config, recast_checkpoint_ns
from langgraph._internal._fields import get_cached_annotated_keys, get_update_as_tuples
from langgraph._internal._runnable import RunnableCallable
from langgraph.errors import ErrorCode, InvalidUpdateError, create_error_message
from langgraph.graph._branch import BranchSpec
from langgraph.pregel._call import identifier
from langgraph.pregel._retry import _checkpoint_ns_for_parent_command
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.types import Command

from grapharc._langgraph.checkpoints import Write

# The one channel of a state that has no fields.
ROOT = "__root__"

# A step of a task that does nothing, and has no run.
PASS_ON = RunnableCallable(lambda value: value, trace=False, recurse=False)

Mapper = Callable[[Any], Any] | None


class Function(NamedTuple):
    """The plain function that LangGraph has made a Runnable of."""

    fn: Callable[..., Any]
    is_async: bool
    # The keywords that it is given from its task's config.
    extras: Sequence[str]
    # Whether a call is a run of its own for callbacks.
    is_traced: bool


class BranchParts(NamedTuple):
    path: Runnable[Any, Any]
    ends: dict[Any, str] | None
    channels: str | list[str]
    mapper: Mapper
    # Whether it names a state class of its own.
    has_schema: bool


def function_in(runnable: object) -> Function | None:
    if type(runnable) is not RunnableCallable:
        return None
    if runnable.kwargs or runnable.explode_args or runnable.tags or not runnable.recurse:
        return None
    sync, other, extras = runnable.func, runnable.afunc, list(runnable.func_accepts)
    if sync is None:
        return other and Function(other, True, extras, runnable.trace)
    is_only_sync = other is None or (isinstance(other, partial) and other.func is run_in_executor)
    return Function(sync, False, extras, runnable.trace) if is_only_sync else None


def channels_written(node: Any) -> Iterator[str]:
    """Those that the node's edges write to."""
    for writer in node.writers:
        for entry in writer.writes if isinstance(writer, ChannelWrite) else ():
            if isinstance(entry, ChannelWriteEntry):
                yield entry.channel


def branch_of(writer: Any) -> BranchParts | None:
    spec = getattr(getattr(writer, "func", None), "__self__", None)
    if not isinstance(spec, BranchSpec) or writer.kwargs["reader"] is None:
        return None
    read = writer.kwargs["reader"].keywords
    return BranchParts(spec.path, spec.ends, read["select"], read["mapper"], spec.input_schema is not None)


def has_foreign_writers(node: Any) -> bool:
    return not all(isinstance(writer, ChannelWrite) or branch_of(writer) for writer in node.writers)


def with_path(writer: Any, path: Runnable[Any, Any]) -> Any:
    """The branch `writer`, with another router."""
    return writer.func.__self__._replace(path=path).run(writer.kwargs["writer"], writer.kwargs["reader"])


def standing_in_for(runnable: Runnable[Any, Any], call: Any, acall: Any) -> Runnable[Any, Any]:
    """It adds no run to a trace, and keeps the name under which a node's results are cached."""
    if (name := identifier(runnable)) is not None:
        call.__module__, _, call.__qualname__ = name.rpartition(".")
    else:
        call.__module__ = None
    return RunnableCallable(call, acall, name=runnable.name, trace=False, recurse=False)


def mappers_of(graph: Any) -> tuple[Mapper, Mapper]:
    """What makes instances of its state class and its output class."""
    return graph._state_mapper, graph._output_mapper


def saver_of(graph: Any) -> Any:
    """With the allowlist that the graph would give it."""
    return graph._apply_checkpointer_allowlist(graph.checkpointer)


def resolved_config(own: RunnableConfig | None, given: RunnableConfig | None) -> RunnableConfig:
    """A call's config, on top of the graph's own and that of the runnable around it."""
    return ensure_config(own, given)


def default_recursion_limit() -> int:
    return DEFAULT_RECURSION_LIMIT


def parent_namespace(task_namespace: str) -> str:
    return _checkpoint_ns_for_parent_command(task_namespace)


def addresses(command: Command[Any], task_namespace: str, node: str) -> bool:
    """Whether a command that a child has raised is meant for this task's graph."""
    return command.graph in (task_namespace, recast_checkpoint_ns(task_namespace), node)


def commands_in(returned: object) -> list[Command[Any]]:
    items = returned if isinstance(returned, list | tuple) else [returned]
    return [item for item in items if isinstance(item, Command)]


def has_fields(value: object) -> bool:
    return bool(get_cached_annotated_keys(type(value)))


def writes_in(returned: Any, keys: Collection[str] | None) -> list[Write]:
    """The writes in what a node has returned, but for those outside `keys`."""
    pairs: Sequence[Write]
    if returned is None:
        return []
    if isinstance(returned, dict):
        pairs = list(returned.items())
    elif isinstance(returned, Command):
        pairs = () if returned.graph == Command.PARENT else returned._update_as_tuples()
    elif commands_in(returned):
        return [write for item in returned for write in writes_in(item, keys)]
    elif own_keys := get_cached_annotated_keys(type(returned)):
        pairs = get_update_as_tuples(returned, own_keys if keys is None else list(keys))
    else:
        code = ErrorCode.INVALID_GRAPH_NODE_RETURN_VALUE
        raise InvalidUpdateError(
            create_error_message(message=f"Expected dict, got {returned}", error_code=code)
        )
    return [pair for pair in pairs if keys is None or pair[0] in keys]
