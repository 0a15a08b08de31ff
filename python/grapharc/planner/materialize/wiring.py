"""Lays a plan's edges into a graph, so that a join runs once."""

from langgraph.constants import START

from grapharc._api.builder import GraphARC, show_as
from grapharc.planner.materialize.names import engine_name
from grapharc.planner.proposal import Subgraph
from grapharc.planner.shape import Shape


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
            graph.add_edge(engine_name(source), engine_name(target))
        elif source != START:
            joins[target].append(engine_name(source))
    for target, sources in joins.items():
        graph.add_edge(sources, engine_name(target))
    # The trace shows the plan as it was admitted, with one source per edge.
    show_as(graph, {engine_name(node.name): node.name for node in proposal.nodes}, edges)
