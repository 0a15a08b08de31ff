"""A plain LangGraph sub-agent never takes its parent's checkpoints for its own."""

import asyncio
import operator
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config
from langgraph.graph import StateGraph

from grapharc import (
    END,
    START,
    CheckpointCollisionError,
    Command,
    GraphARC,
    GraphARCState,
    interrupt,
    isolated,
)
from tests.support.drivers import Driver

pytestmark = pytest.mark.usefixtures("engine")

ROOT = {"configurable": {"thread_id": "t"}}


class Review(GraphARCState):
    findings: Annotated[list, operator.add] = []


class Stage(TypedDict):
    part: int
    found: Annotated[list, operator.add]


def finder(saver=None):
    graph = StateGraph(Stage).add_node("look", lambda stage: {"found": [stage["part"]]})
    return graph.add_edge(START, "look").compile(saver)


def forwarded(**changes):
    config = get_config()
    return {**config, "configurable": {**config["configurable"], **changes}}


def without_namespace():
    config = forwarded()
    del config["configurable"]["checkpoint_ns"]
    return config


def parent_of(find, saver):
    graph = GraphARC(Review, name="spine").add_node("find", find, writes={"findings"})
    return graph.add_fanout_edge(START, lambda review: [("find", 0), ("find", 1)]).compile(saver)


def calling(child, config, driver, before=lambda: None):
    def find(part):
        before()
        return {"findings": child.invoke({"part": part}, config())["found"][-1:]}

    async def afind(part):
        before()
        return {"findings": (await child.ainvoke({"part": part}, config()))["found"][-1:]}

    return afind if driver.is_async else find


@pytest.fixture
def driver(either_driver):
    return either_driver


def steps(graph):
    return [snapshot.metadata["step"] for snapshot in graph.get_state_history("t")]


COLLIDING = {
    "blanked": lambda: forwarded(checkpoint_ns=""),
    "removed": without_namespace,
    "root": lambda: ROOT,
    "root with a namespace": lambda: {"configurable": {"thread_id": "t", "checkpoint_ns": "ignored"}},
}


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_colliding_child_is_refused_and_stores_nothing(saver, driver, is_resumed):
    cells = [(COLLIDING[name], own) for name in ("blanked", "removed") for own in (None, InMemorySaver())]
    cells += [(config, saver) for config in COLLIDING.values()]
    for config, own in cells:
        saver.delete_thread("t")
        ask = (lambda: interrupt("go on?")) if is_resumed else (lambda: None)
        graph, given = parent_of(calling(finder(own), config, driver, ask), saver), {}
        if is_resumed:
            questions = driver.invoke(graph, {}, thread_id="t")["__interrupt__"]
            given = Command(resume={question.id: "yes" for question in questions})
        with pytest.raises(CheckpointCollisionError, match=r"checkpoint collision.*'spine'.*thread 't'"):
            driver.invoke(graph, given, thread_id="t")
        assert steps(graph) == [0, -1]


def test_an_isolated_child_runs_fresh_with_any_of_those_configs(driver):
    saver = InMemorySaver()
    for config in COLLIDING.values():
        saver.delete_thread("t")
        graph = parent_of(calling(isolated(finder(saver)), config, driver), saver)
        assert driver.invoke(graph, {}, thread_id="t") == {"findings": [0, 1]}
        assert steps(graph) == [1, 0, -1]


@pytest.mark.parametrize("saver", ["memory", "ours"], indirect=True)
def test_a_child_that_does_not_collide_runs(saver, driver):
    cells = [
        *[(config, own) for config in (lambda: None, get_config) for own in (None, saver)],
        *[(config, False) for config in COLLIDING.values()],
        (lambda: ROOT, None),
        (lambda: ROOT, InMemorySaver()),
        (lambda: forwarded(thread_id="own"), None),
        (lambda: {"configurable": {"thread_id": get_config()["configurable"]["checkpoint_ns"]}}, saver),
    ]
    for config, own in cells:
        saver.delete_thread("t")
        graph = parent_of(calling(finder(own), config, driver), saver)
        assert driver.invoke(graph, {}, thread_id="t") == {"findings": [0, 1]}
        assert steps(graph) == [1, 0, -1]


def test_a_node_still_reads_and_edits_its_thread_through_langgraph(saver):
    def find(review):
        if not review.findings:
            return {"findings": ["first"]}
        config = forwarded(checkpoint_ns="")
        seen = [
            graph.inner.get_state(config).values["findings"],
            next(graph.inner.get_state_history(ROOT)).values["findings"],
            saver.get_tuple(ROOT).checkpoint["channel_values"]["findings"],
        ]
        edited = graph.inner.update_state(config, {"findings": ["edit"]}, "find")
        return {"findings": [seen, graph.inner.get_state(edited).values["findings"]]}

    graph = GraphARC(Review, name="spine").add_node("find", find, writes={"findings"})
    graph = graph.add_edge(START, "find").compile(saver)
    graph.invoke({}, thread_id="t")
    found = graph.invoke({}, thread_id="t", durability="sync")["findings"]
    assert found == ["first", [["first"]] * 3, ["first", "edit"]]


def test_a_second_connection_collides_and_another_database_does_not(tmp_path):
    def connect(name):
        return closing(sqlite3.connect(tmp_path / name, check_same_thread=False))

    def run(saver):
        graph = parent_of(calling(finder(SqliteSaver(saver)), lambda: ROOT, Driver(None)), SqliteSaver(first))
        return graph.invoke({}, thread_id="t", durability="sync")

    with connect("a.db") as first, connect("a.db") as second, connect("b.db") as other:
        assert run(other) == {"findings": [0, 1]}
        with pytest.raises(CheckpointCollisionError):
            run(second)


def test_async_savers(tmp_path):
    async def main():
        async with (
            AsyncSqliteSaver.from_conn_string(":memory:") as saver,
            AsyncSqliteSaver.from_conn_string(":memory:") as other,
        ):
            apart = parent_of(calling(finder(other), lambda: ROOT, driver), saver)
            assert await apart.ainvoke({}, thread_id="t") == {"findings": [0, 1]}
            with pytest.raises(CheckpointCollisionError):
                await parent_of(calling(finder(saver), lambda: ROOT, driver), saver).ainvoke(
                    {}, thread_id="t"
                )

    with asyncio.Runner() as runner:
        driver = Driver(runner)
        runner.run(main())


def test_a_router_is_guarded_too(saver):
    def route(review):
        finder(saver).invoke({"part": 0}, ROOT)
        return "done"

    graph = GraphARC(Review, name="spine").add_node("find", lambda review: {}, writes=set())
    graph.add_edge(START, "find").add_conditional_edge("find", route, {"done": END})
    with pytest.raises(CheckpointCollisionError):
        graph.compile(saver).invoke({}, thread_id="t")


@pytest.mark.parametrize("middle", ["plain", "ours", "a subgraph", "a thread"])
def test_a_child_further_down_is_guarded_too(middle):
    saver = InMemorySaver()

    def collide(state):
        return finder(saver).invoke({"part": 0}, ROOT)

    def find(part):
        if middle == "plain":
            StateGraph(Stage).add_node(collide).add_edge(START, "collide").compile().invoke({"part": part})
        elif middle == "ours":
            parent_of(collide, None).invoke({})
        elif middle == "a subgraph":
            graph = GraphARC(Review, name="middle").add_edge(START, "child")
            graph.add_subgraph("child", parent_of(collide, None), writes=set()).compile(
                InMemorySaver()
            ).invoke({})
        else:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(finder().invoke, {"part": part}, forwarded(checkpoint_ns="")).result()

    with pytest.raises(CheckpointCollisionError):
        parent_of(find, saver).invoke({}, thread_id="t")


def test_the_thread_is_free_once_the_run_is_over():
    saver, contexts = InMemorySaver(), []
    parent_of(lambda part: contexts.append(copy_context()), saver).invoke({}, thread_id="t")
    assert contexts[0].run(finder(saver).invoke, {"part": 7}, ROOT)["found"] == [7]
