"""Refusing an oversized plan before paying to validate it."""

from typing import Any

from grapharc.planner.proposal.subgraph import MAX_PLAN_EDGES, MAX_PLAN_NODES


def check_size(plan: Any) -> None:
    """Raise `ValueError` for an oversized plan, given as a model or as the data for one."""
    nodes = edges = 0
    pending = [plan]
    while pending:
        scope = pending.pop()
        members = _items(scope, "nodes")
        nodes += len(members)
        edges += len(_items(scope, "edges"))
        if nodes > MAX_PLAN_NODES or edges > MAX_PLAN_EDGES:
            raise ValueError(
                f"the plan is too large: the limit is {MAX_PLAN_NODES} nodes and {MAX_PLAN_EDGES} edges"
            )
        pending += filter(None, (_part(node, "subgraph") for node in members))


def _part(whole: Any, name: str) -> Any:
    return whole.get(name) if isinstance(whole, dict) else getattr(whole, name, None)


def _items(whole: Any, name: str) -> list[Any] | tuple[Any, ...]:
    part = _part(whole, name)
    return part if isinstance(part, list | tuple) else ()
