"""A sub-agent does its own work, and leaves nothing among its parent's checkpoints."""

from collections import Counter

import psycopg
import pytest
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt

from grapharc import GraphARC
from grapharc.runtime import isolated
from grapharc.runtime.graph import START
from tests.support.graphs import State, chain

# A graph of one node stores its input, the start of its step and its result.
ONE_RUN = 3


def look(state):
    return {"log": ["found"]}


def checkpoints_by_namespace(url):
    with psycopg.connect(url) as connection:
        rows = connection.execute("SELECT checkpoint_ns FROM checkpoints").fetchall()
    return Counter(namespace.partition(":")[0] for (namespace,) in rows)


def calling(driver, child, **options):
    def call(state):
        return {"log": child.invoke({}, **options)["log"]}

    async def acall(state):
        return {"log": (await child.ainvoke({}, **options))["log"]}

    return chain(acall if driver.is_async else call)


def test_a_subgraph_pauses_in_a_namespace_of_its_own(driver, connect, postgres_url):
    child = chain(look, lambda state: {"log": [interrupt("Ship it?")]}).compile()
    parent = GraphARC(State, name="parent").add_edge(START, "child")
    parent.add_subgraph("child", child, writes={"log"})
    paused = driver.invoke(parent.compile(connect()), {"log": ["read"]}, thread_id="t")
    assert paused["log"] == ["read"]

    resumed = driver.invoke(parent.compile(connect()), Command(resume="yes"), thread_id="t")
    assert resumed["log"] == ["read", "found", "yes"]
    assert checkpoints_by_namespace(postgres_url) == {"": ONE_RUN, "child": ONE_RUN + 1}


@pytest.mark.parametrize("way", ["same connection", "second connection", "same pool"])
def test_a_graph_called_with_the_parents_thread_and_database(driver, connect, postgres_url, way):
    saver = connect(pooled=way == "same pool")
    child = chain(look).compile(connect() if way == "second connection" else saver)
    parent = calling(driver, child, thread_id="t").compile(saver)
    assert driver.invoke(parent, {"log": ["read"]}, thread_id="t")["log"] == ["read", "found"]
    assert checkpoints_by_namespace(postgres_url) == {"": ONE_RUN}


def test_a_called_graph_keeps_its_thread_in_a_database_of_its_own(driver, connect, postgres_server):
    child = chain(look).compile(connect(postgres_server.new_database()))
    driver.invoke(calling(driver, child, thread_id="t").compile(connect()), {"log": ["read"]}, thread_id="t")
    assert driver.state(child, "t").values["log"] == ["found"]


def test_an_isolated_agent_stores_nothing(driver, connect, postgres_url):
    saver = connect()
    agent = StateGraph(State).add_node("look", look).add_edge(START, "look").compile(saver)
    parent = calling(driver, isolated(agent), config={"configurable": {"thread_id": "t"}}).compile(saver)
    assert driver.invoke(parent, {"log": ["read"]}, thread_id="t")["log"] == ["read", "found"]
    assert checkpoints_by_namespace(postgres_url) == {"": ONE_RUN}
