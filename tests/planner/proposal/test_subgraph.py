import pytest
from pydantic import ValidationError

from grapharc.planner.proposal import PlanProposal, ProposedEdge, ProposedNode, Subgraph


def test_the_fingerprint_is_the_one_that_saved_plans_carry():
    plan = Subgraph(nodes=[{"name": "a"}], edges=[{"source": "__start__", "target": "a"}], proposal_id="p1")
    assert plan.fingerprint() == "429f65117d8c4365"


def test_the_fingerprint_follows_an_edit_in_place():
    plan = Subgraph(nodes=[{"name": "a"}])
    before = plan.fingerprint()
    plan.nodes[0].args["force"] = True
    assert plan.fingerprint() != before


@pytest.mark.parametrize("given", [{}, {"kind": ""}, {"kind": None}])
def test_the_kind_defaults_to_the_name(given):
    assert ProposedNode(name="a", **given).kind == "a"


@pytest.mark.parametrize("field", ["name", "kind"])
@pytest.mark.parametrize(
    ("label", "fragment"),
    [
        ("__start__", "reserved"),
        ("__end__", "reserved"),
        ("__mine", "orchestrator's own namespace"),
        *[(label, "not a valid name") for label in ["a b", "1a", "a\n", "é", "a" * 65]],
    ],
)
def test_bad_labels_are_refused(field, label, fragment):
    with pytest.raises(ValidationError, match=fragment):
        ProposedNode(**{"name": "a", field: label})


def test_an_endpoint_is_a_name_or_either_sentinel():
    assert ProposedEdge(source="__end__", target="__start__").render() == "__end__ -> __start__"
    with pytest.raises(ValidationError, match="orchestrator's own namespace"):
        ProposedEdge(source="a", target="__interrupt__")


def test_repeated_names_and_unknown_fields_are_refused():
    with pytest.raises(ValidationError, match="duplicate node names"):
        Subgraph(nodes=[{"name": "a"}, {"name": "a", "kind": "b"}])
    with pytest.raises(ValidationError, match="cost"):
        Subgraph(cost=0)


def test_scopes_come_depth_first_in_declaration_order():
    inner = {"nodes": [{"name": "x", "subgraph": {}}]}
    plan = Subgraph(nodes=[{"name": "b", "subgraph": inner}, {"name": "a", "subgraph": {}}])
    assert [scope[:2] for scope in plan.scopes()] == [("", 0), ("b", 1), ("b/x", 2), ("a", 1)]
    assert (plan.node_names(), plan.node_count(), plan.nesting_depth()) == ({"a", "b"}, 3, 2)
    assert Subgraph().nesting_depth() == 0


def test_deep_nesting_is_walked_without_recursion():
    plan = Subgraph()
    for _ in range(2000):
        plan = Subgraph(nodes=[ProposedNode(name="n", subgraph=plan)])
    assert plan.nesting_depth() == 2000


def test_the_tolerant_shape_forgives_form_but_not_names():
    plan = PlanProposal(
        nodes=[{"name": "a", "args": "none", "note": 3, "subgraph": {}, "why": "?"}],
        edges=[["__start__", "a"], {"from": "a", "to": "b"}, {"source": "b", "target": "c", "note": "n"}],
        confidence=1,
    ).to_subgraph()
    assert plan.nodes == (ProposedNode(name="a"),)
    assert [edge.render() for edge in plan.edges] == ["__start__ -> a", "a -> b", "b -> c"]
    with pytest.raises(ValidationError, match="reserved"):
        PlanProposal(nodes=[{"name": "__end__"}]).to_subgraph()
