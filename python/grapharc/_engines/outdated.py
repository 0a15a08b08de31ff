"""What a stored thread holds that today's graph has no place for."""

import warnings
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import END, START

from grapharc._errors import ThreadVersionError, listing, quote
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import (
    TASKS,
    arrivals_in,
    due_nodes,
    edge_target,
    is_field,
    join_channel,
    join_parts,
)


def check_due_nodes(spec: GraphSpec, saved: CheckpointTuple, thread_id: object, namespace: str = "") -> None:
    """For a resume, which would pass over them without a word. A subgraph has a `namespace`."""
    if not (gone := _awaited_nodes(spec, saved) - spec.nodes.keys() - {START, END}):
        return
    waits = f"thread {quote(thread_id)} waits at the nodes {listing(gone)}"
    if namespace:
        path = "/".join(part.partition(":")[0] for part in namespace.split("|") if not part.isdigit())
        raise ThreadVersionError(
            f"{waits} of the subgraph {path!r}, which no longer has them; "
            "keep them under those names until the thread is past them, or give it new input"
        )
    raise ThreadVersionError(
        f"{waits}, which the graph no longer has; "
        "if they have new names, give those in compile(renamed_nodes=...)"
    )


def _awaited_nodes(spec: GraphSpec, saved: CheckpointTuple) -> set[str]:
    """Those that are due or deferred, that finished tasks have routed to, or in a join under way."""
    values = saved.checkpoint["channel_values"]
    due = set(due_nodes(values))
    if not due:
        # Nothing is left to arrive at a join.
        values = {}
    joins = {name for name, value in values.items() if join_parts(name) and arrivals_in(value)}
    # A deferred node waits for those that are due.
    due.update(filter(None, map(edge_target, values)))
    for _, channel, value in saved.pending_writes or ():
        if not spec.has_stray_routes:
            due.add(getattr(value, "node", START) if channel == TASKS else edge_target(channel) or START)
        if join_parts(channel):
            joins.add(channel)
    for channel in joins:
        sources, target = join_parts(channel) or ((), START)
        # A name may itself have a "+" in it.
        if {*sources, target} - spec.nodes.keys() and not _has_join(spec, channel):
            due.update(sources, [target])
    return due


def _has_join(spec: GraphSpec, channel: str) -> bool:
    return any(
        not isinstance(start, str) and join_channel(start, end) == channel for start, end in spec.edges
    )


def gone_joins(channels: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
    """Those that some of their sources have yet to reach."""
    values = saved.checkpoint["channel_values"] if saved else {}
    return {
        name: value
        for name, value in values.items()
        if name not in channels
        and (join := join_parts(name))
        and arrivals_in(value) not in (set(), set(join[0]))
    }


def gone_fields(channels: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
    values = saved.checkpoint["channel_values"] if saved else {}
    return {name: value for name, value in values.items() if name not in channels and is_field(name)}


def warn_of_gone_fields(spec: GraphSpec, saved: CheckpointTuple) -> None:
    if gone := gone_fields(spec.channels, saved):
        # The thread goes unnamed, or a service would warn once for each of them.
        warnings.warn(
            f"a stored thread has the fields {listing(gone)}, which {spec.schema.model.__name__} no longer "
            "has; they are carried forward. To drop them, give the graph a higher version= "
            "and leave them out in compile(migrate=...)",
            stacklevel=1,
        )
