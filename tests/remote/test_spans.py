"""A worker has no SDK of its own, and its spans still arrive."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.graphs import remote, spend
from tests.support.remote_bodies import calls_a_model_and_a_graph

NODE = "invoke_workflow g > w"
PATHS = [
    "invoke_workflow g",
    NODE,
    f"{NODE} > chat near",
    f"{NODE} > invoke_workflow g",
    f"{NODE} > invoke_workflow g > a",
    f"{NODE} > invoke_workflow g > a > chat far",
]


def test_a_workers_spans_are_under_its_node(collector, executor, driver, engine):
    result = driver.invoke(remote(calls_a_model_and_a_graph, executor).compile(), {})

    assert collector.paths() == PATHS
    node, call = collector.one("w"), collector.one("chat near")
    assert result["box"] == node.context.span_id
    assert call.attributes["gen_ai.usage.output_tokens"] == 4
    assert call.attributes["grapharc.run_id"] == node.attributes["grapharc.run_id"]
    assert node.start_time <= call.start_time <= call.end_time <= node.end_time


def test_they_arrive_when_the_body_fails(collector, pool):
    with pytest.raises(ValueError, match="late"):
        remote(calls_a_model_and_a_graph, pool).compile().invoke({"n": 1})

    assert collector.paths() == PATHS
    assert collector.errors() == [("invoke_workflow g", "ValueError"), ("w", "ValueError")]


def test_a_call_on_a_worker_is_under_the_bodys_own_span(collector):
    def body(state):
        with collector.span("mine"):
            spend(2)

    with ThreadPoolExecutor(1) as pool:
        remote(body, pool).compile().invoke({})

    assert collector.paths()[-1] == f"{NODE} > mine > chat scripted"


def test_those_of_a_body_that_outlasts_its_run_arrive_late(collector):
    began, released = threading.Event(), threading.Event()

    def body(state):
        spend(2)
        began.set()
        assert released.wait(30)

    async def cancel_midway(graph):
        running = asyncio.ensure_future(graph.ainvoke({}))
        await asyncio.to_thread(began.wait, 30)
        running.cancel()
        await asyncio.wait([running])

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(cancel_midway(remote(body, pool).compile()))
        assert collector.paths() == ["invoke_workflow g", NODE]
        released.set()

    assert collector.paths() == ["invoke_workflow g", NODE, f"{NODE} > chat scripted"]
