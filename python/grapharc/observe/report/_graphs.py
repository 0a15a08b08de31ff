"""The nodes and edges of each graph in a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from grapharc.observe.metrics import latest_topologies
from grapharc.observe.replay import ReplayedRun
from grapharc.observe.status import node_states
from grapharc.observe.trace import TraceEvent

START, END = "__start__", "__end__"


class Edge(NamedTuple):
    source: str
    target: str
    kind: str  # static, conditional, join, fanout or observed


@dataclass(slots=True)
class Graph:
    name: str
    title: str
    statuses: dict[str, str]  # of every node; START and END have the status "terminal"
    edges: list[Edge]


def graphs_of(run: ReplayedRun) -> list[Graph]:
    events: dict[str, list[TraceEvent]] = {}
    for event in run.events:
        events.setdefault(event.graph, []).append(event)
    topologies = dict(latest_topologies(run.events))
    graphs = (_graph(name, topologies.get(name, {}), own) for name, own in events.items())
    return [graph for graph in graphs if graph.statuses]


def _graph(name: str, topology: dict[str, Any], events: list[TraceEvent]) -> Graph:
    states = node_states(events)
    if topology:
        edges = list(_declared_edges(topology))
        edges += _fanout_edges(topology, events, {edge.target for edge in edges})
    else:
        order = [event.node for event in events if event.phase == "start"] or list(states)
        edges = [Edge(a, b, "observed") for a, b in pairwise(order) if a != b]

    names = [*map(str, _items(topology, "nodes")), *(end for edge in edges for end in edge[:2])]
    statuses = dict.fromkeys([START, *names] if START in names else names, "pending")
    statuses |= {node: state.status for node, state in states.items()}
    last_phases = {e.node: e.phase for e in events if e.phase in ("start", "end", "interrupt")}
    for node, phase in last_phases.items():
        if phase == "interrupt" and statuses.get(node) != "errored":
            statuses[node] = "paused"
    statuses |= {node: "terminal" for node in (START, END) if node in statuses}

    title = f"round {topology['round']}" if topology.get("round") else name
    return Graph(name, title, statuses, list(dict.fromkeys(edges)))


def _items(topology: dict[str, Any], key: str) -> list[Any]:
    value = topology.get(key)
    return value if isinstance(value, list) else []


def _declared_edges(topology: dict[str, Any]) -> Iterator[Edge]:
    for entry in _items(topology, "edges"):
        match entry:
            case [list(sources), target, _]:
                yield from (Edge(str(source), str(target), "join") for source in sources)
            case [source, target, kind]:
                yield Edge(str(source), str(target), "conditional" if kind == "conditional" else "static")


def _fanout_edges(topology: dict[str, Any], events: list[TraceEvent], targets: set[str]) -> Iterator[Edge]:
    """The trace names dispatchers but not their workers.

    A node that ran with no edge leading to it is taken to be a worker of the dispatcher that ended last.
    """
    sources = set(map(str, _items(topology, "fanout_sources")))
    dispatcher = START if START in sources else None
    for event in events:
        if event.phase == "end" and event.node in sources:
            dispatcher = event.node
        elif event.phase == "start" and event.node not in targets and dispatcher not in (None, event.node):
            yield Edge(str(dispatcher), event.node, "fanout")
