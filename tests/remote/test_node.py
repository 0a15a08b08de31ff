"""The body runs on the executor, and the contract stays with the run."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.types import RetryPolicy

from grapharc import Budget
from grapharc.runtime import StateTypeError, WritePermissionError
from tests.support import remote_bodies as bodies
from tests.support.graphs import assert_every_start_ends_once, endings, phases, remote, spend

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("body", [bodies.where, bodies.where_async])
def test_the_body_runs_elsewhere(driver, executor, engine, body, trace):
    graph = remote(body, executor, trace=trace).compile()
    process, thread = driver.invoke(graph, {})["box"]
    assert (process == os.getpid()) == isinstance(executor, ThreadPoolExecutor)
    assert (process, thread) != (os.getpid(), threading.get_ident())
    assert (graph.last_run.engine, graph.last_run.meter.iterations) == (engine, 1)
    assert phases(trace) == ["topology", "start", "end"]


def test_a_runnable_can_be_the_body(executor):
    graph = remote(RunnableLambda(bodies.echo), executor, ["x"]).compile()
    assert graph.invoke({})["log"] == ["x"]


def test_writes_land_in_the_order_sent(driver, pool, tmp_path):
    graph = remote(bodies.first_is_last, pool, bodies.orders(tmp_path, 4)).compile()
    assert driver.invoke(graph, {})["log"] == ["0", "1", "2", "3"]


def test_equal_payloads_are_each_run(driver, executor, tmp_path):
    graph = remote(bodies.counts_company, executor, [bodies.Order(0, tmp_path)] * 3).compile()
    assert len(driver.invoke(graph, {})["log"]) == 3
    assert bodies.marks(tmp_path, "in") == [0, 0, 0]


def test_max_concurrency_holds(driver, executor, tmp_path):
    budget = Budget(max_concurrency=1)
    graph = remote(bodies.counts_company, executor, bodies.orders(tmp_path, 3), budget=budget).compile()
    assert driver.invoke(graph, {})["log"] == ["1", "1", "1"]


@pytest.mark.parametrize(
    ("update", "error"), [({"log": ["x"]}, WritePermissionError), ({"n": "many"}, StateTypeError)]
)
def test_writes_are_checked(driver, executor, update, error):
    with pytest.raises(error, match="'w'"):
        driver.invoke(remote(bodies.returns_box, executor, writes={"n"}).compile(), {"box": update})


def test_payloads_are_checked(executor):
    with pytest.raises(StateTypeError, match="'w'"):
        remote(bodies.echo, executor, ["x"], input_schema=int).compile().invoke({})


def test_a_command_routes(executor):
    graph = remote(bodies.jumps, executor).add_node("c", lambda state: {"n": state.n + 1}, writes={"n"})
    assert graph.compile().invoke({})["n"] == 2


def test_retries_are_separate_executions(driver, executor, tmp_path, trace):
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = remote(bodies.fails_twice, executor, bodies.orders(tmp_path, 1), retry_policy=policy, trace=trace)
    assert driver.invoke(graph.compile(), {})["log"] == ["through"]
    assert [(event.phase, event.tokens) for event in endings(trace)] == [
        ("error", 10),
        ("error", 10),
        ("end", 0),
    ]
    assert_every_start_ends_once(trace)


def test_the_error_handler_runs_with_the_run(driver, executor):
    handler = driver.node(lambda state, error: {"box": (os.getpid(), error.account)})
    graph = remote(bodies.exceeds_quota, executor, error_handler=handler).compile()
    assert driver.invoke(graph, {})["box"] == (os.getpid(), "acme")


def test_the_body_knows_its_run_and_can_stream(driver, executor):
    config = {"configurable": {"user": "ada", "connection": threading.Lock()}, "tags": ["nightly"]}
    graph = remote(bodies.describes_surroundings, executor).compile()
    chunks = driver.stream(
        graph, {}, run_id="r", thread_id="t", config=config, stream_mode=["custom", "updates"]
    )
    assert chunks[0] == ("custom", "halfway")
    assert chunks[1:] == [("updates", {"w": {"box": ("r", "t", "g", "ada", ["nightly"], "w")}})]


def test_a_thread_pool_shares_the_closure_but_not_the_state():
    seen, given = [], {"box": [1]}

    def body(state):
        state.box.append(2)
        seen.append(state.box)

    with ThreadPoolExecutor(1) as pool:
        assert remote(body, pool).compile().invoke(given)["box"] == [1]
    assert seen == [[1, 2]]


def test_what_is_no_executor_is_refused(dask_client):
    with pytest.raises(TypeError, match=r"node 'w'.*get_executor\(\).*Client"):
        remote(bodies.echo, dask_client)


def test_an_executor_that_was_shut_down_names_the_node(driver, trace):
    with ThreadPoolExecutor(1) as pool:
        graph = remote(bodies.echo, pool, trace=trace).compile()
    with pytest.raises(RuntimeError, match=r"(?s)after shutdown.*node 'w'"):
        driver.invoke(graph, {})
    assert phases(trace) == ["topology", "start", "error"]


def test_a_runnable_is_awaited_under_the_async_entry_points(executor):
    graph = remote(RunnableLambda(bodies.where_async), executor).compile()
    assert asyncio.run(graph.ainvoke({}))["box"] != bodies.where(None)["box"]


NODE = "invoke_workflow g > w"
PATHS = [
    "invoke_workflow g",
    NODE,
    f"{NODE} > chat near",
    f"{NODE} > invoke_workflow g",
    f"{NODE} > invoke_workflow g > a",
    f"{NODE} > invoke_workflow g > a > chat far",
]


def test_a_workers_spans_are_under_its_node(collector, executor, driver):
    result = driver.invoke(remote(bodies.calls_a_model_and_a_graph, executor).compile(), {})

    assert collector.paths() == PATHS
    node, call = collector.one("w"), collector.one("chat near")
    assert result["box"] == node.context.span_id
    assert call.attributes["gen_ai.usage.output_tokens"] == 4
    assert call.attributes["grapharc.run_id"] == node.attributes["grapharc.run_id"]
    assert node.start_time <= call.start_time <= call.end_time <= node.end_time


def test_a_workers_spans_arrive_when_the_body_fails(collector, pool):
    with pytest.raises(ValueError, match="late"):
        remote(bodies.calls_a_model_and_a_graph, pool).compile().invoke({"n": 1})

    assert collector.paths() == PATHS
    assert collector.errors() == [("invoke_workflow g", "ValueError"), ("w", "ValueError")]


def test_a_call_on_a_worker_is_under_the_bodys_own_span(collector):
    def body(state):
        with collector.span("mine"):
            spend(2)

    with ThreadPoolExecutor(1) as pool:
        remote(body, pool).compile().invoke({})

    assert collector.paths()[-1] == f"{NODE} > mine > chat scripted"


def test_the_spans_of_a_body_that_outlasts_its_run_arrive_late(collector):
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
