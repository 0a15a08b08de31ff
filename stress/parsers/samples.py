"""Valid documents of any size, for the fuzzer to damage and for the clock to time."""

from itertools import pairwise
from typing import Any

from grapharc.cli.project import DEFAULT_REGISTRY

Json = dict[str, Any]

RUN, OTHER_RUN, THREAD = "a", "b", "thread"


def topology(size: int) -> Json:
    kinds = ["triage", "patch", "verify"]
    nodes: list[Json] = [
        {"name": f"n{index}", "kind": kinds[index % 3], "args": {}, "note": "why"} for index in range(size)
    ]
    path = ["__start__", *(node["name"] for node in nodes), "__end__"]
    edges = [{"source": source, "target": target} for source, target in pairwise(path)]
    return {"nodes": nodes, "edges": edges, "rationale": "in turn", "proposal_id": "p", "origin": "me"}


def saved_plan(size: int) -> Json:
    return {"goal": "look", "registry": DEFAULT_REGISTRY, "model": None, "proposal": topology(size)}


def settings() -> Json:
    return {"tenant": "t", "max_rounds": 4, "max_tokens": 50_000, "max_planning_failures": 2} | {
        "max_iterations": 20,
        "max_concurrency": 2,
        "max_seconds": 30.0,
    }


def trace(size: int) -> list[Json]:
    """Two runs of `size` nodes, each with a model call and a subgraph. The second fails in places."""
    return _run(RUN, size, ["end"]) + _run(OTHER_RUN, size, ["end", "error", "interrupt"])


def nested_trace(depth: int) -> list[Json]:
    """Two runs in which each node runs a subgraph that holds the next."""
    events: list[Json] = []
    for run_id in (RUN, OTHER_RUN):
        for step in range(depth):
            origin = {"ts": "2026-01-01", "run_id": run_id, "thread_id": THREAD, "step": step}
            origin |= {"graph": "g" + "/n" * step, "node": "n"}
            events.append(origin | {"phase": "topology", "state_delta": {"nodes": ["n"], "parent": "n"}})
            events.append(origin | {"phase": "start", "state_delta": {"parent_step": step - 1}})
    return events


def _run(run_id: str, size: int, endings: list[str]) -> list[Json]:
    events: list[Json] = []

    def add(graph: str, node: str, phase: str, step: int, **rest: Any) -> None:
        ts = f"2026-01-01T00:00:{len(events) / 1000:06.3f}+00:00"
        origin = {"ts": ts, "run_id": run_id, "thread_id": THREAD, "attempt": 1}
        events.append({**origin, "graph": graph, "node": node, "phase": phase, "step": step, **rest})

    names = [f"n{index}" for index in range(size)]
    edges: list[Any] = [[*pair, "static"] for pair in pairwise(["__start__", *names, "__end__"])]
    edges += [[names[-1], names[0], "conditional"], [names[:2], names[-1], "join"]]
    add(
        "g", "topology", "topology", 0, state_delta={"nodes": names, "edges": edges, "fanout_sources": ["n0"]}
    )
    for index, name in enumerate(names):
        step, child, phase = 2 * index + 1, f"g/{name}", endings[index % len(endings)]
        spend = {"duration_ms": 1.5, "tokens": 7, "cost_usd": 0.01 if index % 2 else None, "model": "m"}
        inner = {"nodes": [f"{name}/x"], "edges": [["__start__", f"{name}/x", "static"]], "parent": name}
        writes = {"notes": [run_id, index], "termination_reason": "done"}
        add("g", name, "start", step)
        add("g", f"{name}:model", "model", step, **spend)
        add(child, "topology", "topology", 0, state_delta=inner)
        add(child, f"{name}/x", "start", step + 1, state_delta={"parent_step": step})
        add(child, f"{name}/x", "end", step + 1, state_delta={"x": 1}, duration_ms=0.5)
        add("g", name, phase, step, state_delta=writes, error="no" if phase == "error" else None, **spend)
    add("g", names[0], "late", 1, tokens=3, model="m")
    return events
