"""Lays a plan's edges into a graph, so that a join runs once."""

from dataclasses import dataclass, field
from typing import Any

from langgraph.constants import START

from grapharc.planner.proposal import Subgraph
from grapharc.planner.shape import Shape
from grapharc.runtime.blueprint import Blueprint
from grapharc.runtime.builder import GraphARC


@dataclass
class _PlanBlueprint(Blueprint):
    """Its trace shows the edges as they were admitted, one source each, however the joins are wired."""

    proposed: list[tuple[str, str]] = field(default_factory=list)

    def topology(self) -> dict[str, Any]:
        edges = [[source, target, "static"] for source, target in self.proposed]
        return {"nodes": [node.name for node in self.nodes.values()], "edges": edges}


def wire(graph: GraphARC, proposal: Subgraph, shape: Shape) -> None:
    edges = [(edge.source, edge.target) for edge in proposal.edges]
    # In a cycle, a node that waited for all of its predecessors would wait for itself.
    steps = {START: 0, **shape.steps} if shape.steps is not None else {}
    # Predecessors that share a step start their successor once, with no need to wait.
    joins: dict[str, list[str]] = {
        target: [] for source, target in edges if target in steps and steps[source] + 1 < steps[target]
    }
    for source, target in dict.fromkeys(edges):
        if target not in joins:
            graph.add_edge(source, target)
        elif source != START:
            joins[target].append(source)
    for target, sources in joins.items():
        graph.add_edge(sources, target)

    built = graph._blueprint
    graph._blueprint = _PlanBlueprint(
        built.schema, built.nodes, built.edges, views=built.views, channels=built.channels, proposed=edges
    )
