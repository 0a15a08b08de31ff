"""The gate: deterministic checks that admit or refuse a proposal before any of it is built.

A node's `name` is only a label. Registration, policy, cost and writes go by its `kind`. Rules are `fnmatch`
patterns over kinds. Deny rules are tried first, then ask, then allow, and with no match the policy's
`default` applies, which is deny. A plan whose only codes end in `needs_approval` has that status, and is not
admitted.

| Code | When |
|---|---|
| `unregistered_node` | The kind is not registered |
| `name_collides_with_existing_node` | The name is in `known_nodes` |
| `sentinel_wrong_direction`, `unknown_edge_endpoint` | An edge leaves END, enters START, or names no node |
| `args_schema_violation` | The args fail the kind's `args_schema` |
| `node_denied`, `edge_denied` | A policy says deny |
| `node_needs_approval`, `edge_needs_approval` | A policy says ask |
| `unresolved_endpoint_kind` | An endpoint has no known kind |
| `write_conflict` | Two nodes of one step may write a field that has no reducer |
| `over_token_budget`, `over_iteration_budget`, `over_time_budget` | The worst case exceeds what is left |
| `plan_too_large` | It has over 10,000 nodes or 50,000 edges. No other check then runs |
| `too_deep` | Nesting exceeds `max_depth` |
| `cycle` | There is a cycle, unless `require_acyclic=False` |
| `no_entry_edge`, `unreachable_node` | With `require_entry=True`, START does not lead to every node |

The worst case adds up each kind's `worst_case`, once for each length of path that leads to the node, so it
errs high at a join. It cannot see the `Send`s that a body makes, so include those in the sender's figure. For
a cycle it covers one step more than the plan has nodes.
"""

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
