"""Where each node stands, judged from the events so far."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from grapharc.observe._pairing import ENDING_PHASES
from grapharc.observe.trace import TraceEvent

__all__ = ["NodeState", "NodeStatus", "node_states"]

NodeStatus = Literal["pending", "running", "done", "errored"]
"""Where a node stands. `running` means that it has more starts than endings."""


class NodeState(BaseModel):
    """How often a node has started, and how those executions ended."""

    node: str
    starts: int = 0
    ends: int = 0
    errors: int = 0
    last_end: TraceEvent | None = None
    last_error: TraceEvent | None = None
    interrupts: int = Field(default=0, exclude_if=lambda count: not count)

    @property
    def status(self) -> NodeStatus:
        """An error sticks. A node that has only been interrupted is `pending`: a resume runs it again."""
        if self.errors:
            return "errored"
        if self.starts > self.ends + self.interrupts:
            return "running"
        return "done" if self.ends else "pending"


def node_states(events: Iterable[TraceEvent]) -> dict[str, NodeState]:
    """The state of each node that started or ended, by first appearance, whatever its run or graph."""
    states: dict[str, NodeState] = {}
    for event in events:
        if event.phase != "start" and event.phase not in ENDING_PHASES:
            continue
        if (state := states.get(event.node)) is None:
            state = states[event.node] = NodeState(node=event.node)
        match event.phase:
            case "start":
                state.starts += 1
            case "end":
                state.ends += 1
                state.last_end = event
            case "error":
                state.errors += 1
                state.last_error = event
            case "interrupt":
                state.interrupts += 1
    return states
