"""Which of a node's parameters get LangGraph's objects, and which keep their older meaning."""

from functools import partial, update_wrapper, wraps
from typing import Annotated, Any, Optional

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy, StreamWriter

from grapharc import Budget, GraphARC
from grapharc.runtime.graph import START, RunContext
from tests.support.graphs import State, chain, fan_out

pytestmark = pytest.mark.usefixtures("engine")

STORE = InMemoryStore()
TYPES = (Annotated, Any, BaseStore, Optional, RunContext, RunnableConfig, Runtime, StreamWriter)


class Own:
    class Runtime:
        pass


def kind(value):
    if isinstance(value, RunContext):
        return "ctx"
    if isinstance(value, Runtime):
        return value.context
    if isinstance(value, dict):
        return value["configurable"]["user"]
    return "store" if value is STORE else "writer" if callable(value) else value


def report(*values):
    return {"log": [str(kind(value)) for value in values]}


def defined(parameters, *, is_async=False, postponed=False, names=None):
    """A node that reports what each parameter but the state was given."""
    names = {cls.__name__: cls for cls in TYPES} | {"StreamWriter": StreamWriter} if names is None else names
    scope = {**names, "Own": Own, "report": report}
    source = "from __future__ import annotations\n" * postponed + "async " * is_async
    exec(f"{source}def node(state, {parameters}): return report(*list(locals().values())[1:])", scope)
    return scope["node"]


def given(driver, builder, **options):
    config = {"configurable": {"user": "config"}}
    result = driver.invoke(builder.compile(store=STORE), {}, config=config, context="runtime", **options)
    return " ".join(result["log"])


SIGNATURES = {
    "config: RunnableConfig": "config",
    "config: RunnableConfig | None = None": "config",
    "config: Optional['RunnableConfig'] = None": "config",
    "config: Annotated[RunnableConfig, 'doc']": "config",
    "config: RunnableConfig = {}": "config",
    "runtime: Runtime": "runtime",
    "runtime: Runtime[str]": "runtime",
    "store: BaseStore": "store",
    "store: BaseStore | None": "store",
    "writer: StreamWriter": "writer",
    "writer: StreamWriter = print": "writer",
    "writer: StreamWriter, store: BaseStore, config: RunnableConfig": "writer store config",
    "ctx, config, runtime, store, writer": "ctx config runtime store writer",
    "ctx, runtime: Any": "ctx runtime",
    "*, config, runtime": "config runtime",
    "*, store: BaseStore | None = None": "store",
    # The rest mean what they did before a node could ask for anything.
    "config": "ctx",
    "runtime": "ctx",
    "store=None": "ctx",
    "config: dict": "ctx",
    "config: RunContext": "ctx",
    "runtime: Any": "ctx",
    "runtime: Own.Runtime": "ctx",
    "settings: RunnableConfig": "ctx",
    "ctx, store='mine'": "ctx mine",
    "ctx, config=None": "ctx None",
    "ctx, store: BaseStore = 'mine'": "ctx mine",
    "ctx, config: dict | None = None": "ctx None",
    "ctx, runtime: Any = None": "ctx None",
    "*, writer='mine'": "mine",
}


@pytest.mark.parametrize("postponed", [False, True])
def test_signatures(driver, postponed):
    nodes = {text: defined(text, is_async=driver.is_async, postponed=postponed) for text in SIGNATURES}
    assert {text: given(driver, chain(node)) for text, node in nodes.items()} == SIGNATURES


def test_types_that_are_imported_only_for_the_type_checker(driver):
    text = "runtime: Runtime[Local], config: RunnableConfig | None, store: BaseStore, writer: StreamWriter"
    assert given(driver, chain(defined(text, postponed=True, names={}))) == "runtime config store writer"
    quoted = defined("config: Optional['RunnableConfig']", names={"Optional": Optional})
    assert given(driver, chain(quoted)) == "config"


def both(state, config: RunnableConfig, store: BaseStore):
    return report(config, store)


class Agent:
    def __call__(self, state, runtime: "Runtime[str]"):
        return report(runtime)

    def method(self, state, ctx, *, store: BaseStore):
        return report(ctx, store)


class Decorator:
    def __init__(self, fn):
        update_wrapper(self, fn)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


def passing_on(fn):
    return wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


def supplying(fn):
    return wraps(fn)(lambda state, ctx: fn(state, ctx, store="mine"))


CALLABLES = {
    "object": (Agent(), "runtime"),
    "method": (Agent().method, "ctx store"),
    "partial": (partial(both, config="mine"), "mine store"),
    "partial with None": (partial(both, store=None), "config None"),
    "decorated partial": (passing_on(partial(both, store=None)), "config None"),
    "partial with a position": (partial(Agent.method, None), "ctx store"),
    "decorated": (passing_on(both), "config store"),
    "decorated by a class": (Decorator(defined("writer: StreamWriter")), "writer"),
    "another Runtime, decorated by a class": (Decorator(defined("runtime: Own.Runtime")), "ctx"),
    "its decorator supplies it": (supplying(defined("ctx, store")), "ctx mine"),
    "an inner decorator supplies it": (passing_on(supplying(defined("ctx, store: BaseStore"))), "ctx mine"),
}


@pytest.mark.parametrize("name", CALLABLES)
def test_other_callables(driver, name):
    node, expected = CALLABLES[name]
    assert given(driver, chain(node)) == expected


def test_workers_and_nodes_with_limits(driver):
    node = defined("ctx, runtime, store", is_async=driver.is_async)
    assert given(driver, fan_out(node, [1, 2])) == "ctx runtime store ctx runtime store"
    assert given(driver, chain(node), budget=Budget(max_seconds=60)) == "ctx runtime store"
    graph = GraphARC(State, name="g").add_edge(START, "a")
    graph.add_node("a", node, writes=["log"], timeout=60, retry_policy=RetryPolicy())
    assert given(driver, graph) == "ctx runtime store"


def test_the_writer_feeds_the_custom_stream(driver, engine):
    def node(state, writer: StreamWriter, runtime: Runtime):
        writer(1)
        runtime.stream_writer(2)

    graph = chain(node).compile()
    assert (driver.stream(graph, {}, stream_mode="custom"), graph.last_run.engine) == ([1, 2], engine)
    assert driver.invoke(graph, {"n": 1})["n"] == 1


def test_the_store_is_none_in_a_graph_without_one(driver):
    assert driver.invoke(chain(defined("store: BaseStore")).compile(), {})["log"] == ["None"]
