"""Plans written as text, and a small registry to admit and build them with."""

import operator
from itertools import pairwise
from typing import Annotated

from langgraph.constants import END, START
from pydantic import BaseModel

from grapharc.planner.admission import AdmissionChecker, CostEstimate, EdgePolicy, NodeRegistry, NodeSpec
from grapharc.planner.materialize import Materializer
from grapharc.planner.proposal import Subgraph

WRITES = {"step": {"ran"}, "report": {"ran", "report"}, "score": {"ran", "score"}}


class State(BaseModel):
    ran: Annotated[list[str], operator.add] = []
    report: str = ""
    score: str = ""


def plan(*paths, **kinds):
    """`plan("START a b", "a END", b="report")`. A node's kind is `step` unless it is given."""
    walks = [[{"START": START, "END": END}.get(name, name) for name in path.split()] for path in paths]
    names = dict.fromkeys(name for walk in walks for name in walk if name not in (START, END))
    return Subgraph(
        nodes=[{"name": name, "kind": kinds.get(name, "step")} for name in names],
        edges=[{"source": source, "target": target} for walk in walks for source, target in pairwise(walk)],
    )


def registry(**bodies):
    """Unless `bodies` has one for its name, a node writes that name to every field of its kind."""

    def factory(build):
        update = dict.fromkeys(WRITES[build.kind], build.name) | {"ran": [build.name]}
        return bodies.get(build.name, lambda state: update)

    cost = CostEstimate(tokens=100, iterations=1, seconds=0.5)
    return NodeRegistry(NodeSpec(name=kind, factory=factory, worst_case=cost) for kind in WRITES)


def checker(**options):
    return AdmissionChecker(**{"registry": registry(), "edge_policy": EdgePolicy(default="allow")} | options)


def build(proposal, *, limits=None, checkpointer=None, **options):
    options = {"registry": registry(), "state_schema": State, "writes": WRITES} | options
    verdict = checker(limits=limits).check(proposal)
    return Materializer(**options).materialize(verdict, proposal, checkpointer=checkpointer)
