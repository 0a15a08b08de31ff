"""What a stored thread holds that today's graph has no place for."""

import warnings
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import END, START

from grapharc._errors import ThreadVersionError, listing, quote
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import TASKS, due_nodes, edge_target, is_field


def check_due_nodes(spec: GraphSpec, saved: CheckpointTuple, thread_id: object) -> None:
    """For a resume, which would pass over them without a word. Finished tasks may have routed to more."""
    due = set(due_nodes(saved.checkpoint["channel_values"]))
    for _, channel, value in saved.pending_writes or ():
        due.add(getattr(value, "node", START) if channel == TASKS else edge_target(channel) or START)
    if gone := due - spec.nodes.keys() - {START, END}:
        raise ThreadVersionError(
            f"thread {quote(thread_id)} waits at the nodes {listing(gone)}, which the graph no longer has; "
            "if they have new names, give those in compile(renamed_nodes=...)"
        )


def gone_fields(channels: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
    values = saved.checkpoint["channel_values"] if saved else {}
    return {name: value for name, value in values.items() if name not in channels and is_field(name)}


def warn_of_gone_fields(spec: GraphSpec, saved: CheckpointTuple) -> None:
    if gone := gone_fields(spec.channels, saved):
        # The thread goes unnamed, or a service would warn once for each of them.
        warnings.warn(
            f"a stored thread has the fields {listing(gone)}, which {spec.schema.model.__name__} no longer "
            "has; they are carried forward until compile(migrate=...) drops them",
            stacklevel=1,
        )
