"""It is a `BaseCheckpointSaver` like any other, and a small one."""

import asyncio
import operator
import random
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from grapharc import START, Command, interrupt
from grapharc.checkpoint import open_saver
from grapharc.checkpoint._store import cache, sqlite, tables
from tests.support.graphs import chain
from tests.support.savers import chat_graph, on, put, sql, stored_bytes, talk, values_of


def test_it_passes_every_capability_of_the_conformance_suite(target):
    @checkpointer_test("grapharc")
    async def fresh():
        async with open_saver(target) as saver:
            yield saver
            await saver.aprune(await saver.alist_threads(), strategy="delete")

    results = asyncio.run(validate(fresh)).results
    assert {name: (one.passed, one.failures) for name, one in results.items()} == dict.fromkeys(
        results, (True, [])
    )
    assert len(results) == 8


ITEMS = st.integers(0, 40).map(lambda n: n if n % 3 else f"item {n} ".ljust(10 * n, "."))
EDITS = st.tuples(st.sampled_from("ab"), st.integers(0, 90), st.integers(0, 3), st.lists(ITEMS, max_size=30))
CHANNELS = st.sampled_from(["a", "b", "__error__", "__interrupt__", "__resume__"])
WRITES = st.tuples(st.sampled_from("xyz"), st.lists(st.tuples(CHANNELS, st.lists(ITEMS)), max_size=4))
STEPS = st.lists(
    st.tuples(
        st.integers(0, 1),
        st.sampled_from([("t", ""), ("t", "sub"), ("\0é", "")]),
        st.integers(0, 4),
        EDITS | WRITES,
    ),
    max_size=25,
)


def test_generated_histories_match_those_of_the_saver_in_memory(target, opened):
    savers = [opened(target), opened(target)]

    def listed(saver, *place, **options):
        return [
            saved._replace(config=saved.config["configurable"]) for saved in saver.list(on(*place), **options)
        ]

    @settings(max_examples=40)
    @given(STEPS)
    def check(steps):
        model = InMemorySaver()
        savers[0].prune(savers[0].list_threads(), strategy="delete")
        for number, (turn, place, back, change) in enumerate(steps):
            parent = [None, *list(model.list(on(*place)))[: back + 1]][-1]
            if len(change) == 2 and parent:
                for saver in (model, savers[turn]):
                    saver.put_writes(parent.config, change[1], change[0], f"path {-ord(change[0])}")
            elif len(change) == 4:
                name, start, length, items = change
                checkpoint = {**(parent.checkpoint if parent else empty_checkpoint()), "id": f"{number:04}"}
                # The parent's own list, edited in place.
                checkpoint["channel_values"].setdefault(name, [])[start : start + length] = items
                checkpoint["channel_versions"][name] = number + 1
                for saver in (model, savers[turn]):
                    config = parent.config if parent else on(*place)
                    saver.put(config, checkpoint, {"step": number % 2}, {name: number + 1})
            assert savers[1 - turn].get_tuple(on(*place)) == model.get_tuple(on(*place))
        before = {"configurable": {"checkpoint_id": "0012"}}
        for place in {place for _, place, *_ in steps}:
            for options in ({}, {"limit": 2}, {"before": before}, {"filter": {"step": 1}, "limit": 3}):
                assert listed(savers[0], *place, **options) == listed(model, *place, **options)
            savers[1].prune([place[0]], keep=30)
            assert listed(savers[0], *place) == listed(model, *place)

    check()


class Plain(TypedDict):
    notes: Annotated[list, operator.add]


def test_a_plain_langgraph_node_may_edit_a_message_in_place(target, opened):
    def edit(state):
        state["notes"][0].content += " edited"
        return {"notes": [interrupt("?")]}

    builder = StateGraph(Plain).add_node(edit).add_edge(START, "edit")
    builder.compile(opened(target)).invoke({"notes": [AIMessage("x" * 200)]}, on(), durability="sync")
    graph = builder.compile(opened(target))
    asyncio.run(graph.ainvoke(Command(resume="yes"), on()))
    first, answer = values_of(opened(target))["notes"]
    assert (first.content, answer) == ("x" * 200 + " edited", "yes")


def test_one_object_serves_sync_and_async_runs_at_once(target, opened):
    graph = chat_graph(opened(target))

    async def converse(name):
        for _ in range(3):
            await graph.ainvoke({"messages": [("user", "hi")]}, thread_id=name)

    async def main():
        await asyncio.gather(
            *map(converse, "abcde"), *(asyncio.to_thread(talk, graph, 3, name) for name in "ef")
        )

    asyncio.run(main())
    reader = opened(target)
    assert [len(values_of(reader, on(name))["messages"]) for name in "abcdef"] == [6, 6, 6, 6, 12, 6]


def test_each_message_is_stored_once_by_any_engine_and_process(target, opened, engine):
    for _ in range(4):
        talk(chat_graph(opened(target)), 5)
    stored = stored_bytes(target)
    assert [stored.count(b"reply %04d" % number) for number in range(1, 40, 2)] == [1] * 20


@pytest.mark.parametrize("change", ["append", "slide", "edit", "insert"])
@pytest.mark.parametrize(
    "container", [list, lambda items: {item[:6]: item for item in items}], ids=["list", "dict"]
)
def test_a_step_stores_about_what_it_changed(path, opened, change, container, monkeypatch):
    # Where lists of references are cut depends on the store's random key.
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
    saver, chance = opened(path), random.Random(1)
    items = [f"{number:06}".ljust(300, ".") for number in range(1000)]
    put(saver, items=container(items), unchanged="x" * 50_000)
    before = len(stored_bytes(path))
    for number in range(1000, 1040):
        place = {"append": len(items), "slide": len(items)}.get(change, chance.randrange(len(items)))
        items[place : place + (change == "edit")] = [f"{number:06}".ljust(300, ".")]
        del items[: change == "slide"]
        put(saver, items=container(items), unchanged="x" * 50_000)
    assert (len(stored_bytes(path)) - before) / 40 < 3000
    assert values_of(opened(path))["items"] == container(items)


def test_opening_a_thread_reads_its_present_size_however_long_its_history(path, opened, monkeypatch):
    def rows_read(thread_id, steps):
        graph = chain(lambda state: {"box": [*state.box[1:], f"{state.n}".ljust(200)], "n": state.n + 1})
        graph = graph.add_conditional_edge("a", lambda state: ["a"] * (state.n < steps), ["a"])
        graph.compile(opened(path)).invoke({"box": [""] * 10}, thread_id=thread_id)
        counts.clear()
        assert values_of(opened(path), on(thread_id))["n"] == steps
        return sum(counts)

    def counting(read):
        return lambda *arguments: (counts.append(len(rows := read(*arguments))), rows)[1]

    counts = []
    monkeypatch.setattr(tables, "blobs_named", counting(tables.blobs_named))
    assert rows_read("long", 500) == rows_read("short", 20) == 11


def test_values_and_batches_beyond_the_caches_and_a_statements_size(target, opened, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    monkeypatch.setattr(sqlite, "_ROWS_PER_STATEMENT", 7)
    values = {"large": "x" * 200_000, "many": [f"{number}".ljust(200) for number in range(300)]}
    saver = opened(target)
    for _ in range(2):
        put(saver, **values)
        assert values_of(saver) == values
    assert len(talk(chat_graph(saver), 30, "chat")["messages"]) == 60


def test_what_another_process_has_deleted_is_stored_again(target, opened):
    writer, other = opened(target), opened(target)
    put(writer, text="x" * 500)
    other.delete_thread("t")
    put(writer, text="x" * 500)
    put(other, text="y" * 500)
    other.prune(["t"])
    put(writer, text="x" * 500)
    assert values_of(opened(target)) == {"text": "x" * 500}


def test_an_id_that_is_too_long_is_refused_and_harms_no_other(target, opened):
    graph = chat_graph(opened(target))
    with pytest.raises(ValueError, match="at most 1024 bytes"):
        talk(graph, 1, "é" * 513)
    talk(graph, 1, random.Random(0).randbytes(512).hex())
    assert sql(target, "SELECT count(*) FROM grapharc_threads") == [(1,)]
