"""Runs every check on every scope of a proposal, and records the verdict."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langgraph.constants import START
from pydantic import BaseModel, ConfigDict

from grapharc._execution.context import RunContext
from grapharc._limits.budget import BudgetMeter
from grapharc._names import public_module
from grapharc.observe.trace import TraceRecorder
from grapharc.planner.admission.conflicts import Writes, write_conflicts
from grapharc.planner.admission.costs import CostEstimate, RemainingBudget
from grapharc.planner.admission.policies import EdgePolicy, NodePolicy
from grapharc.planner.admission.registry import NodeRegistry
from grapharc.planner.admission.scope import ScopeChecks
from grapharc.planner.admission.verdict import (
    AdmissionRejected,
    AdmissionResult,
    AdmissionStatus,
    Check,
    Rejection,
)
from grapharc.planner.proposal import MAX_PLAN_EDGES, MAX_PLAN_NODES, Subgraph
from grapharc.planner.shape import Shape

_RANKS = {check: rank for rank, check in enumerate(Check)}
_APPROVAL_CODES = {"node_needs_approval", "edge_needs_approval"}
_BUDGET_CODES = {
    "tokens": "over_token_budget",
    "iterations": "over_iteration_budget",
    "seconds": "over_time_budget",
}


@public_module("grapharc.planner.admission")
class AdmissionLimits(BaseModel):
    """How deeply a plan may nest, whether it may have a cycle, and whether START must reach every node."""

    model_config = ConfigDict(frozen=True)

    max_depth: int = 1
    require_acyclic: bool = True
    require_entry: bool = False


@public_module("grapharc.planner.admission")
class AdmissionChecker:
    """Judges proposals. It calls no factory and no model, charges nothing, and never edits a proposal.

    `known_nodes` are those of a graph that is already running, as names or as `{name: kind}`.
    With `state_schema` and `writes`, it also refuses parallel writers of a field without a reducer.
    """

    def __init__(
        self,
        *,
        registry: NodeRegistry,
        edge_policy: EdgePolicy,
        node_policy: NodePolicy | None = None,
        limits: AdmissionLimits | None = None,
        known_nodes: Iterable[str] | Mapping[str, str] = (),
        trace: TraceRecorder | None = None,
        name: str = "admission",
        state_schema: type[BaseModel] | None = None,
        writes: Writes | None = None,
    ) -> None:
        if writes and state_schema is None:
            raise ValueError("writes needs state_schema, which tells the fields that have a reducer")
        self.registry = registry
        self.edge_policy = edge_policy
        self.node_policy = node_policy
        self.limits = limits or AdmissionLimits()
        self.known_nodes = frozenset(known_nodes)
        kinds = known_nodes if isinstance(known_nodes, Mapping) else {}
        self.known_kinds: dict[str, str] = {node: kind for node, kind in kinds.items() if kind}
        self.trace = trace
        self.name = name
        self.state_schema = state_schema
        self.writes = None if writes is None else {kind: frozenset(fields) for kind, fields in writes.items()}

    def check(
        self,
        proposal: Subgraph,
        *,
        meter: BudgetMeter | None = None,
        remaining: RemainingBudget | None = None,
        parent_depth: int = 0,
        ctx: RunContext | None = None,
    ) -> AdmissionResult:
        """Report everything that is wrong with `proposal`. `remaining` outranks `meter`."""
        if parent_depth < 0:
            raise ValueError(f"parent_depth cannot be negative, got {parent_depth}")
        if remaining is None:
            remaining = RemainingBudget() if meter is None else RemainingBudget.from_meter(meter)
        depth = parent_depth + proposal.nesting_depth()

        checks_run: tuple[Check, ...] = (Check.BUDGET,)
        worst_case, complete = CostEstimate(), False
        if not (rejections := list(_oversize(proposal))):
            checks_run = self._checks()
            worst_case, complete = self._worst_case(proposal)
            rejections = [
                *self._objections(proposal),
                *_overspending(worst_case, remaining),
                *self._excess_depth(proposal, depth),
            ]
        result = AdmissionResult(
            status=_status(rejections),
            proposal_id=proposal.proposal_id,
            fingerprint=proposal.fingerprint(),
            rejections=tuple(sorted(rejections, key=lambda one: (_RANKS[one.check], one.subject))),
            checks_run=checks_run,
            worst_case=worst_case,
            worst_case_complete=complete,
            remaining=remaining,
            depth=depth,
            node_count=proposal.node_count(),
        )
        self._record(result, proposal, ctx)
        return result

    def admit(self, proposal: Subgraph, **kwargs: Any) -> Subgraph:
        """Return `proposal` if `check` admits it, and raise `AdmissionRejected` otherwise."""
        result = self.check(proposal, **kwargs)
        if not result.admitted:
            raise AdmissionRejected(result)
        return proposal

    def _checks(self) -> tuple[Check, ...]:
        checks = [Check.REGISTRY, Check.ARGS, Check.POLICY, Check.BUDGET, Check.DEPTH]
        if self.limits.require_entry:
            checks.append(Check.REACHABILITY)
        if self.limits.require_acyclic:
            checks.append(Check.ACYCLICITY)
        return tuple(checks)

    def _objections(self, proposal: Subgraph) -> Iterator[Rejection]:
        for path, _, scope in proposal.scopes():
            checks = ScopeChecks(path, scope, self.known_nodes, self.known_kinds)
            yield from checks.registration(self.registry)
            yield from checks.endpoints()
            yield from checks.arguments(self.registry)
            if self.node_policy is not None:
                yield from checks.node_policy(self.node_policy)
            yield from checks.edge_policy(self.edge_policy)
            if self.limits.require_entry:
                yield from checks.reachability()
            if self.limits.require_acyclic:
                yield from checks.acyclicity()
        if self.state_schema is not None:
            yield from write_conflicts(proposal, self.state_schema, self.writes)

    def _worst_case(self, proposal: Subgraph) -> tuple[CostEstimate, bool]:
        total, complete = CostEstimate(), True
        for _, _, scope in proposal.scopes():
            targets = {edge.target for edge in scope.edges}
            entered = [name for name in targets if name == START or name in self.known_nodes]
            shape = Shape(scope, running=self.known_nodes, through=entered)
            # Nothing but the budget ends a cycle.
            complete &= shape.steps is not None
            executions = shape.walk_lengths()
            for node in scope.nodes:
                if (spec := self.registry.get(node.kind)) is None:
                    complete = False
                else:
                    already_running = node.name in self.known_nodes
                    total += spec.worst_case * max(executions.get(node.name, 0) + already_running, 1)
        return total, complete

    def _excess_depth(self, proposal: Subgraph, depth: int) -> Iterator[Rejection]:
        if depth > self.limits.max_depth:
            yield Rejection(
                check=Check.DEPTH,
                code="too_deep",
                subject=proposal.proposal_id,
                detail=f"the plan reaches depth {depth}, and the limit is {self.limits.max_depth}",
                remedy="Propose a flat plan, with no subgraph inside a node.",
            )

    def _record(self, result: AdmissionResult, proposal: Subgraph, ctx: RunContext | None) -> None:
        if self.trace is None:
            return
        self.trace.event(
            run_id=ctx.run_id if ctx else result.proposal_id,
            graph=ctx.graph if ctx else self.name,
            thread_id=ctx.thread_id if ctx else None,
            attempt=ctx.attempt if ctx else 1,
            step=ctx.next_step() if ctx else 0,
            node=f"{self.name}:{result.proposal_id}",
            phase="admission",
            state_delta={
                "status": result.status.value,
                "fingerprint": result.fingerprint,
                "origin": proposal.origin,
                "nodes": result.node_count,
                "depth": result.depth,
                "checks_run": [check.value for check in result.checks_run],
                "failed_checks": [check.value for check in result.failed_checks()],
                "worst_case": result.worst_case.model_dump(),
            },
            error="; ".join(f"{one.check}/{one.code}" for one in result.rejections) or None,
        )


def _oversize(proposal: Subgraph) -> Iterator[Rejection]:
    edges = sum(len(scope.edges) for _, _, scope in proposal.scopes())
    sizes = {"nodes": (proposal.node_count(), MAX_PLAN_NODES), "edges": (edges, MAX_PLAN_EDGES)}
    for part, (count, limit) in sizes.items():
        if count > limit:
            yield Rejection(
                check=Check.BUDGET,
                code="plan_too_large",
                subject=part,
                detail=f"the plan has {count} {part}, and the limit is {limit}",
                remedy="Split the work over several plans.",
            )


def _overspending(worst_case: CostEstimate, remaining: RemainingBudget) -> Iterator[Rejection]:
    for resource, code in _BUDGET_CODES.items():
        needed, left = getattr(worst_case, resource), getattr(remaining, resource)
        if left is not None and needed > left:
            yield Rejection(
                check=Check.BUDGET,
                code=code,
                subject=resource,
                detail=f"the plan may need {needed} {resource}, with {left} left",
                remedy="Propose fewer or cheaper nodes.",
            )


def _status(rejections: list[Rejection]) -> AdmissionStatus:
    if not rejections:
        return AdmissionStatus.ADMITTED
    if all(rejection.code in _APPROVAL_CODES for rejection in rejections):
        return AdmissionStatus.NEEDS_APPROVAL
    return AdmissionStatus.REJECTED
