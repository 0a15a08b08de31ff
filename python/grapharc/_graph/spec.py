"""The shape of a graph: what the builder collects and an engine runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from langgraph.channels import BaseChannel, LastValue
from langgraph.constants import END, START

from grapharc._graph.branches import Branch
from grapharc._graph.nodes import GraphNode
from grapharc._graph.routes import Destinations
from grapharc._langgraph.checkpoints import VERSION_KEY
from grapharc._state.schema import StateSchema
from grapharc._state.views import View

# What LangGraph calls a graph that has no name.
GRAPH_NAME = "LangGraph"

# A list of sources is a join.
Edge = tuple[str | list[str], str]


@dataclass
class GraphSpec:
    schema: StateSchema
    nodes: dict[str, GraphNode] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    branches: dict[tuple[str, str], Branch] = field(default_factory=dict)
    views: dict[type[Any], View] = field(default_factory=dict)
    # The state's fields, then those that only a node's or a router's own class names.
    channels: dict[str, BaseChannel[Any, Any, Any]] = field(default_factory=dict)
    # What the trace shows in place of `edges`, if anything.
    shown_edges: list[Edge] | None = None
    version: int | None = None
    # Whether a route to no node is passed over, as LangGraph does, so that a thread may hold one.
    has_stray_routes: bool = False

    def __post_init__(self) -> None:
        self.adopt(self.schema.view)

    def snapshot(self) -> GraphSpec:
        """A copy that later calls on the builder do not reach."""
        return replace(
            self,
            nodes=dict(self.nodes),
            edges=list(self.edges),
            branches=dict(self.branches),
            views=dict(self.views),
            channels=dict(self.channels),
        )

    @property
    def stamp(self) -> dict[str, Any]:
        """What the metadata of each of its checkpoints says of it."""
        return {} if self.version is None else {VERSION_KEY: self.version}

    def view_of(self, schema: type[Any]) -> View:
        return self.views.get(schema) or View(schema)

    def adopt(self, view: View) -> View:
        for name, channel in view.channels.items():
            known = self.channels.get(name, channel)
            if not isinstance(channel, LastValue) and known is not channel and known != channel:
                raise ValueError(
                    f"{view.schema.__name__} gives the field {name!r} another reducer than it has"
                )
        for name, channel in view.channels.items():
            self.channels.setdefault(name, channel)
        self.views[view.schema] = view
        return view

    def view_for(self, branch: Branch) -> View:
        source = self.nodes.get(branch.source)
        return branch.view or (source.view if source else self.schema.view)

    @cached_property
    def destinations(self) -> Destinations:
        return Destinations({name: node.input_schema for name, node in self.nodes.items()})

    def links(self) -> Iterator[tuple[str, str]]:
        """Each static edge, a join as one edge per source."""
        for sources, target in self.edges:
            for source in [sources] if isinstance(sources, str) else sources:
                yield source, target

    def check_connections(self) -> None:
        sources = [*(source for source, _ in self.links()), *(source for source, _ in self.branches)]
        for source in sources:
            if source != START and source not in self.nodes:
                raise ValueError(f"an edge starts at the unknown node {source!r}")
        if START not in sources:
            raise ValueError("the graph has no entrypoint: add an edge from START")
        for _, target in self.edges:
            if target != END and target not in self.nodes:
                raise ValueError(f"an edge ends at the unknown node {target!r}")

    def find_cycle(self) -> list[str] | None:
        """The first depth-first path along static edges that comes back on itself."""
        successors: dict[str, list[str]] = {}
        for source, target in self.links():
            if source != START:
                successors.setdefault(source, []).append(target)
        cleared: set[str] = set()
        for root in successors:
            path = {root: iter(successors[root])}
            while path:
                ahead = next(path[next(reversed(path))], None)
                if ahead is None:
                    cleared.add(path.popitem()[0])
                elif ahead in path:
                    return [*path, ahead]
                elif ahead not in cleared:
                    path[ahead] = iter(successors.get(ahead, ()))
        return None

    def show_as(self, names: Mapping[str, str], edges: Iterable[Edge]) -> None:
        for key, name in names.items():
            self.nodes[key].name = name
        self.shown_edges = list(edges)

    def handler_edges(self) -> list[tuple[str, str]]:
        """Those in the annotations of error handlers. They are only drawn, so a wrong name is left out."""
        return [
            (name, target)
            for name, node in self.nodes.items()
            for target in node.handler_targets
            if target in self.nodes or target == END
        ]

    def failure_targets(self) -> dict[str, list[str]]:
        """What LangGraph's drawing lacks: where each node leads only after a failure."""
        handled = [(name, node.handler_node) for name, node in self.nodes.items() if node.handler_node]
        drawn = {
            *self.links(),
            *((one.source, to) for one in self.branches.values() for to in one.targets or ()),
        }
        targets: dict[str, list[str]] = {}
        for source, target in (*handled, *self.handler_edges()):
            if (source, target) not in drawn:
                targets.setdefault(source, []).append(target)
        return targets

    def topology(self) -> dict[str, Any]:
        edges = [
            [source if isinstance(source, str) else list(source), target, "static"]
            for source, target in (self.edges if self.shown_edges is None else self.shown_edges)
        ]
        edges += [
            [branch.source, target, "conditional"]
            for branch in self.branches.values()
            for target in dict.fromkeys(branch.targets or ())
        ]
        edges += [
            [name, node.handler_node, "conditional"] for name, node in self.nodes.items() if node.handler_node
        ]
        topology: dict[str, Any] = {"nodes": [node.name for node in self.nodes.values()], "edges": edges}
        if sources := [branch.source for branch in self.branches.values() if branch.targets is None]:
            topology["fanout_sources"] = sources
        if handler_edges := self.handler_edges():
            topology["handler_edges"] = list(map(list, handler_edges))
        return topology
