"""Edges that `get_graph()` draws, and that no run follows."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.constants import END
from langgraph.pregel._write import ChannelWrite, ChannelWriteTupleEntry

from grapharc._langgraph.checkpoints import edge_channel
from grapharc._langgraph.pregel import branch_of, channels_written


def with_drawn_edges(nodes: Mapping[str, Any], targets: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Copies of the nodes that have `targets`, each with a conditional edge to those."""
    return {name: _drawn(nodes[name], ends) for name, ends in targets.items()}


def _drawn(node: Any, ends: Sequence[str]) -> Any:
    # The first writer takes the node's result, and its last entry lists the `destinations`.
    first, *others = node.writers
    *entries, control = first.writes
    assert isinstance(control, ChannelWriteTupleEntry)
    static = list(control.static or ())
    leads_on = static or any(channels_written(node)) or any(map(branch_of, others))
    if not (leads_on or node.is_error_handler):
        # Only a node with no edge at all would be drawn as ending the run.
        ends = [*ends, END]
    known = {channel for channel, *_ in static}
    channels = dict.fromkeys(END if end == END else edge_channel(end) for end in ends)
    static += [(channel, None, None) for channel in channels if channel not in known]
    return node.copy({"writers": [ChannelWrite([*entries, control._replace(static=static)]), *others]})
