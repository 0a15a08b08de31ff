from collections import Counter
from itertools import combinations
from random import Random

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError

from grapharc.planner.admission import AdmissionLimits, write_conflicts
from tests.support.plans import WRITES, State, build, checker, plan


def strict(**options):
    return checker(state_schema=State, writes=WRITES, **options)


def test_the_rejection_names_the_nodes_the_field_and_both_remedies():
    proposal = plan("START a", "START b", a="report", b="report")
    [rejection] = strict().check(proposal).rejections
    assert (rejection.code, rejection.subject) == ("write_conflict", "a, b")
    assert "'report'" in rejection.detail
    assert "a -> b" in rejection.remedy
    assert "reducer" in rejection.remedy
    assert write_conflicts(proposal, State, WRITES) == [rejection]


def test_the_check_needs_the_writes_table():
    proposal = plan("START a", "START b", a="report", b="report")
    assert checker().check(proposal).admitted
    assert checker(state_schema=State).check(proposal).admitted


def test_sixteen_nodes_in_two_branches():
    left, right = (" ".join(f"{side}{n}" for n in range(7)) for side in "lr")
    paths = [f"START split {left} merge END", f"split {right} merge"]
    kinds = {"l3": "report", "r3": "report", "merge": "report"}
    assert [one.subject for one in strict().check(plan(*paths, **kinds)).rejections] == ["l3, r3"]

    ordered = plan(*paths, "l3 r3", **kinds)
    assert strict().check(ordered).admitted
    result = build(ordered).invoke({})
    assert len(result["ran"]) == len(set(result["ran"])) == 16
    assert result["report"] == result["ran"][-1] == "merge"


def test_writers_that_meet_only_after_several_turns_of_a_cycle():
    proposal = plan("START a b c a", "START v w x y z v", c="report", z="report")
    result = strict(limits=AdmissionLimits(require_acyclic=False)).check(proposal)
    assert [one.subject for one in result.rejections] == ["c, z"]


def random_plan(random):
    """An acyclic plan, and whether a path orders every two writers of a plain field."""
    names = [f"n{n}" for n in range(random.randint(2, 9))]
    random.shuffle(names)
    ancestors, paths = {"START": set()}, []
    for name in names:
        sources = random.sample(list(ancestors), random.randint(1, min(3, len(ancestors))))
        ancestors[name] = set(sources).union(*(ancestors[source] for source in sources))
        paths += [f"{source} {name}" for source in sources]
    random.shuffle(paths)
    kinds = {name: random.choice(list(WRITES)) for name in names}
    rivals = [(a, b) for a, b in combinations(names, 2) if kinds[a] == kinds[b] != "step"]
    return plan(*paths, **kinds), all(a in ancestors[b] for a, b in rivals)


@pytest.mark.parametrize(("saver", "plans"), [(None, 400), (InMemorySaver, 60)])
def test_a_random_plan_is_refused_exactly_when_it_would_crash(saver, plans):
    random, seen = Random(6), Counter()
    for _ in range(plans):
        proposal, ordered = random_plan(random)
        admitted = strict().check(proposal).admitted
        seen[admitted, ordered] += 1
        graph = build(proposal, checkpointer=saver and saver())
        if admitted:
            ran = graph.invoke({})["ran"]
            assert sorted(ran) == sorted(proposal.node_names())
            order = ["__start__", *ran]
            assert all(order.index(edge.source) < order.index(edge.target) for edge in proposal.edges)
        else:
            with pytest.raises(InvalidUpdateError):
                graph.invoke({})
    assert set(seen) == {(True, True), (True, False), (False, False)}
