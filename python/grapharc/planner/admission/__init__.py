"""The gate: deterministic checks that admit or refuse a proposal before any of it is built."""

from grapharc.planner.admission.checker import AdmissionChecker, AdmissionLimits
from grapharc.planner.admission.conflicts import write_conflicts
from grapharc.planner.admission.costs import CostEstimate, RemainingBudget
from grapharc.planner.admission.policies import EdgePolicy, EdgeRule, NodePolicy, NodeRule
from grapharc.planner.admission.registry import NodeRegistry, NodeSpec
from grapharc.planner.admission.verdict import (
    AdmissionRejected,
    AdmissionResult,
    AdmissionStatus,
    Check,
    Rejection,
)

__all__ = [
    "AdmissionChecker",
    "AdmissionLimits",
    "AdmissionRejected",
    "AdmissionResult",
    "AdmissionStatus",
    "Check",
    "CostEstimate",
    "EdgePolicy",
    "EdgeRule",
    "NodePolicy",
    "NodeRegistry",
    "NodeRule",
    "NodeSpec",
    "Rejection",
    "RemainingBudget",
    "write_conflicts",
]
