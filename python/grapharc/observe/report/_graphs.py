"""The nodes and edges of each graph in a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from grapharc.observe._pairing import split_graphs
from grapharc.observe._topology import (
    END,
    START,
    Edge,
    handler_edges,
    latest_topologies,
    read_topology,
    subgraph_hosts,
    title_of,
    without_handled_starts,
)
from grapharc.observe.replay import ReplayedRun
from grapharc.observe.status import node_states
from grapharc.observe.trace import TraceEvent


@dataclass(slots=True)
class Graph:
    name: str
    title: str
    statuses: dict[str, str]  # of every node; START and END have the status "terminal"
    edges: list[Edge]
    host: tuple[str, str] | None  # the graph and the node that run a subgraph


def graphs_of(run: ReplayedRun) -> list[Graph]:
    events = split_graphs(run.events)
    topologies = dict(latest_topologies(run.events))
    hosts = subgraph_hosts(topologies)
    graphs = (_graph(name, topologies.get(name, {}), own, hosts.get(name)) for name, own in events.items())
    return [graph for graph in graphs if graph.statuses]


def _graph(
    name: str, topology: dict[str, Any], events: list[TraceEvent], host: tuple[str, str] | None
) -> Graph:
    states = node_states(events)
    declared = read_topology(topology)
    if topology:
        edges = list(declared.edges)
        edges += _fanout_edges(set(declared.fanout_sources), events, {edge.target for edge in edges})
        edges += handler_edges(declared, events)
    else:
        order = [event.node for event in events if event.phase == "start"] or list(states)
        edges = [Edge(a, b, "observed") for a, b in pairwise(order) if a != b]

    names = [*declared.nodes, *(end for edge in edges for end in edge[:2])]
    statuses = dict.fromkeys([START, *names] if START in names else names, "pending")
    statuses |= {node: state.status for node, state in states.items()}
    last_phases = {e.node: e.phase for e in events if e.phase in ("start", "end", "interrupt")}
    for node, phase in last_phases.items():
        if phase == "interrupt" and statuses.get(node) != "errored":
            statuses[node] = "paused"
    statuses |= {node: "terminal" for node in (START, END) if node in statuses}

    return Graph(name, title_of(name, topology), statuses, list(dict.fromkeys(edges)), host)


def _fanout_edges(sources: set[str], events: list[TraceEvent], targets: set[str]) -> Iterator[Edge]:
    """The trace names dispatchers but not their workers.

    A node that ran with no edge leading to it is taken to be a worker of the dispatcher that ended last.
    """
    dispatcher = START if START in sources else None
    for event in without_handled_starts(events):
        if event.phase == "end" and event.node in sources:
            dispatcher = event.node
        elif event.phase == "start" and event.node not in targets and dispatcher not in (None, event.node):
            yield Edge(str(dispatcher), event.node, "fanout")
