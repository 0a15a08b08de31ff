"""The names and ids in a checkpoint, and the allowlists that it is read with."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Final

from langgraph._internal._typing import MISSING
from langgraph.checkpoint.serde.jsonplus import _msgpack_default
from langgraph.constants import START
from xxhash import xxh3_128_hexdigest

from grapharc._names import missing_synonyms
from grapharc._waits import Wait

FORMAT_VERSION = 4

# The channels of pending writes that are no field and no edge. A saver replaces a task's earlier
# `ERROR`, `INTERRUPT` or `RESUME`. Of any other writes it keeps the earlier ones, by position.
ERROR = "__error__"
INTERRUPT = "__interrupt__"
NO_WRITES = "__no_writes__"
RESUME = "__resume__"
RETURN = "__return__"
TASKS = "__pregel_tasks"

# Channels of our own, for what a subgraph's nodes wrote. A head has all of that since the input,
# and a tail what came after the checkpoint before.
JOURNAL_HEAD = "__grapharc_journal_head"
JOURNAL_TAIL = "__grapharc_journal_tail"

# The only key of an `Overwrite` in the form of a dict.
OVERWRITE = "__overwrite__"

# The writer of a caller's `Command`, by id and by name.
NULL_TASK_ID = "00000000-0000-0000-0000-000000000000"
INPUT = "__input__"

# How a task came about: by an edge, or by a `Send` or a call.
PULL = "__pregel_pull"
PUSH = "__pregel_push"

# Keys of a checkpoint's metadata: LangGraph's, which names the `DeltaChannel`s, and one of our own.
DELTA_COUNTERS: Final = "counters_since_delta_snapshot"
VERSION_KEY = "grapharc_version"

_EDGE = "branch:to:"
_JOIN = "join:"
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")

Write = tuple[str, Any]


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
    if allowed := allowlist_of(graph):
        allowed |= missing_synonyms(allowed)


def allowlist_of(graph: Any) -> Any:
    return graph._serde_allowlist


def edge_channel(target: str) -> str:
    return _EDGE + target


def edge_target(channel: str) -> str | None:
    return channel[len(_EDGE) :] if channel.startswith(_EDGE) else None


def join_channel(sources: Iterable[str], target: str) -> str:
    return f"{_JOIN}{'+'.join(sources)}:{target}"


def join_parts(channel: str) -> tuple[list[str], str] | None:
    """The sources and the target, if the channel is a join's."""
    if not channel.startswith(_JOIN):
        return None
    sources, _, target = channel[len(_JOIN) :].rpartition(":")
    return sources.split("+"), target


def is_field(channel: str) -> bool:
    return not channel.startswith((_EDGE, _JOIN, "__"))


def is_deferred(trigger: object) -> bool:
    """Whether the stored value of an edge or a join is a deferred node's, which says if its wait is over."""
    return isinstance(trigger, list | tuple)


def arrivals_in(join: Any) -> Any:
    """The sources that have reached a join with this stored value."""
    return join[0] if is_deferred(join) else join


def restored_channel(declared: Any, stored: Mapping[str, Any], name: str) -> Any:
    return declared.from_checkpoint(stored.get(name, MISSING))


def stored_values(channels: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, one in channels.items() if (value := one.checkpoint()) is not MISSING}


def due_nodes(values: Mapping[str, Any]) -> list[str]:
    """Those that a checkpoint with these values starts next, as far as that shows without its graph."""
    due = []
    for channel, value in values.items():
        if channel == TASKS:
            due += [getattr(send, "node", TASKS) for send in value]
        elif channel == START:
            due.append(START)
        elif not channel.startswith((_EDGE, _JOIN)) or (is_deferred(value) and not value[1]):
            continue
        elif (join := join_parts(channel)) is None:
            due.append(channel.removeprefix(_EDGE))
        elif isinstance(arrived := arrivals_in(value), set) and arrived == set(join[0]):
            due.append(join[1])
    return due


def task_id(checkpoint_id: str, namespace: str, step: int, name: str, address: str) -> str:
    """The id under which LangGraph looks for a task's stored writes."""
    text = f"{namespace}{'|' if namespace else ''}{name}{step}{name}{address}"
    digest = xxh3_128_hexdigest(bytes.fromhex(checkpoint_id.replace("-", "")) + text.encode())
    return f"{digest[:8]}-{digest[8:12]}-{digest[12:16]}-{digest[16:20]}-{digest[20:]}"


def task_path(name: str, position: int | None) -> tuple[Any, ...]:
    """How LangGraph addresses a node that an edge triggered, or the `Send` at `position`."""
    return (PULL, name) if position is None else (PUSH, position, False)


def call_path(caller: tuple[Any, ...], number: int) -> tuple[Any, ...]:
    """How LangGraph addresses a task's `number`th call of a `@task`."""
    return PUSH, caller, number, True


def path_text(path: Any) -> str:
    """A path in the form that savers sort by."""
    if isinstance(path, tuple):
        return "~" + ", ".join(map(path_text, path))
    return f"{path:010d}" if isinstance(path, int) else str(path)


def interrupt_id(namespace: str, position: object) -> str:
    """The id of the question that a task asks after `position` answers."""
    return xxh3_128_hexdigest((f"{namespace}|{position}" if position else namespace).encode())


def looks_like_interrupt_id(key: object) -> bool:
    return isinstance(key, str) and _INTERRUPT_ID.fullmatch(key) is not None


def as_msgpack(model: Any) -> Any:
    """What the stock serializer makes of a pydantic model, in a form that it copies through."""
    return _msgpack_default(model)


def is_reference(value: object) -> bool:
    """Whether a stored value stands for one that LangGraph has to put together from the history."""
    return type(value).__module__ == "langgraph.checkpoint.serde.types"


def is_transcript(kind: type) -> bool:
    return kind.__module__ == "langgraph.checkpoint.serde.types" and "Transcript" in kind.__name__


def with_message_ids(channels: Mapping[str, Any], writes: Iterable[Write]) -> list[Write]:
    """A message that is given as a dict or a tuple needs an id too, or each reading makes up another."""
    from langgraph.pregel._messages import ensure_message_ids

    ensure_message_ids(channels, named := list(writes))
    return named


def live_channels(
    specs: Mapping[str, Any], checkpoint: Any, saver: Any, async_saver: Any, config: Any
) -> Wait:
    """Gives the channels with the checkpoint's values in them."""
    from langgraph.pregel._checkpoint import achannels_from_checkpoint, channels_from_checkpoint

    async def awaitable() -> Any:
        return (await achannels_from_checkpoint(specs, checkpoint, saver=async_saver, config=config))[0]

    return Wait(lambda: channels_from_checkpoint(specs, checkpoint, saver=saver, config=config)[0], awaitable)


def makes_allowlists() -> bool:
    from langgraph.checkpoint.serde._msgpack import STRICT_MSGPACK_ENABLED

    return STRICT_MSGPACK_ENABLED


def new_replay_state(before: str) -> Any:
    """Has each subgraph of a replay load what it had stored before the checkpoint `before`."""
    from langgraph._internal._replay import ReplayState

    return ReplayState(before)


def task_triggers(name: str, position: int | None) -> tuple[str, ...]:
    return (edge_channel(name),) if position is None else (PUSH,)
