"""A sub-agent that is handed its parent's saver, thread or config still does its own work."""

import operator
import sqlite3
import time
from contextlib import closing
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt

from grapharc import Budget, CheckpointCollisionError, GraphARC, GraphARCState
from grapharc._execution import enclosure
from grapharc._locks import stores
from grapharc.runtime import isolated
from grapharc.runtime.graph import START
from tests.support.graphs import chain, spend
from tests.support.waiting import wait_until


class Review(GraphARCState):
    findings: Annotated[list, operator.add] = []


class Stage(GraphARCState):
    part: int = -1
    found: Annotated[list, operator.add] = []


def look(stage):
    spend(10)
    return {"found": [stage.part]}


def finder(saver):
    return chain(look, schema=Stage).compile(saver)


def plain_finder(saver=None):
    return StateGraph(Stage).add_node("look", look).add_edge(START, "look").compile(saver)


def spine(find, saver, **options):
    graph = GraphARC(Review, name="spine", **options).add_node("find", find, writes={"findings"})
    return graph.add_fanout_edge(START, lambda review: [("find", 0), ("find", 1)]).compile(saver)


@pytest.fixture(autouse=True)
def _waits_for_a_slow_first_checkpoint(monkeypatch):
    monkeypatch.setattr(stores, "_FIRST_CHECKPOINT_SECONDS", 30)


def finding(call):
    def find(part, ctx):
        # Lets the parent's checkpoint reach the saver.
        time.sleep(0.05)
        return {"findings": [(call({"part": part}, ctx) or {}).get("found")]}

    return find


def hosted(graph):
    """Runs it as a platform does, whose run id makes LangGraph take a loaded checkpoint for a resume."""
    host = RunnableLambda(lambda _: graph.invoke({}, thread_id="t"))
    return host.invoke(None, {"metadata": {"run_id": "r1"}})["findings"], len(
        list(graph.get_state_history("t"))
    )


OWN_WORK = ([[0], [1]], 3)


def test_with_the_parents_saver_and_thread(saver, monkeypatch):
    child = finder(saver)

    def call(given, ctx):
        # Only a saved checkpoint of the parent's can mislead the child.
        wait_until(lambda: len(list(saver.list({"configurable": {"thread_id": "t"}}))) >= 2)
        return child.invoke(given, thread_id=ctx.thread_id)

    parent = spine(finding(call), saver)
    assert hosted(parent) == OWN_WORK

    saver.delete_thread("t")
    monkeypatch.setattr(enclosure, "savers_holding", lambda thread: [])
    assert hosted(parent) != OWN_WORK


def test_with_a_second_saver_on_the_same_database(tmp_path):
    connect = lambda: closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False))  # noqa: E731
    with connect() as first, connect() as second:
        child = finder(SqliteSaver(second))
        assert (
            hosted(spine(finding(lambda given, ctx: child.invoke(given, thread_id="t")), SqliteSaver(first)))
            == OWN_WORK
        )


def test_with_async_savers(run_async, tmp_path):
    async def main():
        path = str(tmp_path / "threads.db")
        async with (
            AsyncSqliteSaver.from_conn_string(path) as first,
            AsyncSqliteSaver.from_conn_string(path) as second,
        ):
            await first.setup(), await second.setup()
            child = finder(second)

            async def find(part, ctx):
                return {"findings": [(await child.ainvoke({"part": part}, thread_id=ctx.thread_id))["found"]]}

            parent = spine(find, first)
            result = await parent.ainvoke({}, thread_id="t")
            return result["findings"], len([one async for one in parent.aget_state_history("t")])

    assert run_async(main()) == OWN_WORK


@pytest.mark.parametrize("middle_saver", [None, InMemorySaver])
def test_through_a_graph_in_between(saver, middle_saver):
    child = finder(saver)
    middle = chain(
        lambda stage: {"found": child.invoke({"part": stage.part}, thread_id="t")["found"]}, schema=Stage
    )
    middle = middle.compile(middle_saver and middle_saver())
    assert hosted(spine(finding(lambda given, ctx: middle.invoke(given)), saver)) == OWN_WORK


def test_under_a_plain_langgraph_parent(saver):
    child = finder(saver)
    parent = StateGraph(Review).add_node(
        "find", lambda review: {"findings": child.invoke({"part": 7}, thread_id="t")["found"]}
    )
    parent, config = parent.add_edge(START, "find").compile(saver), {"configurable": {"thread_id": "t"}}
    assert parent.invoke({}, config) == {"findings": [7]}
    assert len(list(parent.get_state_history(config))) == 3


def test_with_a_forwarded_config(saver):
    child = finder(saver)
    assert (
        hosted(spine(finding(lambda given, ctx: child.invoke(given, config=get_config())), saver)) == OWN_WORK
    )


def test_it_can_still_pause_and_be_resumed_within_its_node(saver):
    child = chain(lambda stage: {"found": [interrupt("?")]}, schema=Stage).compile(saver)

    def converse(given, ctx):
        child.invoke(given, thread_id="t")
        assert child.get_state("t").next == ("a",)
        return child.invoke(Command(resume=str(given["part"])), thread_id="t")

    assert hosted(spine(finding(converse), saver)) == ([["0"], ["1"]], 3)


@pytest.mark.parametrize("own", ["thread", "saver"])
def test_a_child_with_a_thread_or_a_database_of_its_own_keeps_its_memory(saver, own):
    child, thread = finder(saver if own == "thread" else InMemorySaver()), "own" if own == "thread" else "t"
    find = finding(lambda given, ctx: child.invoke(given, thread_id=thread))
    assert hosted(spine(find, saver, budget=Budget(max_concurrency=1))) == ([[0], [0, 1]], 3)
    assert child.get_state(thread).values["found"] == [0, 1]


def blanked():
    config = get_config()
    return {**config, "configurable": {**config["configurable"], "checkpoint_ns": ""}}


CONFIGS = {
    "ambient": lambda: None,
    "forwarded": get_config,
    "blanked": blanked,
    "root": lambda: {"configurable": {"thread_id": "t"}},
}


@pytest.mark.parametrize("config", CONFIGS)
def test_an_isolated_agent_stores_nothing_whatever_it_is_handed(saver, config):
    agent = isolated(plain_finder(saver))
    parent = spine(finding(lambda given, ctx: agent.invoke(given, CONFIGS[config]())), saver)
    assert hosted(parent) == OWN_WORK
    assert (len(list(saver.list(None))), parent.last_run.meter.tokens) == (3, 20)


@pytest.mark.parametrize("config", ["blanked", "root"])
def test_without_the_wrapper_it_is_refused(saver, config):
    agent = plain_finder(saver)
    with pytest.raises(CheckpointCollisionError):
        hosted(spine(finding(lambda given, ctx: agent.invoke(given, CONFIGS[config]())), saver))


def test_an_isolated_agent_streams_and_passes_callbacks_and_tags_on(run_async):
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *args, tags, **kwargs):
            heard.append("mine" in tags)

    heard, saver = [], InMemorySaver()
    agent, config = isolated(plain_finder(saver)), {"callbacks": [Listener()], "tags": ["mine"]}

    async def main():
        return [chunk async for chunk in agent.astream({"part": 1}, config)], await agent.ainvoke(
            {"part": 1}, config
        )

    updates = [{"look": {"found": [1]}}]
    assert list(agent.stream({"part": 1}, config)) == updates
    assert run_async(main()) == (updates, {"part": 1, "found": [1]})
    assert (heard, list(saver.list(None))) == ([True] * 3, [])


@pytest.mark.parametrize("make", [lambda saver: finder(False), lambda saver: isolated(finder(saver))])
def test_our_graphs_can_be_told_to_store_nothing(saver, make):
    child = make(saver)
    assert hosted(spine(finding(lambda given, ctx: child.invoke(given, thread_id="own")), saver)) == OWN_WORK
    assert len(list(saver.list(None))) == 3
