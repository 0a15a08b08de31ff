"""Deleting frees the space, and never breaks what is kept."""

from datetime import timedelta
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.channels import DeltaChannel, EphemeralValue
from langgraph.graph import StateGraph

from grapharc import START, Command, GraphARC, interrupt
from tests.support.graphs import State, chain, fail
from tests.support.savers import chat_graph, on, put, sql, stored_bytes, talk, values_of


def test_pruning_and_deleting_give_the_space_back(path, opened):
    def size():
        return sum(file.stat().st_size for file in path.parent.iterdir() if "shm" not in file.suffix)

    saver = opened(path)
    for number in range(40):
        put(saver, page=f"{number}".ljust(50_000))
    talk(chat_graph(saver), 200, "chat")
    assert size() > 2_500_000
    saver.prune(["t", "chat"], keep=2)
    # The ids are random, and decide where the history is cut into blobs.
    assert size() < 700_000
    assert [len(list(saver.list(on(name)))) for name in ("t", "chat")] == [2, 2]
    assert len(talk(chat_graph(opened(path)), 1, "chat")["messages"]) == 402
    saver.prune(["t", "chat"], strategy="delete")
    assert size() < 60_000


def test_deleting_leaves_no_row(target, opened):
    talk(graph := chat_graph(saver := opened(target)), 3)
    saver.delete_thread("t")
    assert (stored_bytes(target), sql(target, "SELECT * FROM grapharc_threads")) == (b"", [])
    assert len(talk(graph, 1)["messages"]) == 2


def extend(items, writes):
    return [*items, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    rare: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]
    hint: Annotated[Any, EphemeralValue]


@pytest.mark.parametrize("how", ["prune", "delete_for_runs"])
def test_a_delta_channel_keeps_the_history_that_it_needs(target, opened, how):
    builder = (
        StateGraph(Deltas).add_node("a", lambda state: {"rare": [len(state["rare"])]}).add_edge(START, "a")
    )
    graph = (
        builder.add_node("b", lambda state: {"rare": ["b"]})
        .add_edge(START, "b")
        .compile(saver := opened(target))
    )
    for turn in range(30):
        result = graph.invoke({"rare": ["in"], "hint": turn}, on() | {"metadata": {"run_id": f"run {turn}"}})
        before = (
            {one.config["configurable"]["checkpoint_id"]: one.values for one in graph.get_state_history(on())}
            if turn % 7 == 1
            else None
        )
        if before:
            saver.prune(["t"]) if how == "prune" else saver.delete_for_runs([f"run {n}" for n in range(turn)])
            after = {
                one.config["configurable"]["checkpoint_id"]: one.values
                for one in graph.get_state_history(on())
            }
            assert 0 < len(after) <= 13
            assert after == {key: before[key] for key in after}
    assert result["rare"] == [item for turn in range(30) for item in ("in", 3 * turn + 1, "b")]
    assert builder.compile(opened(target)).get_state(on()).values["rare"] == result["rare"]


@pytest.mark.parametrize("remembers", [False, True])
def test_a_paused_subgraph_is_kept_and_the_finished_ones_go(target, opened, engine, remembers):
    ran = []
    inner = chain(lambda state: ran.append("first"), lambda state: {"box": interrupt("?")}).compile()
    middle = (
        GraphARC(State, name="middle").add_subgraph("inner", inner, writes={"box"}).add_edge(START, "inner")
    )
    outer = GraphARC(State, name="outer").add_subgraph(
        "middle",
        middle.compile(remembers or None),
        writes={"box"},
        input=lambda state: {},
        output=lambda state: {"box": state["box"]},
    )
    graph = outer.add_edge(START, "middle").compile(saver := opened(target))
    for answer in ("one", "two", None):
        graph.invoke({}, thread_id="t")
        saver.prune(["t"])
        assert len(list(saver.list({"configurable": {"thread_id": "t"}}))) == 3
        if answer:
            assert graph.invoke(Command(resume=answer), thread_id="t")["box"] == answer
    assert ran == ["first"] * 3


def test_a_copy_goes_on_by_itself(target, opened):
    talk(graph := chat_graph(saver := opened(target)), 2)
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    assert len(talk(graph, 1, "copy")["messages"]) == 6
    talk(graph, 1)
    with pytest.raises(ValueError, match="'copy' exists already"):
        saver.copy_thread("t", "copy")


def test_a_listed_thread_that_was_written_since_is_passed_over(target, opened):
    put(saver := opened(target), n=1)
    sql(target, "UPDATE grapharc_threads SET updated = updated - 7200000000")
    assert saver.list_threads(older_than=timedelta(hours=3)) == []
    [old] = saver.list_threads(older_than=timedelta(hours=1))
    put(saver, n=2)
    saver.prune([old], strategy="delete")
    assert values_of(saver) == {"n": 2}


def test_each_status(target, opened, engine):
    saver, seen = opened(target), []

    def statuses(**options):
        return {thread.thread_id: thread.status for thread in saver.list_threads(**options)}

    chain(lambda state: seen.append(statuses())).compile(saver).invoke({}, thread_id="done")
    chain(lambda state: interrupt("?")).compile(saver).invoke({}, thread_id="asks")
    chain(lambda state: None).compile(saver, interrupt_before="*").invoke({}, thread_id="held")
    for thread, given in (("fails", {}), ("refused", {"unknown": 1})):
        with pytest.raises(Exception, match=r"boom|unknown"):
            chain(fail(ValueError("boom"))).compile(saver).invoke(given, thread_id=thread)
    plain = StateGraph(State).add_node("a", fail(ValueError("boom"))).add_edge(START, "a").compile(saver)
    with pytest.raises(ValueError, match="boom"):
        plain.invoke({}, on("plain"))

    assert seen == [{"done": "running"}]
    assert statuses() == {
        "done": "done",
        "asks": "paused",
        "held": "paused",
        "fails": "failed",
        "plain": "failed",
    }
    assert list(statuses(status="paused")) == ["held", "asks"]
    assert saver.show_thread("fails").errors == ["ValueError('boom')"]
    assert [question.value for question in saver.show_thread("asks").interrupts] == ["?"]
    assert (saver.show_thread("held").next, saver.show_thread("refused")) == (["a"], None)
