"""Proposals, and the node that asks a model for one."""

from grapharc.planner.proposal.node import PlannerConfigError, PlannerNode
from grapharc.planner.proposal.outcome import PlanningOutcome
from grapharc.planner.proposal.prompts import (
    DEFAULT_PLANNER_SYSTEM_PROMPT,
    PROPOSAL_EXAMPLE,
    TEXT_FORMAT_INSTRUCTIONS,
)
from grapharc.planner.proposal.subgraph import (
    MAX_PLAN_EDGES,
    MAX_PLAN_NODES,
    ProposedEdge,
    ProposedNode,
    Subgraph,
)
from grapharc.planner.proposal.tolerant import PlanProposal, SlimEdge, SlimNode

__all__ = [
    "DEFAULT_PLANNER_SYSTEM_PROMPT",
    "MAX_PLAN_EDGES",
    "MAX_PLAN_NODES",
    "PROPOSAL_EXAMPLE",
    "TEXT_FORMAT_INSTRUCTIONS",
    "PlanProposal",
    "PlannerConfigError",
    "PlannerNode",
    "PlanningOutcome",
    "ProposedEdge",
    "ProposedNode",
    "SlimEdge",
    "SlimNode",
    "Subgraph",
]
