"""A deferred node waits for the branches that ran."""

from itertools import product

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from grapharc import START, Command, GraphARC, Send, ThreadVersionError, interrupt
from tests.support.graphs import State, chain

ENGINES = ["direct", "langgraph"]


def says(name):
    return lambda state: {"log": [name]}


def uneven(*, join=False, last="z", long=None, defer=True, **options):
    """The branch through a takes one step, and that through b and c takes two."""
    graph = GraphARC(State, name="g", **options)
    for name in "ab":
        graph.add_node(name, says(name), writes={"log"}).add_edge(START, name)
    graph.add_node("c", long or says("c"), writes={"log"}).add_edge("b", "c")
    graph.add_node(last, says("z"), writes={"log"}, defer=defer)
    return graph.add_edge(["a", "b"], last) if join else graph.add_edge("a", last).add_edge("c", last)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("join", [False, True])
def test_it_runs_once_and_last(engine, join, strict):
    assert uneven(join=join, strict=strict).compile().invoke({})["log"] == list("abcz")


def test_a_subgraph_can_be_deferred(engine, driver):
    graph = chain(lambda state: Command(goto="z"), says("b"))
    graph.add_subgraph("z", chain(lambda state: {"n": len(state.log)}).compile(), writes={"n"}, defer=True)
    assert driver.invoke(graph.compile(), {}) == {"n": 1, "log": ["b"]}


def test_a_send_to_it_is_not_deferred(engine):
    graph = chain(lambda state: Command(goto=Send("z", None)), says("b"), says("c"))
    graph.add_node("z", says("z"), writes={"log"}, defer=True)
    assert graph.compile().invoke({})["log"] == list("bzc")


def test_it_waits_for_workers_only_if_its_edge_leaves_them(engine):
    def run(source):
        graph = chain(lambda state: Command(goto=Send("w", None))).add_node("w", says("w"), writes={"log"})
        graph.add_node("z", lambda state: {"n": len(state.log)}, writes={"n"}, defer=True)
        return graph.add_edge(source, "z").compile().invoke({})["n"]

    assert (run("w"), run("a")) == (1, 0)


@pytest.mark.parametrize("join", [False, True])
@pytest.mark.parametrize("engines", list(product(ENGINES, repeat=3)), ids="-".join)
def test_a_thread_changes_engines_at_each_pause(engines, join):
    builder, saver = uneven(join=join, long=lambda state: {"log": [interrupt("?")]}), InMemorySaver()
    waits = []
    for engine, given in zip(engines, [{}, Command(resume="c"), None], strict=True):
        graph = builder.compile(saver, engine=engine, interrupt_before=["z"])
        result = graph.invoke(given, thread_id="t", durability="sync")
        waits.append(graph.get_state("t").next)
    assert (waits, result["log"]) == ([("c",), ("z",), ()], list("abcz"))


@pytest.mark.parametrize("join", [False, True])
@pytest.mark.parametrize("pause", ["c", "z"])
def test_a_node_that_waits_can_be_renamed_but_not_dropped(engine, join, pause):
    saver = InMemorySaver()
    uneven(join=join).compile(saver, interrupt_before=[pause]).invoke({}, thread_id="t", durability="sync")
    renamed = uneven(join=join, last="y")
    with pytest.raises(ThreadVersionError, match="'z'"):
        renamed.compile(saver).invoke(None, thread_id="t")
    assert renamed.compile(saver, renamed_nodes={"z": "y"}).invoke(None, thread_id="t")["log"] == list("abcz")


def test_a_trigger_of_the_other_form_is_left_to_langgraph():
    saver = InMemorySaver()
    uneven().compile(saver, interrupt_before=["c"]).invoke({}, thread_id="t")
    with pytest.raises(ValueError, match="stored when its node had another `defer`"):
        uneven(defer=False).compile(saver, engine="direct").invoke(None, thread_id="t")
