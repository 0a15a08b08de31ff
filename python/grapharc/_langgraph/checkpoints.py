"""The names and ids in a checkpoint, and the allowlists that it is read with."""

from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.base.id import uuid6
from xxhash import xxh3_128_hexdigest

from grapharc._names import missing_synonyms

INTERRUPT = "__interrupt__"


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
