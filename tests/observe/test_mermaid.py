import pytest

from grapharc.observe import ReplayError, to_mermaid
from grapharc.observe.metrics import latest_topologies
from tests.support.events import Memory, event, topology


def drawn(*events):
    lines = [line.strip() for line in to_mermaid(Memory(*events), "r").splitlines()[1:]]
    return [line for line in lines if not line.startswith("classDef")]


def test_a_join_has_an_edge_from_each_source():
    lines = drawn(topology(nodes=["a", "b", "c"], edges=[[["a", "b"], "c", "static"]]))
    assert lines[3:] == ['n0["a"] --> n2["c"]', 'n1["b"] --> n2["c"]', "class n0,n1,n2 pending"]


def fanning_out(sources, workers):
    sources, workers = [f"s{n}" for n in range(sources)], [f"w{n}" for n in range(workers)]
    shape = topology(nodes=sources + workers, fanout_sources=sources)
    return [line for line in drawn(shape, *(event(name, "start") for name in workers)) if "-.->" in line]


def test_each_fan_out_source_leads_to_each_worker():
    assert fanning_out(2, 2) == [
        f'n{source}["s{source}"] -.-> n{2 + worker}["w{worker}"]' for source in (0, 1) for worker in (0, 1)
    ]
    assert len(fanning_out(1, 1000)) == 1000


def test_many_sources_reach_many_workers_through_one_junction():
    arrows = fanning_out(200, 300)
    assert len(arrows) == 500
    assert arrows[199:201] == ['n199["s199"] -.-> fan((fan-out))', 'fan((fan-out)) -.-> n200["w0"]']


def test_an_interrupt_draws_no_error():
    assert drawn(topology(nodes=["a"]), event("a", "start"), event("a", "interrupt")) == [
        'n0["a"]',
        "class n0 pending",
    ]


def test_a_failed_router_marks_its_source():
    lines = drawn(
        topology(nodes=["a"]), event("a", "start"), event("a", "end"), event("a", "error", 2, error="lost")
    )
    assert lines[1:] == ['n0["a"] -.->|error| err0{"lost"}', "class n0 errored"]


def test_unusable_parts_of_a_topology_are_left_out():
    assert drawn(topology(nodes=None, edges=["abc", ["a", "b"], None], fanout_sources=3)) == []


def test_repeated_topologies_are_merged():
    events = [topology(nodes=["a"], round=2), topology("h"), topology(nodes=["b"])]
    assert latest_topologies(events) == [("g", {"nodes": ["b"], "round": 2})]


def test_a_title_is_escaped_once():
    lines = drawn(topology("a(b)", nodes=["x"]), topology("h", nodes=["x"], round=2))
    assert lines == [
        'subgraph cluster0["a#40;b#41;"]',
        'g0_n0["x"]',
        "end",
        'subgraph cluster1["round 2"]',
        'g1_n0["x"]',
        "end",
        "cluster0 -.->|state| cluster1",
        "class g0_n0,g1_n0 pending",
    ]


@pytest.mark.parametrize(
    ("name", "label"),
    [
        (' a\n "<b>"; ', "a #quot;#60;b#62;#quot;#59;"),
        ("\x1bc", "#27;c"),
        ("`a`", "#96;a`"),
        ("x" * 200, "x" * 120),
    ],
)
def test_a_name_stays_text(name, label):
    assert drawn(event(name, "end")) == [f'start((start)) --> n0["{label}"]']


def test_without_a_topology_the_path_is_drawn():
    assert drawn(event("a", "end", 1), event("b", "error", 2), event("c", "end", 3)) == [
        'start((start)) --> n0["a"]',
        'n1["b"] -.->|error| err1{"error"}',
        'n0["a"] --> n1["b"]',
    ]


@pytest.mark.parametrize(
    ("phase", "line"),
    [
        ("stop", 'empty["no events"]'),
        ("plan", 'none["no graph ran: no proposal was admitted and built"]'),
        ("tool", 'start((start)) --> n0["x"]'),
    ],
)
def test_a_run_with_no_node(phase, line):
    assert drawn(event("x", phase)) == [line]


def test_an_unknown_run_is_an_error():
    with pytest.raises(ReplayError, match="no events"):
        to_mermaid(Memory(), "r")
