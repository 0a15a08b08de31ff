"""An incident, planned by a model. Its first plan deploys and is refused; its second one runs.

This is also a registry module for the commands, and their fallback for what another one leaves out.
"""

import json
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel

from grapharc._decision import Decision
from grapharc.observe.trace import TraceRecorder
from grapharc.planner import (
    AdmissionChecker,
    AdmissionLimits,
    CostEstimate,
    EdgePolicy,
    EdgeRule,
    GovernedLoop,
    LoopLimits,
    Materializer,
    NodeBuild,
    NodePolicy,
    NodeRegistry,
    NodeSpec,
    PlannerNode,
)
from grapharc.runtime.budget import Budget
from grapharc.runtime.graph import END, START


class IncidentState(BaseModel):
    goal: str = ""
    # A field that more than one node may write needs a reducer. Each node returns only its own lines.
    notes: Annotated[list[str], operator.add] = []


# Each kind's description, and the most tokens that it may spend.
_KINDS = {
    "triage": ("work out what is wrong", 400),
    "patch": ("write a fix", 2000),
    "verify": ("check that the fix holds", 800),
    "deploy": ("push to production", 200),
}
_NOTES_NEEDED = 3

STATE_SCHEMA = IncidentState
WRITES = {kind: {"notes"} for kind in _KINDS}
MUTATING_KINDS = ("deploy",)


def _note_taker(build: NodeBuild) -> Callable[[Any], dict[str, Any]]:
    def body(state: Any) -> dict[str, Any]:
        return {"notes": [f"{build.name} ran"]}

    body.writes = {"notes"}  # type: ignore[attr-defined]
    return body


def build_registry() -> NodeRegistry:
    return NodeRegistry(
        NodeSpec(
            name=kind,
            description=description,
            worst_case=CostEstimate(tokens=tokens, iterations=1),
            factory=_note_taker,
        )
        for kind, (description, tokens) in _KINDS.items()
    )


def default_edge_policy() -> EdgePolicy:
    """`deploy` is registered, but no edge may lead to it."""
    return EdgePolicy(
        rules=(EdgeRule(action=Decision.DENY, target="deploy"), EdgeRule(action=Decision.ALLOW))
    )


def scripted_planner_replies() -> list[str]:
    return [_chain("triage", "deploy"), _chain("triage", "patch", "verify")]


def _chain(*kinds: str) -> str:
    edges = [{"source": source, "target": target} for source, target in pairwise((START, *kinds, END))]
    return json.dumps({"nodes": [{"name": kind} for kind in kinds], "edges": edges})


def build_loop(
    model: Any,
    *,
    edge_policy: EdgePolicy | None = None,
    node_policy: NodePolicy | None = None,
    trace: TraceRecorder | None = None,
    budget: Budget | None = None,
    limits: LoopLimits | None = None,
    registry: NodeRegistry | None = None,
    state_schema: type[BaseModel] | None = None,
    writes: Mapping[str, Any] | None = None,
    approval: Callable[..., Any] | None = None,
) -> GovernedLoop:
    """A loop whose goal is three notes. It freezes the registry, so no node can widen it."""
    registry = (build_registry() if registry is None else registry).freeze()
    edge_policy = default_edge_policy() if edge_policy is None else edge_policy
    state_schema = state_schema or IncidentState
    writes = WRITES if writes is None else writes
    # Another module's table may grant writes that its nodes never make, so it is not held to the check.
    check_writes = state_schema is IncidentState and writes is WRITES
    return GovernedLoop(
        name="incident_loop",
        planner=PlannerNode(
            model,
            name="incident",
            catalog=registry.catalog(),
            edge_policy=edge_policy,
            node_policy=node_policy,
            trace=trace,
        ),
        checker=AdmissionChecker(
            registry=registry,
            edge_policy=edge_policy,
            node_policy=node_policy,
            limits=AdmissionLimits(require_entry=True),
            state_schema=state_schema if check_writes else None,
            writes=writes if check_writes else None,
            trace=trace,
        ),
        materializer=Materializer(registry=registry, state_schema=state_schema, writes=writes, trace=trace),
        budget=budget,
        limits=limits,
        trace=trace,
        goal_reached=lambda state: len(getattr(state, "notes", ())) >= _NOTES_NEEDED,
        approval=approval,
    )
