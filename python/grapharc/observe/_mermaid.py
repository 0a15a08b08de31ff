"""A run as a Mermaid flowchart."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

from grapharc.observe._pairing import ENDING_PHASES, pair_events, split_graphs
from grapharc.observe._replay import Source, events_of
from grapharc.observe._topology import (
    END,
    START,
    Topology,
    handler_edges,
    latest_topologies,
    read_topology,
    subgraph_hosts,
    title_of,
    without_handled_starts,
)
from grapharc.observe.status import node_states
from grapharc.observe.trace import TraceEvent

_LABEL_LENGTH = 120
# By default, Mermaid refuses to draw more edges than this.
_MAX_EDGES = 500
_CONTROLS = map(chr, (*range(0x20), *range(0x7F, 0xA0)))
_ENTITIES = {ord(each): f"#{ord(each)};" for each in (*"[]{}()<>;", *_CONTROLS)} | {ord('"'): "#quot;"}
_CLASS_DEFINITIONS = (
    "classDef done fill:#d3f2d3,stroke:#2f7d32",
    "classDef running fill:#fff3cd,stroke:#b8860b",
    "classDef pending fill:#eeeeee,stroke:#999999,color:#666666",
    "classDef errored fill:#f8d7da,stroke:#b02a37",
)
_PLANNING_PHASES = frozenset({"plan", "admission", "round"})
_UNDRAWN_PHASES = _PLANNING_PHASES | {"topology", "approval_request", "approval_response", "late"}


def to_mermaid(recorder: Source, run_id: str) -> str:
    """The run's graphs with each node's status, or the path it took if it recorded no topology.

    Raises `ReplayError` if the trace has no event of the run.
    """
    events = events_of(recorder, run_id)
    topologies = latest_topologies(events)
    lines = _graphs(topologies, events) if topologies else dict.fromkeys(_path(events))
    return "\n  ".join(["flowchart TD", *lines])


def _label(text: str) -> str:
    escaped = " ".join(text.split())[:_LABEL_LENGTH].translate(_ENTITIES)
    # A backtick after the opening quote would start Markdown.
    return f'"#96;{escaped[1:]}"' if escaped.startswith("`") else f'"{escaped}"'


def _error_line(node: str, number: int, event: TraceEvent) -> str:
    return f"{node} -.->|error| err{number}{{{_label(event.error or 'error')}}}"


class _Names:
    """The ids of one graph's nodes, numbered by first mention."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._numbers: dict[tuple[str, int | None], int] = {}

    def id(self, node: str, step: int | None = None) -> str:
        return f"{self._prefix}n{self._numbers.setdefault((node, step), len(self._numbers))}"

    def box(self, node: str, step: int | None = None) -> str:
        return f"{self.id(node, step)}[{_label(node)}]"

    def junction(self) -> str:
        return f"{self._prefix}fan((fan-out))"

    def shape(self, node: str) -> str:
        if node == START:
            return f"{self._prefix}start((start))"
        return f"{self._prefix}fin((end))" if node == END else self.box(node)


def _graphs(topologies: list[tuple[str, dict[str, Any]]], events: list[TraceEvent]) -> Iterator[str]:
    by_graph = split_graphs(events)
    clustered = len(topologies) > 1
    error_numbers = count()
    ids_by_status: defaultdict[str, list[str]] = defaultdict(list)
    hosts = subgraph_hosts(dict(topologies))
    drawn: dict[str, tuple[int, _Names]] = {}
    previous_round = None
    for place, (graph, delta) in enumerate(topologies):
        topology, states = read_topology(delta), node_states(by_graph[graph])
        names = _Names(f"g{place}_" if clustered else "")
        drawn[graph] = place, names
        lines = [names.box(node) for node in topology.nodes]
        lines += (
            _error_line(names.shape(event.node), next(error_numbers), event)
            for event in by_graph[graph]
            if event.phase == "error"
        )
        lines += _edges(topology, by_graph[graph], names)
        if clustered:
            yield f"subgraph cluster{place}[{_label(title_of(graph, delta))}]"
            yield from (f"  {line}" for line in dict.fromkeys(lines))
            yield "end"
            if graph not in hosts:
                if previous_round is not None:
                    yield f"cluster{previous_round} -.->|state| cluster{place}"
                previous_round = place
        else:
            yield from dict.fromkeys(lines)
        for node in dict.fromkeys(topology.nodes):
            ids_by_status[states[node].status if node in states else "pending"].append(names.id(node))
    for graph, (host, node) in hosts.items():
        yield f"{drawn[host][1].id(node)} -.->|runs| cluster{drawn[graph][0]}"
    yield from _CLASS_DEFINITIONS
    yield from (f"class {','.join(ids)} {status}" for status, ids in ids_by_status.items())


def _edges(topology: Topology, events: list[TraceEvent], names: _Names) -> Iterator[str]:
    for source, target, kind in (*topology.edges, *handler_edges(topology, events)):
        yield f"{names.shape(source)} {'-.->' if kind == 'conditional' else '-->'} {names.shape(target)}"
    yield from _fanout_edges(topology, events, names)


def _fanout_edges(topology: Topology, events: list[TraceEvent], names: _Names) -> Iterator[str]:
    """A fan-out declares no targets. A node that started with no edge or handler to lead there is one."""
    sources, targets = topology.fanout_sources, {edge.target for edge in topology.edges}
    started = {event.node for event in without_handled_starts(events) if event.phase == "start"}
    workers = [node for node in topology.nodes if node not in targets and node in started]
    if len(sources) * len(workers) > max(_MAX_EDGES, len(sources) + len(workers)):
        yield from (f"{names.shape(source)} -.-> {names.junction()}" for source in sources)
        yield from (f"{names.junction()} -.-> {names.box(node)}" for node in workers)
        return
    for source in sources:
        yield from (f"{names.shape(source)} -.-> {names.box(node)}" for node in workers if node != source)


def _path(events: list[TraceEvent]) -> Iterator[str]:
    chain = [event for event in events if event.phase in ENDING_PHASES] or _loose_work(events)
    if not chain:
        planned = any(event.phase in _PLANNING_PHASES for event in events)
        yield 'none["no graph ran: no proposal was admitted and built"]' if planned else 'empty["no events"]'
        return
    box = _Names().box
    yield f"start((start)) --> {box(chain[0].node, chain[0].step)}"
    for place, event in enumerate(chain):
        if event.phase == "error":
            yield _error_line(box(event.node, event.step), place, event)
    for earlier, later in pairwise(chain):
        if earlier.phase != "error":
            yield f"{box(earlier.node, earlier.step)} --> {box(later.node, later.step)}"


def _loose_work(events: list[TraceEvent]) -> list[TraceEvent]:
    """What ran outside any node, such as an agent that was called by hand."""
    _, orphans = pair_events(events)
    work = [event for event in orphans if event.phase not in _UNDRAWN_PHASES]
    return work if any(event.phase != "stop" for event in work) else []
