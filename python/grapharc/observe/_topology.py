"""The shape of a graph, as its `topology` events give it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from grapharc.observe.trace import TraceEvent

START, END = "__start__", "__end__"


class Edge(NamedTuple):
    source: str
    target: str
    kind: str  # static, conditional or join; the report adds fanout and observed


class Topology(NamedTuple):
    """What can be used of a topology delta. A join is an edge from each of its sources."""

    nodes: list[str]
    edges: list[Edge]
    fanout_sources: list[str]
    # Those that the graph's error handlers declare.
    handler_edges: list[Edge]


def latest_topologies(events: Iterable[TraceEvent]) -> list[tuple[str, dict[str, Any]]]:
    """Each graph with its topology delta. Repeats are merged key by key, and the later value wins."""
    merged: dict[str, dict[str, Any]] = {}
    for event in events:
        if event.phase == "topology" and event.state_delta:
            merged.setdefault(event.graph, {}).update(event.state_delta)
    return list(merged.items())


def title_of(graph: str, delta: Mapping[str, Any]) -> str:
    return f"round {delta['round']}" if delta.get("round") else graph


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
            case [origin, target, declared]:
                sources = origin if isinstance(origin, list | tuple) else [origin]
                unconditional = "join" if len(sources) > 1 else "static"
                kind = declared if declared == "conditional" else unconditional
                edges += (Edge(str(source), str(target), kind) for source in sources)
    return Topology(
        nodes=[str(name) for name in _items(delta.get("nodes")) if name not in (START, END)],
        edges=edges,
        fanout_sources=[str(name) for name in _items(delta.get("fanout_sources"))],
        handler_edges=[
            Edge(str(pair[0]), str(pair[1]), "conditional")
            for pair in _items(delta.get("handler_edges"))
            if isinstance(pair, list | tuple) and len(pair) == 2
        ],
    )


def handler_edges(topology: Topology, events: Iterable[TraceEvent]) -> list[Edge]:
    """Those that error handlers declare or took, unless the graph has that edge anyway."""
    taken = (Edge(event.node, target, "conditional") for event in events for target in _goto(event))
    declared = {edge[:2] for edge in topology.edges}
    return [edge for edge in dict.fromkeys([*topology.handler_edges, *taken]) if edge[:2] not in declared]


def without_handled_starts(events: Iterable[TraceEvent]) -> Iterator[TraceEvent]:
    """The events but for each `start` that an error handler's route accounts for."""
    routed: Counter[str] = Counter()
    # Nor is a retry of such a node, or its own handler, or its return after a pause, a worker.
    handled: set[str] = set()
    again: Counter[str] = Counter()
    for event in events:
        node = event.node
        routed.update(_goto(event))
        if event.phase in ("error", "interrupt") and node in handled:
            again[node] += 1
        elif event.phase == "start" and (owed := again if again[node] else routed)[node]:
            owed[node] -= 1
            handled.add(node)
            continue
        yield event


def _goto(event: TraceEvent) -> Iterable[str]:
    return (event.goto or ()) if event.phase == "end" else ()


def _items(value: object) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else ()
