"""The spans of runs and nodes, on both engines and from both builders."""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from contextvars import Context
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt
from opentelemetry.trace import get_current_span

import grapharc
from grapharc import Budget, BudgetExceeded, GraphARC
from grapharc.observe import OTelUnavailable, instrument, uninstrument
from grapharc.testing import ScriptedChatModel
from tests.support.graphs import State, chain, endings, fail, fan_out, idle, spend

RUN = "invoke_workflow g"


class Plain(TypedDict, total=False):
    n: int


def adopted(*fns, **options):
    builder, previous = StateGraph(Plain), START
    for name, fn in zip("abc", fns, strict=False):
        builder.add_node(name, fn).add_edge(previous, name)
        previous = name
    return grapharc.compile(builder, name="g", **options)


@pytest.fixture(params=["GraphARC", "StateGraph"])
def build(request):
    return (
        adopted if request.param == "StateGraph" else lambda *fns, **options: chain(*fns, **options).compile()
    )


@pytest.mark.parametrize("entry", ["invoke", "stream"])
def test_the_tree_is_under_the_callers_span(collector, engine, either_driver, build, entry):
    def asks(state):
        with collector.span("mine"):
            spend(5)
        spend(3)

    graph = build(either_driver.node(asks), idle)
    with collector.span("request"):
        if either_driver.is_async and entry == "invoke":
            asyncio.run(graph.ainvoke({"n": 1}))
        elif either_driver.is_async:
            asyncio.run(_read(graph.astream({"n": 1})))
        else:
            getattr(either_driver, entry)(graph, {"n": 1})

    below = ["", " > a", " > a > chat scripted", " > a > mine", " > a > mine > chat scripted", " > b"]
    assert collector.paths() == ["request", *(f"request > {RUN}{path}" for path in below)]
    assert graph.last_run.engine == engine == collector.one(RUN).attributes["grapharc.engine"]
    assert [collector.one(name).attributes["grapharc.tokens"] for name in ("a", RUN)] == [8, 8]
    assert not collector.errors()


async def _read(chunks):
    return [chunk async for chunk in chunks]


def test_a_span_is_sent_while_the_run_goes_on(collector, engine):
    result = chain(idle, lambda state: {"log": [one.name for one in collector.spans()]}).compile().invoke({})
    assert result["log"] == ["a"]


def test_the_trace_is_as_it_would_be_without_spans(collector, engine, trace):
    graph = chain(lambda state: spend(3) and {"n": 1}, trace=trace).compile()
    graph.invoke({}, run_id="on", thread_id="1")
    uninstrument()
    graph.invoke({}, run_id="off", thread_id="2")

    varying = {"ts", "run_id", "thread_id", "duration_ms"}
    on, off = ([one.model_dump(exclude=varying) for one in trace.read_events(run)] for run in ("on", "off"))
    assert on == off
    assert {span.attributes["grapharc.run_id"] for span in collector.spans()} == {"on"}
    assert {span.attributes["gen_ai.conversation.id"] for span in collector.spans()} == {"1"}


def test_no_content_is_on_a_span(collector, engine):
    model = ScriptedChatModel(responses=["classified reply"])
    chain(lambda state: {"box": model.invoke(state.box).content}).compile().invoke({"box": "classified"})
    assert len(collector.spans()) == 3
    assert not any("classified" in span.to_json() for span in collector.spans())


def test_a_second_call_doubles_nothing(collector):
    instrument(collector.provider)
    chain(lambda state: spend(2) and None).compile().invoke({})
    assert collector.paths() == [RUN, f"{RUN} > a", f"{RUN} > a > chat scripted"]


def test_the_global_provider_may_be_set_afterwards():
    program = """
import sys
from grapharc.observe import instrument
from tests.support.graphs import chain, idle
graph = chain(idle).compile()
graph.invoke({})
assert "grapharc.observe._live" not in sys.modules
instrument()
from opentelemetry import trace
from tests.support.spans import Collector
trace.set_tracer_provider((collector := Collector()).provider)
graph.invoke({})
assert len(collector.spans()) == 2
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(OTelUnavailable, match=r"grapharc\[otel\]"):
        instrument()


def test_the_reader_of_a_stream_keeps_its_own_span(collector, engine, either_driver, build):
    seen = []
    either_driver.stream(build(idle, idle), {"n": 1}, each=lambda chunk: seen.append(get_current_span()))
    assert len(seen) > 1
    assert not any(span.get_span_context().is_valid for span in seen)


def test_a_stream_that_is_dropped_elsewhere_ends_its_spans(collector, engine, build):
    held = [build(lambda state: {"n": 2}, idle, idle).stream({"n": 1}, stream_mode="updates")]
    next(held[0])
    Context().run(lambda: (held.clear(), gc.collect()))

    assert collector.paths() == [RUN, f"{RUN} > a"]
    assert collector.one(RUN).attributes["grapharc.abandoned"] is True
    assert not collector.errors()


@pytest.mark.parametrize("entry", ["astream", "astream_events"])
def test_an_async_stream_that_is_cancelled_ends_its_spans(collector, engine, entry):
    async def main():
        waiting = asyncio.Event()

        async def waits(state):
            waiting.set()
            await asyncio.Event().wait()

        reading = asyncio.ensure_future(_read(getattr(chain(idle, waits).compile(), entry)({})))
        await waiting.wait()
        reading.cancel()
        await asyncio.wait([reading])

    asyncio.run(main())
    assert collector.paths() == [RUN, f"{RUN} > a", f"{RUN} > b"]


def test_each_worker_has_its_own_span(collector, engine, either_driver):
    def work(number):
        spend(number, model_name=f"m{number}")

    either_driver.invoke(fan_out(either_driver.node(work), range(2, 8)).compile(), {})

    tokens = {span.context.span_id: span.attributes["grapharc.tokens"] for span in collector.named("w")}
    assert [tokens[collector.one(f"chat m{n}").parent.span_id] for n in range(2, 8)] == [*range(2, 8)]


def test_attempts_and_the_handler_are_side_by_side(collector, engine, either_driver):
    def handle(state, error):
        spend(2)

    policy = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    graph = GraphARC(State, name="g").add_edge(START, "a")
    body = either_driver.node(fail(ConnectionError("down")))
    graph.add_node("a", body, writes=(), retry_policy=policy, error_handler=handle)
    either_driver.invoke(graph.compile(), {})

    assert collector.paths() == [RUN, *[f"{RUN} > a"] * 3, f"{RUN} > a > chat scripted"]
    assert collector.errors() == [("a", "ConnectionError")] * 2


@pytest.mark.parametrize("is_traced", [False, True])
def test_subgraphs_and_graphs_called_by_hand(collector, engine, either_driver, trace, is_traced):
    by_hand = chain(lambda state: spend(2) and None).compile()
    child = chain(lambda state: by_hand.invoke({}) and None).compile()
    graph = GraphARC(State, name="g", trace=trace if is_traced else None).add_edge(START, "sub")
    either_driver.invoke(graph.add_subgraph("sub", child, writes=()).compile(), {})

    names = [RUN, "sub", "invoke_workflow g/sub", "a", RUN, "a", "chat scripted"]
    assert collector.paths() == [" > ".join(names[:count]) for count in range(1, 8)]


def test_a_stategraph_as_a_node(collector, engine, either_driver):
    child = StateGraph(Plain).add_node("in", lambda state: spend(2) and None).add_edge(START, "in").compile()
    either_driver.invoke(adopted(child), {"n": 1})
    assert collector.paths()[-1] == f"{RUN} > a > invoke_workflow g/a > in > chat scripted"
    assert len(collector.spans()) == 5


def test_a_child_keeps_its_own_trace_under_a_parent_with_none(collector, engine, trace):
    graph = GraphARC(State, name="g").add_edge(START, "sub")
    graph.add_subgraph("sub", chain(idle, trace=trace).compile(), writes=()).compile().invoke({})
    assert [event.node for event in endings(trace)] == ["a"]


def test_a_pause_is_no_error(collector, engine, either_driver):
    child = chain(lambda state: {"n": interrupt("how many?")}).compile()
    graph = GraphARC(State, name="g").add_edge(START, "sub").add_subgraph("sub", child, writes={"n"})
    compiled = graph.compile(checkpointer=InMemorySaver())

    either_driver.invoke(compiled, {}, thread_id="t")
    assert [span.attributes.get("grapharc.interrupted") for span in collector.spans()] == [True] * 4
    either_driver.invoke(compiled, Command(resume=3), thread_id="t")
    assert [span.attributes.get("grapharc.interrupted") for span in collector.spans()[4:]] == [None] * 4
    assert not collector.errors()


def test_a_failure_has_the_traces_text(collector, engine, either_driver, build, trace):
    with pytest.raises(KeyError):
        either_driver.invoke(build(either_driver.node(fail(KeyError("k"))), trace=trace), {"n": 1})
    assert collector.errors() == [("a", "KeyError"), (RUN, "KeyError")]
    assert {span.status.description for span in collector.spans()} == {endings(trace)[0].error}


def test_a_refused_write_and_a_refused_node(collector, engine):
    with pytest.raises(grapharc.WritePermissionError):
        chain(lambda state: {"n": 1}, writes=()).compile().invoke({})
    with pytest.raises(BudgetExceeded):
        chain(idle, idle, budget=Budget(max_iterations=1)).compile().invoke({})
    assert collector.errors()[:2] == [("a", "WritePermissionError"), ("b", "BudgetExceeded")]


def test_a_timeout(collector, engine, either_driver):
    async def awaits(state):
        await asyncio.sleep(60)

    def naps(state):
        while True:
            time.sleep(0.005)

    graph = GraphARC(State, name="g").add_edge(START, "a")
    graph.add_node("a", awaits if either_driver.is_async else naps, writes=(), timeout=0.05)
    with pytest.raises(Exception, match="timeout") as raised:
        either_driver.invoke(graph.compile(), {})
    assert collector.errors() == [("a", raised.typename), (RUN, raised.typename)]


@pytest.mark.parametrize("entry", ["invoke", "astream_events"])
def test_a_routers_work_is_under_the_run(collector, engine, entry):
    def route(state):
        with collector.span("routing"):
            spend(2)
        return "done"

    graph = chain(idle).add_conditional_edge("a", route, {"done": END}).compile()
    graph.invoke({}) if entry == "invoke" else asyncio.run(_read(graph.astream_events({})))
    assert collector.paths() == [RUN, f"{RUN} > a", f"{RUN} > routing", f"{RUN} > routing > chat scripted"]
    assert not get_current_span().get_span_context().is_valid


def test_a_cached_node_leaves_no_span_current(collector, engine):
    graph = GraphARC(State, name="g").add_edge(START, "a")
    graph.add_node("a", lambda state: {"n": 1}, writes={"n"}, cache_policy=CachePolicy())
    compiled = graph.compile(cache=InMemoryCache())
    for _ in range(2):
        compiled.invoke({})
    assert collector.paths() == [RUN, RUN, f"{RUN} > a", f"{RUN} > a"]
    assert not get_current_span().get_span_context().is_valid


def test_a_failed_router_is_an_error_of_its_source(collector, engine):
    graph = chain(idle).add_conditional_edge("a", fail(KeyError("k")), {"done": END}).compile()
    with pytest.raises(KeyError):
        graph.invoke({})
    assert collector.paths() == [RUN, f"{RUN} > a", f"{RUN} > a"]
    assert collector.errors() == [("a", "KeyError"), (RUN, "KeyError")]


def test_a_node_that_its_run_leaves_behind_ends_once(collector, engine):
    began, released = threading.Event(), threading.Event()

    def blocks(state):
        began.set()
        assert released.wait(30)

    async def main():
        running = asyncio.ensure_future(chain(blocks).compile().ainvoke({}))
        await asyncio.to_thread(began.wait, 30)
        running.cancel()
        await asyncio.wait([running])
        released.set()

    asyncio.run(main())
    assert collector.errors() == [("a", "abandoned"), (RUN, "CancelledError")]
    assert len(collector.spans()) == 2
