"""How a subgraph appears on its parent's trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langgraph.constants import END, START

from grapharc._execution.context import RunContext
from grapharc._execution.run import Run
from grapharc._execution.spans import NodeSpan
from grapharc._graph.routes import Destinations


class SubgraphRun(Run):
    """A child's run on its parent's trace. Its nodes are named `parent/child`, and each `start` gives
    the step of the parent's node. Their tokens are on their own events, and not again on the parent's.
    """

    def __init__(
        self,
        ctx: RunContext,
        parent: NodeSpan,
        destinations: Destinations,
        topology: Callable[[], dict[str, Any]],
    ) -> None:
        super().__init__(ctx, parent.run.trace, destinations)
        self._parent = parent
        self.drawn = parent.run.drawn
        self._prefix = f"{parent.run.label(parent.node)}/"
        if ctx.graph not in self.drawn:
            self.drawn.add(ctx.graph)
            super().emit("topology", "topology", 0, self._labelled(topology()))

    def label(self, node: str) -> str:
        return self._prefix + node

    def _labelled(self, topology: dict[str, Any]) -> dict[str, Any]:
        def label(names: Any) -> Any:
            if isinstance(names, list):
                return list(map(label, names))
            return names if names in (START, END) else self.label(names)

        edges = [[label(source), label(target), kind] for source, target, kind in topology.pop("edges")]
        return {key: label(names) for key, names in topology.items()} | {
            "edges": edges,
            "parent": self._prefix[:-1],
        }

    def emit(
        self, node: str, phase: str, step: int, delta: dict[str, Any] | None = None, *args: Any, **fields: Any
    ) -> None:
        link = {"parent_step": self._parent.step} if phase == "start" else delta
        super().emit(self.label(node), phase, step, link, *args, **fields)
