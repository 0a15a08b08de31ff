"""Cached nodes and cached calls of a `@task`."""

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import StateGraph
from langgraph.types import CachePolicy

from grapharc import START, Budget, Command, GraphARC, Send, interrupt
from tests.support.graphs import State, chain, fail, idle, spend

BY_N = CachePolicy(key_func=lambda state: str(state.n), ttl=60)
HIT = {"__metadata__": {"cached": True}}


class ObjectCache(InMemoryCache):
    """Keeps the very objects that it is given."""

    def __init__(self):
        super().__init__()
        self.entries = {}

    def get(self, keys):
        return {key: self.entries[key][0] for key in keys if key in self.entries}

    def set(self, pairs):
        self.entries |= pairs


def cached(body, policy=BY_N, **options):
    graph = GraphARC(State, name="g", **options)
    return graph.add_node("a", body, writes=State.model_fields, cache_policy=policy).add_edge(START, "a")


def doubles(state):
    return {"box": [state.n * 2]}


@pytest.mark.parametrize("policy", [BY_N, CachePolicy()])
def test_a_known_input_is_a_hit(engine, driver, policy):
    graph = cached(driver.node(doubles), policy).compile(cache=InMemoryCache())
    chunks = [driver.stream(graph, {"n": n}) for n in (1, 2, 1)]
    assert chunks == [[{"a": {"box": [2]}}], [{"a": {"box": [4]}}], [{"a": {"box": [2]}, **HIT}]]
    assert graph.last_run.engine == engine.replace("auto", "direct")


def test_without_a_cache_the_policy_does_nothing(engine):
    graph = cached(doubles).compile()
    assert [list(graph.stream({})) for _ in range(2)] == [[{"a": {"box": [0]}}]] * 2


@pytest.mark.parametrize("policy", [BY_N, CachePolicy()])
def test_an_entry_is_that_of_plain_langgraph(engine, policy):
    ours, theirs = ObjectCache(), ObjectCache()
    cached(doubles, policy).add_node("b", idle, writes=()).add_edge("a", "b").compile(cache=ours).invoke(
        {"n": 1}
    )
    plain = StateGraph(State).add_node("a", doubles, cache_policy=policy).add_node("b", idle)
    plain.add_edge(START, "a").add_edge("a", "b").compile(cache=theirs).invoke({"n": 1})
    assert ours.entries == {key: (list(writes), ttl) for key, (writes, ttl) in theirs.entries.items()} != {}


def test_a_hit_costs_nothing_and_is_on_the_trace(engine, trace):
    graph = cached(lambda state: spend(5) and doubles(state), trace=trace).compile(cache=InMemoryCache())
    graph.invoke({"n": 1})
    assert graph.invoke({"n": 1}, run_id="hit", budget=Budget(max_iterations=0))["box"] == [2]
    assert (graph.last_run.meter.iterations, graph.last_run.meter.tokens) == (0, 0)
    events = [(e.phase, e.state_delta) for e in trace.read_events("hit") if e.node == "a"]
    assert events == [("start", {"cached": True}), ("end", {"box": [2]})]


def test_a_hit_has_the_routes_and_is_stored(engine):
    graph = cached(lambda state: Command(goto=Send("w", "sent")))
    graph.add_node("w", lambda given: {"log": [given]}, writes={"log"})
    graph = graph.compile(InMemorySaver(), cache=InMemoryCache(), interrupt_before=["w"])
    graph.invoke({}, thread_id="first")
    assert list(graph.stream({}, thread_id="t"))[:-1] == [{"a": None, **HIT}]
    assert graph.invoke(None, thread_id="t")["log"] == ["sent"]


def test_neither_the_cache_nor_the_key_function_shares_the_state(engine):
    policy = CachePolicy(key_func=lambda state: state.box.append("vandalism") or "key")
    graph = cached(lambda state: {"log": [repr(state.box)], "box": [0]}, policy).compile(cache=ObjectCache())
    for _ in range(3):
        result = graph.invoke({"box": []})
        assert result == {"box": [0], "log": ["[]"]}
        result["box"].append("vandalism")


def test_only_a_task_that_finishes_is_cached(engine):
    cache = ObjectCache()
    with pytest.raises(KeyError):
        cached(fail(KeyError())).compile(cache=cache).invoke({})
    graph = cached(lambda state: interrupt("?")).add_node("b", doubles, writes={"box"}, cache_policy=BY_N)
    graph.add_edge(START, "b").compile(InMemorySaver(), cache=cache).invoke({})
    assert [namespace[-1] for namespace, _ in cache.entries] == ["b"]


def test_clearing_a_node(engine):
    graph = cached(doubles).compile(cache=InMemoryCache())
    graph.invoke({})
    graph.inner.clear_cache(["a"])
    assert list(graph.stream({})) == [{"a": {"box": [0]}}]


def test_a_call_of_a_task_is_cached(engine, driver):
    calls, cache = [], InMemoryCache()
    square = task(name="square", cache_policy=CachePolicy())(lambda n: calls.append(n) or n * n)

    async def awaits(state):
        return {"n": await square(state.n)}

    graph = chain(awaits if driver.is_async else lambda state: {"n": square(state.n).result()})
    graph = graph.compile(cache=cache)
    assert driver.stream(graph, {"n": 3}) == [{"square": 9}, {"a": {"n": 9}}]
    assert driver.stream(graph, {"n": 3}) == [{"square": 9, **HIT}, {"a": {"n": 9}}]
    square.clear_cache(cache)
    assert (driver.invoke(graph, {"n": 3})["n"], calls) == (9, [3, 3])


def test_what_the_builder_refuses():
    with pytest.raises(TypeError, match="must be LangGraph's CachePolicy"):
        cached(idle, 60)
    with pytest.raises(TypeError, match="must be a LangGraph BaseCache"):
        cached(idle).compile(cache={})
    with pytest.raises(ValueError, match="both a cache_policy and an error_handler"):
        chain().add_node("a", idle, writes=(), cache_policy=BY_N, error_handler=print)
