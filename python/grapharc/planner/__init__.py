"""A model proposes a graph, a deterministic gate admits or refuses it, and only an admitted graph runs."""

from typing import TYPE_CHECKING

from grapharc._lazy import lazy_reexports

__all__ = [
    "DEFAULT_PLANNER_SYSTEM_PROMPT",
    "PROPOSAL_EXAMPLE",
    "AdmissionChecker",
    "AdmissionLimits",
    "AdmissionRejected",
    "AdmissionResult",
    "AdmissionStatus",
    "Check",
    "CostEstimate",
    "EdgePolicy",
    "EdgeRule",
    "GovernedLoop",
    "LoopLimits",
    "LoopResult",
    "LoopStop",
    "MaterializationError",
    "Materializer",
    "NodeBuild",
    "NodePolicy",
    "NodeRegistry",
    "NodeRule",
    "NodeSpec",
    "NotAdmitted",
    "PlanProposal",
    "Planner",
    "PlannerConfigError",
    "PlannerNode",
    "PlanningOutcome",
    "ProposedEdge",
    "ProposedNode",
    "Rejection",
    "RemainingBudget",
    "RoundRecord",
    "Subgraph",
    "UnadmittedTransition",
]

if TYPE_CHECKING:
    from grapharc.planner.admission import (
        AdmissionChecker,
        AdmissionLimits,
        AdmissionRejected,
        AdmissionResult,
        AdmissionStatus,
        Check,
        CostEstimate,
        EdgePolicy,
        EdgeRule,
        NodePolicy,
        NodeRegistry,
        NodeRule,
        NodeSpec,
        Rejection,
        RemainingBudget,
    )
    from grapharc.planner.loop import GovernedLoop, LoopLimits, LoopResult, LoopStop, Planner, RoundRecord
    from grapharc.planner.materialize import (
        MaterializationError,
        Materializer,
        NodeBuild,
        NotAdmitted,
        UnadmittedTransition,
    )
    from grapharc.planner.proposal import (
        DEFAULT_PLANNER_SYSTEM_PROMPT,
        PROPOSAL_EXAMPLE,
        PlannerConfigError,
        PlannerNode,
        PlanningOutcome,
        PlanProposal,
        ProposedEdge,
        ProposedNode,
        Subgraph,
    )
else:
    # Lazy, so that answering an approval does not wait for LangGraph to load.
    __getattr__ = lazy_reexports(__name__, ("proposal", "admission", "materialize", "loop"))
