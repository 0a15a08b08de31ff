"""Whether a run got past its failures."""

from collections import Counter, defaultdict
from typing import Literal

from grapharc.observe._topology import latest_topologies, read_topology, subgraph_hosts
from grapharc.observe.replay import ReplayedRun

Node = tuple[str, str]  # its graph and its name


def recovery(run: ReplayedRun) -> Literal["recovered", "unsure"] | None:
    """`None`, unless something failed and a new execution of the node followed each failure.

    That is how a retry or an error handler shows. But in a fan-out the new execution can be just another
    worker, so it is `unsure` until a node downstream starts. A subgraph counts only through its parent.
    """
    topologies = dict(latest_topologies(run.events))
    subgraphs = subgraph_hosts(topologies)
    sources: defaultdict[Node, set[Node]] = defaultdict(set)
    for graph, delta in topologies.items():
        for edge in read_topology(delta).edges:
            if edge.source != edge.target:
                sources[graph, edge.target].add((graph, edge.source))
    fanning_out = {graph for graph, delta in topologies.items() if delta.get("fanout_sources")}

    started: set[tuple[str, int]] = set()
    unanswered: Counter[Node] = Counter()
    doubtful: set[Node] = set()
    for event in run.events:
        if event.graph in subgraphs:
            continue
        node = event.graph, event.node
        if event.phase == "start":
            started.add((event.graph, event.step))
            unanswered[node] = max(unanswered[node] - 1, 0)
            doubtful -= doubtful & sources[node]
        elif event.phase == "error":
            # A router's failure or a budget's refusal has no start, and nothing retries it.
            if (event.graph, event.step) not in started:
                return None
            unanswered[node] += 1
            if event.graph in fanning_out and not sources[node]:
                doubtful.add(node)
    if unanswered.total() or not any(execution.failed for execution in run.executions):
        return None
    return "unsure" if doubtful else "recovered"
