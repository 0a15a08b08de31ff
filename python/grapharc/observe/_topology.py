"""The shape of a graph, as its `topology` events give it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from grapharc.observe.trace import TraceEvent

START, END = "__start__", "__end__"


class Edge(NamedTuple):
    source: str
    target: str
    conditional: bool


class Topology(NamedTuple):
    """What can be used of a topology delta. A join is an edge from each of its sources."""

    nodes: list[str]
    edges: list[Edge]
    fanout_sources: list[str]


def latest_topologies(events: Iterable[TraceEvent]) -> list[tuple[str, dict[str, Any]]]:
    """Each graph with its topology delta. Repeats are merged key by key, and the later value wins."""
    merged: dict[str, dict[str, Any]] = {}
    for event in events:
        if event.phase == "topology" and event.state_delta:
            merged.setdefault(event.graph, {}).update(event.state_delta)
    return list(merged.items())


def subgraph_hosts(topologies: Mapping[str, Mapping[str, Any]]) -> dict[str, tuple[str, str]]:
    """The graph and the node that run each subgraph."""
    nodes = {graph: set(read_topology(delta).nodes) for graph, delta in topologies.items()}
    name_lengths = set(map(len, topologies))
    hosts = {}
    for graph, delta in topologies.items():
        if isinstance(node := delta.get("parent"), str):
            # A subgraph is named `graph/node`, and either name may hold a slash of its own.
            cut = len(graph)
            while (cut := graph.rfind("/", 0, cut)) > 0:
                # Copying every prefix would be quadratic in a name with many slashes.
                if cut in name_lengths and node in nodes.get(host := graph[:cut], ()):
                    hosts[graph] = host, node
                    break
    return hosts


def read_topology(delta: Mapping[str, Any]) -> Topology:
    edges: list[Edge] = []
    for entry in _items(delta.get("edges")):
        match entry:
            case [[*sources], target, kind]:
                edges += (Edge(str(source), str(target), kind == "conditional") for source in sources)
            case [source, target, kind]:
                edges.append(Edge(str(source), str(target), kind == "conditional"))
    return Topology(
        nodes=[str(name) for name in _items(delta.get("nodes")) if name not in (START, END)],
        edges=edges,
        fanout_sources=[str(name) for name in _items(delta.get("fanout_sources"))],
    )


def _items(value: object) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else ()
