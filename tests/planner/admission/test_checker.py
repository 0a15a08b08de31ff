import pytest
from langgraph.constants import END, START
from pydantic import BaseModel

from grapharc.planner.admission import (
    AdmissionLimits,
    AdmissionRejected,
    Check,
    CostEstimate,
    EdgePolicy,
    EdgeRule,
    NodePolicy,
    NodeRegistry,
    NodeRule,
    NodeSpec,
    RemainingBudget,
)
from grapharc.planner.proposal import MAX_PLAN_EDGES, MAX_PLAN_NODES, ProposedEdge, ProposedNode, Subgraph
from grapharc.runtime.budget import Budget, BudgetMeter
from tests.support.plans import checker, plan, registry

CYCLES_ALLOWED = AdmissionLimits(require_acyclic=False)


def objections(result):
    return [(rejection.code, rejection.subject) for rejection in result.rejections]


def test_a_sound_plan_is_admitted():
    proposal = plan("START a b END")
    result = checker(limits=AdmissionLimits(require_entry=True)).check(proposal)
    assert result.admitted
    assert (result.fingerprint, result.node_count, result.depth) == (proposal.fingerprint(), 2, 1)
    assert result.worst_case == CostEstimate(tokens=200, iterations=2, seconds=1)
    assert " ".join(result.checks_run) == "registry args policy budget depth reachability acyclicity"
    assert checker().admit(proposal) is proposal


def test_every_failure_is_reported_in_check_order():
    proposal = plan("START b a b", "END lost", a="unheard_of")
    gate = checker(limits=AdmissionLimits(require_entry=True))
    with pytest.raises(AdmissionRejected) as refused:
        gate.admit(proposal, remaining=RemainingBudget(tokens=1), parent_depth=1)
    result = refused.value.result
    assert objections(result) == [
        ("sentinel_wrong_direction", f"{END} -> lost"),
        ("unregistered_node", "a"),
        ("over_token_budget", "tokens"),
        ("too_deep", proposal.proposal_id),
        ("cycle", "a -> b -> a"),
        ("unreachable_node", "lost"),
    ]
    assert not result.worst_case_complete
    assert str(refused.value).splitlines()[1:] == [f"- {one.render()}" for one in result.rejections]
    assert "report, score, step" in result.reasons(Check.REGISTRY)[1].remedy


def test_a_denial_goes_by_kind_and_outranks_an_earlier_permission():
    rules = [EdgeRule(action="allow"), EdgeRule(action="deny", target="rep*", reason=" too early ")]
    policy = EdgePolicy(rules=rules)
    [rejection] = checker(edge_policy=policy).check(plan("START step", step="report")).rejections
    assert rejection.code == "edge_denied"
    assert rejection.detail.endswith(f"{START} -> kind 'report' (proposed as 'step'): too early")
    assert policy.disclosure() == (
        "edges into kinds matching 'rep*' are denied by policy — do not propose them: too early",
    )


def test_only_questions_make_a_plan_need_approval():
    gate = checker(node_policy=NodePolicy(rules=[NodeRule(action="ask", match="step")]))
    asked = gate.check(plan("START a"))
    assert (asked.needs_approval, asked.admitted) == (True, False)
    assert gate.check(plan("START a b", b="report")).status == "rejected"


def test_edges_resolve_against_known_nodes():
    edges = [ProposedEdge(source=source, target="a") for source in ("typed", "untyped", "absent")]
    proposal = Subgraph(nodes=[ProposedNode(name="a", kind="step")], edges=edges)
    result = checker(known_nodes={"typed": "other", "untyped": "", "a": "step"}).check(proposal)
    assert objections(result) == [
        ("name_collides_with_existing_node", "a"),
        ("unknown_edge_endpoint", "absent -> a"),
        ("unresolved_endpoint_kind", "absent -> a"),
        ("unresolved_endpoint_kind", "untyped -> a"),
    ]
    assert "known_nodes" in result.rejections[-1].remedy


def test_a_path_may_lead_through_a_known_node():
    drawn = plan("START a running b")
    proposal = Subgraph(nodes=[node for node in drawn.nodes if node.name != "running"], edges=drawn.edges)
    gate = checker(known_nodes={"running": "step"}, limits=AdmissionLimits(require_entry=True))
    result = gate.check(proposal)
    assert (result.admitted, result.worst_case.iterations) == (True, 3)


def test_nested_scopes_are_checked_under_their_path():
    outer = Subgraph(nodes=[ProposedNode(name="outer", kind="step", subgraph=plan("a a"))])
    result = checker(limits=AdmissionLimits(max_depth=2, require_entry=True)).check(outer)
    assert objections(result) == [
        ("cycle", "outer/a -> a"),
        ("no_entry_edge", START),
        ("no_entry_edge", f"outer/{START}"),
    ]


def test_args_are_checked_against_the_kinds_schema():
    class Query(BaseModel):
        limit: int

    gate = checker(registry=NodeRegistry([NodeSpec(name="find", args_schema=Query)]))
    [rejection] = gate.check(Subgraph(nodes=[ProposedNode(name="find", args={"limit": "many"})])).rejections
    assert rejection.code == "args_schema_violation"
    assert "limit" in rejection.detail
    assert "Query" in rejection.remedy


def test_a_plan_may_use_exactly_what_is_left():
    meter = BudgetMeter(Budget(max_iterations=3))
    meter.charge_iteration()
    assert checker().check(plan("START a b"), meter=meter).admitted
    longer = plan("START a b c")
    assert objections(checker().check(longer, meter=meter)) == [("over_iteration_budget", "iterations")]
    assert checker().check(longer, meter=meter, remaining=RemainingBudget()).admitted
    assert meter.iterations == 1


@pytest.mark.parametrize(
    ("paths", "executions", "complete"),
    [
        (["START a b c", "a c"], 4, True),
        (["START a c", "START b c"], 3, True),
        (["START a", "island"], 2, True),
        (["START a b a"], 3, False),
    ],
)
def test_the_worst_case_counts_each_length_of_walk(paths, executions, complete):
    result = checker(limits=CYCLES_ALLOWED).check(plan(*paths))
    assert (result.worst_case.iterations, result.worst_case_complete) == (executions, complete)


def test_a_large_cyclic_plan_is_never_underestimated():
    size = 1500
    looping_chain = plan("START " + " ".join(f"n{n} n{n}" for n in range(size)))
    result = checker(limits=CYCLES_ALLOWED).check(looping_chain)
    assert result.worst_case.iterations >= sum(range(2, size + 2))


def test_an_oversized_plan_is_refused_before_any_other_check():
    nodes = [ProposedNode(name=f"n{n}") for n in range(MAX_PLAN_NODES + 1)]
    edges = [ProposedEdge(source="x", target="y")] * (MAX_PLAN_EDGES + 1)
    result = checker().check(Subgraph(nodes=nodes, edges=edges))
    assert objections(result) == [("plan_too_large", "edges"), ("plan_too_large", "nodes")]


def test_the_verdict_is_traced(trace):
    proposal = plan("START a a")
    checker(trace=trace).check(proposal)
    [event] = trace.read_events(proposal.proposal_id)
    assert (event.phase, event.node) == ("admission", f"admission:{proposal.proposal_id}")
    assert (event.error, event.state_delta["failed_checks"]) == ("acyclicity/cycle", ["acyclicity"])


def test_misuse_is_a_value_error():
    with pytest.raises(ValueError, match="already registered"):
        registry().register(NodeSpec(name="step"))
    with pytest.raises(ValueError, match="this registry is frozen"):
        registry().freeze().register(NodeSpec(name="new"))
    with pytest.raises(ValueError, match="parent_depth"):
        checker().check(Subgraph(), parent_depth=-1)
    with pytest.raises(ValueError, match="state_schema"):
        checker(writes={"step": {"ran"}})
