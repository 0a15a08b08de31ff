"""The kinds of node that a planner may use here, and the rules that it must keep.

    grapharc plan "describe this folder" --scripted    # or --model ollama/qwen3:8b
    grapharc go

To add a kind, write its body, then list it in `build_registry` and in `WRITES`.
"""

import json
import operator
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel

from grapharc.harness.permissions import Decision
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
    NodePolicy,
    NodeRegistry,
    NodeSpec,
    PlannerNode,
)
from grapharc.runtime.budget import Budget
from grapharc.runtime.graph import END, START


class State(BaseModel):
    goal: str = ""
    # A field that more than one node may write needs a reducer, because a plan can run those nodes
    # in the same step. `operator.add` joins their lists, so each node returns only its own lines.
    notes: Annotated[list[str], operator.add] = []
    report: str = ""


STATE_SCHEMA = State

# The fields that each kind may write. Any other write fails the node.
WRITES = {"gather": {"notes"}, "analyse": {"notes"}, "report": {"notes", "report"}, "apply": {"notes"}}

# Refuse a plan whose parallel nodes may write one field that has no reducer.
CHECK_WRITE_CONFLICTS = True

# The kinds that change things outside the state. A plan that uses one is marked `mutating`.
MUTATING_KINDS = ("apply",)

Update = dict[str, Any]


def gather(state: State) -> Update:
    names = [path.name for path in visible_entries()]
    return {"notes": [f"gather: {len(names)} entries, starting with {', '.join(names[:20])}"]}


def analyse(state: State) -> Update:
    suffixes = Counter(path.suffix or "no suffix" for path in visible_entries() if path.is_file())
    counts = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(10))
    return {"notes": [f"analyse: files by type: {counts or 'none'}"]}


def reporter(model: Any) -> Callable[[State], Update]:
    def report(state: State) -> Update:
        text = "\n".join([f"Goal: {state.goal}", *state.notes])
        # A scripted model holds the planner's replies and has none to spare.
        if model is not None and "Scripted" not in type(model).__name__:
            text = (
                model.invoke(f"Write a short report on this goal, from these notes.\n\n{text}").text or text
            )
        return {"report": text, "notes": [f"report: written from {len(state.notes)} note(s)"]}

    return report


def apply(state: State) -> Update:
    return {"notes": ["apply: changed nothing; put the real change here"]}


def visible_entries() -> list[Path]:
    return sorted(path for path in Path.cwd().iterdir() if not path.name.startswith((".", "__")))


def build_registry(model: Any = None) -> NodeRegistry:
    """The planner reads the descriptions. The gate adds up the tokens before anything runs."""

    def kind(name: str, body: Callable[[State], Any], tokens: int, description: str) -> NodeSpec:
        worst_case = CostEstimate(tokens=tokens, iterations=1)
        return NodeSpec(name=name, description=description, worst_case=worst_case, factory=lambda build: body)

    return NodeRegistry(
        [
            kind("gather", gather, 400, "list what the working directory holds"),
            kind("analyse", analyse, 800, "count its files by type"),
            kind("report", reporter(model), 2500, "write the final report from the notes; use it once, last"),
            kind("apply", apply, 500, "make a change"),
        ]
    )


def default_edge_policy() -> EdgePolicy:
    """Deny beats allow. Remove the first rule to let plans use `apply`."""
    return EdgePolicy(
        rules=(
            EdgeRule(action=Decision.DENY, target="apply", reason="this project allows no changes yet"),
            EdgeRule(action=Decision.ALLOW),
        )
    )


def scripted_planner_replies() -> list[str]:
    """What `--scripted` proposes: a plan that is refused, then one that is admitted."""

    def chain(*names: str) -> str:
        edges = [{"source": source, "target": target} for source, target in pairwise([START, *names, END])]
        return json.dumps({"nodes": [{"name": name} for name in names], "edges": edges})

    return [chain("gather", "apply"), chain("gather", "analyse", "report")]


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
    writes: dict[str, set[str]] | None = None,
    approval: Any = None,
) -> GovernedLoop:
    """Propose, admit and execute, until there is a report."""
    registry = (registry or build_registry(model)).freeze()
    edge_policy = edge_policy or default_edge_policy()
    state_schema = state_schema or State
    writes = WRITES if writes is None else writes
    return GovernedLoop(
        name="my_loop",
        planner=PlannerNode(
            model, catalog=registry.catalog(), edge_policy=edge_policy, node_policy=node_policy, trace=trace
        ),
        checker=AdmissionChecker(
            registry=registry,
            edge_policy=edge_policy,
            node_policy=node_policy,
            limits=AdmissionLimits(require_entry=True),
            state_schema=state_schema if CHECK_WRITE_CONFLICTS else None,
            writes=writes if CHECK_WRITE_CONFLICTS else None,
            trace=trace,
        ),
        materializer=Materializer(registry=registry, state_schema=state_schema, writes=writes, trace=trace),
        goal_reached=lambda state: bool(getattr(state, "report", "")),
        budget=budget,
        limits=limits,
        trace=trace,
        approval=approval,
    )
