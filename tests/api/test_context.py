"""A run's `context`, and everywhere that it has to reach."""

import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from grapharc import GraphARC, RemoteNodeError, isolated
from grapharc.runtime.graph import END, START
from tests.support import remote_bodies
from tests.support.graphs import State, chain, idle, remote

pytestmark = pytest.mark.usefixtures("engine")


@dataclass
class User:
    name: str


class UserModel(BaseModel):
    name: str


class UserDict(TypedDict):
    name: str


ADA = User("ada")


def greet(state, runtime: Runtime[User]):
    return {"box": runtime.context.name}


def plain(node, **options):
    return StateGraph(State, **options).add_node("a", node).add_edge(START, "a").compile()


def ours(node, **options):
    return chain(node, **options).compile()


def seen_by_a_node(driver, make, context, **options):
    seen = []
    driver.invoke(make(lambda state: seen.append(get_runtime().context), **options), {}, context=context)
    return seen[0]


@pytest.mark.parametrize("entry", ["invoke", "stream", "ainvoke", "astream", "astream_events"])
def test_every_entry_point(entry, engine, run_async):
    async def finish(call):
        return await call if entry == "ainvoke" else [chunk async for chunk in call]

    seen = []
    graph = ours(lambda state, *, runtime: seen.append(runtime.context), context_schema=User)
    for options in ({"context": {"name": "ada"}}, {}):
        call = getattr(graph, entry)({}, **options)
        run_async(finish(call)) if entry.startswith("a") else list(call or ())
    assert (seen, graph.last_run.engine) == ([ADA, None], engine)


@pytest.mark.parametrize("schema", [None, User, UserModel, UserDict])
def test_a_dict_is_coerced_as_in_langgraph(driver, schema):
    for context in ({"name": "ada"}, ADA, None):
        expected = seen_by_a_node(driver, plain, context, context_schema=schema)
        assert seen_by_a_node(driver, ours, context, context_schema=schema) == expected


def test_an_empty_context_is_what_it_is_in_langgraph(driver):
    assert seen_by_a_node(driver, ours, {}) == seen_by_a_node(driver, plain, {})


def test_it_is_neither_copied_nor_stored(driver):
    lock = threading.Lock()
    assert seen_by_a_node(driver, lambda node: chain(node).compile(InMemorySaver()), lock) is lock


@pytest.mark.parametrize(("schema", "error"), [(User, TypeError), (UserModel, ValidationError)])
def test_a_dict_that_does_not_fit_starts_no_run(driver, schema, error):
    graph = ours(idle, context_schema=schema)
    with pytest.raises(error):
        driver.invoke(graph, {}, context={})
    assert graph.last_run is None


def test_routers_dispatchers_workers_and_error_handlers(driver, engine):
    graph = GraphARC(State, name="g").add_node("a", idle, writes=())
    graph.add_node(
        "w",
        lambda name: 1 / 0,
        writes=["log"],
        error_handler=lambda name, error: {"log": [name, get_runtime(User).context.name]},
    )
    graph.add_conditional_edge(START, lambda state, runtime: runtime.context.name, {"ada": "a", "bob": END})
    graph = graph.add_fanout_edge("a", lambda state: [("w", get_runtime().context.name)]).compile()
    assert (driver.invoke(graph, {}, context=ADA)["log"], graph.last_run.engine) == (["ada", "ada"], engine)


def around(child):
    return GraphARC(State, name="outer").add_subgraph("sub", child, writes=["box"]).add_edge(START, "sub")


CHILDREN = {
    "ours": lambda: ours(greet),
    "ours on LangGraph": lambda: chain(greet).compile(engine="langgraph"),
    "ours with a saver": lambda: chain(greet).compile(InMemorySaver()),
    "ours, isolated": lambda: isolated(chain(greet).compile(InMemorySaver())),
    "plain": lambda: plain(greet),
    "plain, isolated": lambda: isolated(plain(greet)),
    "two deep": lambda: around(plain(greet)).compile(),
}


@pytest.mark.parametrize("child", CHILDREN)
@pytest.mark.parametrize("is_stored", [False, True])
def test_subgraphs(driver, engine, child, is_stored):
    graph = around(CHILDREN[child]()).compile(InMemorySaver() if is_stored else None)
    assert (driver.invoke(graph, {}, context=ADA)["box"], graph.last_run.engine) == ("ada", engine)


@pytest.mark.parametrize("child", CHILDREN)
@pytest.mark.parametrize("parent", [ours, plain])
def test_a_graph_that_a_node_calls(driver, parent, child):
    graph, calls = CHILDREN[child](), [{}, {"context": User("bob")}]

    def call(state, *, config):
        return {"log": [graph.invoke({}, **call)["box"] for call in [*calls, {"config": config}]]}

    async def acall(state, *, config):
        return {"log": [(await graph.ainvoke({}, **call))["box"] for call in [*calls, {"config": config}]]}

    result = driver.invoke(parent(acall if driver.is_async else call), {}, context=ADA)
    assert result["log"] == ["ada", "bob", "ada"]


@pytest.mark.parametrize("child", [ours, plain])
def test_the_config_carries_it_to_another_thread(driver, child):
    def node(state, *, config):
        with ThreadPoolExecutor(1) as pool:
            return {"box": pool.submit(child(greet).invoke, {}, config=config).result()["box"]}

    assert driver.invoke(ours(node), {}, context=ADA)["box"] == "ada"


def test_a_langgraph_graph_as_a_node(driver):
    assert driver.invoke(ours(plain(greet)), {}, context=ADA)["box"] == "ada"


@pytest.mark.parametrize("nest", [lambda graph: graph, lambda graph: around(graph.compile())])
def test_a_resumed_thread_has_the_context_of_the_call_that_resumes_it(driver, engine, nest):
    def ask(state, runtime: Runtime):
        return {"box": [interrupt(runtime.context.name), runtime.context and runtime.context.name]}

    graph = nest(chain(ask)).compile(InMemorySaver())
    assert driver.invoke(graph, {}, thread_id="t", context=ADA)["__interrupt__"][0].value == "ada"
    result = driver.invoke(graph, Command(resume="yes"), thread_id="t", context=User("bob"))
    assert (result["box"], graph.last_run.engine) == (["yes", "bob"], engine)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.mark.parametrize("pool", ["threads", "processes"])
class TestOnAnExecutor:
    @pytest.fixture
    def run(self, request, pool, driver):
        def run(body, context, store=None):
            graph = remote(body, request.getfixturevalue(pool)).compile(store=store)
            return driver.invoke(graph, {}, context=context)

        return run

    @pytest.mark.parametrize("body", [remote_bodies.greet, remote_bodies.greet_async])
    def test_a_body_that_takes_the_runtime(self, run, body):
        assert run(body, {"name": "ada"})["box"] == "ada"

    def test_a_body_that_does_not_can_run_beside_any_context(self, run):
        assert run(remote_bodies.where, threading.Lock())["box"]

    def test_a_body_that_looks_it_up_is_told_to_ask(self, run):
        with pytest.raises(RemoteNodeError, match="`runtime` parameter"):
            run(remote_bodies.greet_by_look_up, {"name": "ada"})

    def test_the_store_stays_with_the_run(self, run):
        assert run(remote_bodies.has_store, None, InMemoryStore())["box"] is False
