import asyncio
import contextvars
import re
import threading

import pytest
from langgraph.config import get_stream_writer

from grapharc import GraphARC
from grapharc.runtime.graph import START, AsyncNodeError
from tests.support.graphs import State, chain, fan_out, idle, phases, spend
from tests.support.processes import run_python

pytestmark = pytest.mark.usefixtures("engine")


def log(text):
    return lambda state: {"log": [text]}


def test_the_result_has_what_was_stored_in_schema_order(driver):
    assert list(driver.invoke(chain(lambda state: {"box": 1}).compile(), {}).items()) == [
        ("box", 1),
        ("log", []),
    ]
    assert driver.invoke(chain(idle).compile(), {}) is None


def test_ids_default_and_last_run_outlives_a_failure():
    graph = chain(lambda state: 1 / 0).compile()
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, thread_id="", run_id="")
    assert re.fullmatch("[0-9a-f]{12}", graph.last_run.run_id)
    assert (graph.last_run.thread_id, graph.last_run.meter.iterations) == (graph.last_run.run_id, 1)


def test_writes_land_by_name_then_in_send_order(driver):
    graph = fan_out(lambda text: {"log": [text]}, ["2", "1"])
    for name in ("n2", "n10", "a", "B"):
        graph.add_node(name, log(name), writes=["log"]).add_edge("s", name)
    assert driver.invoke(graph.compile(), {})["log"] == ["B", "a", "n10", "n2", "2", "1"]


def test_a_join_waits_for_all_its_sources(driver):
    graph = chain(log("a"), log("b")).add_edge(["a", "b"], "j").add_node("j", log("j"), writes=["log"])
    assert driver.invoke(graph.compile(), {})["log"] == ["a", "b", "j"]


def test_async_workers_overlap_on_the_callers_loop(run_async):
    async def main():
        gate, loop = asyncio.Barrier(100), asyncio.get_running_loop()

        async def worker(number):
            await gate.wait()
            return {"log": [str(asyncio.get_running_loop() is loop)]}

        return await fan_out(worker, range(100)).compile().ainvoke({})

    assert run_async(main())["log"] == ["True"] * 100


def test_a_lone_sync_node_runs_on_the_callers_thread_but_not_on_its_loop(driver):
    result = driver.invoke(chain(lambda state: {"n": threading.get_ident()}).compile(), {})
    assert (result["n"] == threading.get_ident()) is not driver.is_async


def test_context_variables_flow_in_and_not_out(driver):
    variable, seen = contextvars.ContextVar("variable", default="caller"), []

    def look(state):
        seen.append(variable.get())
        variable.set("changed")

    graph = chain(driver.node(look), driver.node(look)).add_conditional_edge(
        "a", driver.node(look), {None: "b"}
    )
    driver.invoke(graph.compile(), {})
    assert [*seen, variable.get()] == ["caller"] * 4


def test_sync_entry_points_refuse_async_nodes():
    class Agent:
        async def __call__(self, state):
            return None

    graph = chain(idle, Agent()).compile()
    chunks = graph.stream({})
    with pytest.raises(AsyncNodeError, match=r"graph 'g' has async nodes \['b'\]; use astream\(\)"):
        next(chunks)
    with pytest.raises(AsyncNodeError, match=r"use ainvoke\(\)"):
        graph.invoke({})


def test_stream_modes(driver):
    def talk(state):
        get_stream_writer()("hello")
        return {"n": "1"}

    graph = chain(driver.node(talk), lambda state: {}).compile()
    assert driver.stream(graph, {}) == [{"a": {"n": 1}}, {"b": None}]
    assert driver.stream(graph, {"n": 0}, stream_mode=["values", "updates", "custom"]) == [
        ("values", {"n": 0, "log": []}),
        ("custom", "hello"),
        ("updates", {"a": {"n": 1}}),
        ("values", {"n": 1, "log": []}),
        ("updates", {"b": None}),
    ]


def test_a_stream_is_lazy_and_closing_it_stops_the_run(trace):
    chunks = chain(idle, idle, trace=trace).compile().stream({})
    assert phases(trace) == []
    next(chunks)
    chunks.close()
    assert phases(trace) == ["topology", "start", "end"]


def test_events_cover_the_graph_its_nodes_and_their_model_calls(run_async):
    async def events(**options):
        graph = chain(lambda state: spend(5) and None).compile()
        return [(event["event"], event["name"]) async for event in graph.astream_events({}, **options)]

    assert run_async(events())[:3] == [
        ("on_chain_start", "LangGraph"),
        ("on_chain_start", "a"),
        ("on_chat_model_start", "ScriptedChatModel"),
    ]
    with pytest.raises(ValueError, match="'v1' or 'v2', got 'v9'"):
        run_async(events(version="v9"))


def test_a_routers_event_gives_the_key_that_it_returned(run_async):
    async def outputs():
        graph = chain(idle).add_conditional_edge("a", lambda state: "k", {"k": "__end__"}).compile()
        return [
            (e["name"], e["data"]["output"])
            async for e in graph.astream_events({})
            if e["event"].endswith("end")
        ]

    assert run_async(outputs())[0] == ("Unnamed", "k")


def test_a_graph_without_nodes_returns_its_input():
    assert GraphARC(State, name="g").add_edge(START, "__end__").compile().invoke({"n": 1}) == {
        "n": 1,
        "log": [],
    }


def test_importing_loads_no_langgraph_and_running_sets_no_loop_policy():
    program = """
import sys, grapharc, grapharc.observe, grapharc.runtime.budget
assert not [name for name in sys.modules if name.startswith(("langgraph", "langchain"))]
import asyncio
graph = grapharc.GraphARC(grapharc.GraphARCState, name="g").add_edge("__start__", "__end__").compile()
asyncio.run(graph.ainvoke({}))
assert type(asyncio.new_event_loop()).__module__.startswith("asyncio")
"""
    run_python(program)
