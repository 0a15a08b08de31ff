"""What the page's scripts are given: the run's totals, its drawn graphs, its nodes and its bars."""

from collections.abc import Sequence
from typing import Any

from grapharc.observe._calls import estimated_tokens
from grapharc.observe._replay import NodeExecution
from grapharc.observe._topology import START
from grapharc.observe._values import known_total
from grapharc.observe.replay import ReplayedRun
from grapharc.observe.report._graphs import Graph, graphs_of
from grapharc.observe.report._layout import draw
from grapharc.observe.report._recovery import recovery
from grapharc.observe.report._story import as_json, story_of
from grapharc.observe.report._timeline import Bar, finite, most_at_once, place_bars
from grapharc.observe.trace import TraceEvent

Json = dict[str, Any]

_STATUS_BY_PHASE = {"start": "running", "end": "done", "error": "errored", "interrupt": "paused"}
_TERMINAL_SIZE = (56, 22)
_NODE_HEIGHT = 46
_NODE_WIDTHS = (150, 260)


def page_data(run: ReplayedRun, thread: Sequence[ReplayedRun] = ()) -> Json:
    graphs = graphs_of(run)
    nodes: list[Json] = []
    node_ids: dict[tuple[str, str], int] = {}
    for position, graph in enumerate(graphs):
        for name, status in graph.statuses.items():
            if status != "terminal":
                node_ids[graph.name, name] = len(nodes)
                nodes.append({"name": name, "graph": position, "status": status})
    bars = place_bars(run)
    bar_ids = {id(bar): position for position, bar in enumerate(bars)}
    spenders: list[NodeExecution | TraceEvent] = [*run.executions, *run.orphan_sub_events]

    return {
        "run": run.run_id,
        "graph": run.graph,
        "thread": run.thread_id,
        "began": run.events[0].ts if run.events else None,
        "actor": run.actor,
        "outcome": run.outcome,
        "story": story_of(thread or [run]),
        "stopped": run.termination_reason,
        "tokens": run.tokens,
        "estimated": estimated_tokens(run.events) or None,
        "cost": finite(known_total(each.cost_usd for each in spenders)),
        "graphs": [_drawn(graph, node_ids) for graph in graphs],
        "nodes": nodes,
        "bars": [_bar(bar, node_ids, bar_ids) for bar in bars],
        "atOnce": most_at_once(bars),
        "recovery": recovery(run),
    }


def _drawn(graph: Graph, node_ids: dict[tuple[str, str], int]) -> Json:
    index = {name: position for position, name in enumerate(graph.statuses)}
    sizes = [_TERMINAL_SIZE if status == "terminal" else _size(n) for n, status in graph.statuses.items()]
    links = [(index[edge.source], index[edge.target]) for edge in graph.edges]
    drawing = draw(sizes, links)
    return {
        "title": graph.title,
        "host": node_ids.get(graph.host) if graph.host else None,
        "width": round(drawing.width),
        "height": round(drawing.height),
        "boxes": [
            {"rect": [round(x), round(y), *size]}
            | (
                {"node": node_ids[graph.name, name]}
                if (graph.name, name) in node_ids
                else {"terminal": "start" if name == START else "end"}
            )
            for name, (x, y), size in zip(index, drawing.corners, sizes, strict=True)
        ],
        "edges": [
            {"from": source, "to": target, "kind": edge.kind, "path": path}
            for edge, (source, target), path in zip(graph.edges, links, drawing.paths, strict=True)
        ],
    }


def _size(name: str) -> tuple[int, int]:
    narrowest, widest = _NODE_WIDTHS
    return min(max(48 + 8 * len(name), narrowest), widest), _NODE_HEIGHT


def _bar(bar: Bar, node_ids: dict[tuple[str, str], int], bar_ids: dict[int, int]) -> Json:
    event, execution = bar.event, bar.execution
    fields = _event(event) | {
        "status": _STATUS_BY_PHASE[event.phase] if execution else "event",
        "start": round(bar.start, 4),
        "end": round(bar.end, 4),
        "lane": bar.lane,
    }
    if bar.parent:
        fields["parent"] = bar_ids[id(bar.parent)]
        if event.phase == "start":
            fields.pop("writes", None)  # only the link
    if (execution or event.phase == "late") and (event.graph, event.node) in node_ids:
        fields["node"] = node_ids[event.graph, event.node]
    for key, entries in (
        (("questions", execution.questions), ("answers", execution.answers)) if execution else ()
    ):
        if entries:
            fields[key] = [as_json(entry.get("value")) for entry in entries]
    if execution and (inner := [_event(sub) for sub in execution.sub_events if sub.phase != "topology"]):
        fields["inner"] = inner
    return fields


def _event(event: TraceEvent) -> Json:
    fields = {
        "name": event.node,
        "phase": event.phase,
        "step": event.step,
        "attempt": event.attempt if event.attempt != 1 else None,
        "ms": finite(event.duration_ms),
        "tokens": event.tokens or None,
        "estimated": estimated_tokens([event]) or None,
        "cost": finite(event.cost_usd),
        "model": event.model,
        "error": event.error,
        "writes": [(key, as_json(value)) for key, value in (event.state_delta or {}).items()] or None,
    }
    return {key: value for key, value in fields.items() if value is not None}
