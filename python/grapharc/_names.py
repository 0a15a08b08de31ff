"""The names under which checkpoints store our classes.

A checkpoint holds a class's `__module__`, so that must not follow the class from file to file.
"""

from collections.abc import Callable, Collection
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)
StoredName = tuple[str, ...]

# Version 0.2.0 stored these under the module that defined them, which has to stay importable.
_FORMER_MODULES = (
    (
        "grapharc.observe._cost_records",
        "grapharc.observe.cost",
        "ModelCallCost NodeCost RateCard RunCost ThreadCost",
    ),
    ("grapharc.observe._diff", "grapharc.observe.replay", "NodeDiff PathOp RunDiff"),
    ("grapharc.observe._event", "grapharc.observe.trace", "TraceEvent"),
    ("grapharc.observe._replay", "grapharc.observe.replay", "NodeExecution ReplayedRun"),
    ("grapharc.observe._spans", "grapharc.observe.otel", "Span"),
    ("grapharc.planner.admission.checker", "grapharc.planner.admission", "AdmissionLimits"),
    ("grapharc.planner.admission.costs", "grapharc.planner.admission", "CostEstimate RemainingBudget"),
    (
        "grapharc.planner.admission.policies",
        "grapharc.planner.admission",
        "EdgePolicy EdgeRule NodePolicy NodeRule",
    ),
    ("grapharc.planner.admission.registry", "grapharc.planner.admission", "NodeSpec"),
    (
        "grapharc.planner.admission.verdict",
        "grapharc.planner.admission",
        "AdmissionResult AdmissionStatus Check Rejection",
    ),
    ("grapharc.planner.loop.records", "grapharc.planner.loop", "LoopLimits LoopResult LoopStop RoundRecord"),
    ("grapharc.planner.materialize.materializer", "grapharc.planner.materialize", "NodeBuild"),
    ("grapharc.planner.proposal.outcome", "grapharc.planner.proposal", "PlanningOutcome"),
    ("grapharc.planner.proposal.subgraph", "grapharc.planner.proposal", "ProposedEdge ProposedNode Subgraph"),
    ("grapharc.planner.proposal.tolerant", "grapharc.planner.proposal", "PlanProposal SlimEdge SlimNode"),
    ("grapharc.profiling._report", "grapharc.profiling", "Profile"),
    ("grapharc.runtime.meter", "grapharc.runtime.budget", "Budget"),
)
_SYNONYMS: list[set[StoredName]] = [
    {(former, name), (public, name)} for former, public, names in _FORMER_MODULES for name in names.split()
]


def public_module(module: str) -> Callable[[_Class], _Class]:
    """Give a class the module that programs import it from."""

    def pin(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return pin


def missing_synonyms(allowed: Collection[StoredName]) -> set[StoredName]:
    """The other stored name of each class of ours that `allowed` has under one name only."""
    return set().union(*(pair for pair in _SYNONYMS if not pair.isdisjoint(allowed))).difference(allowed)
