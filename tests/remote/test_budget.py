"""A remote body knows what is left, and what it spends is counted once, wherever it would be at home."""

import asyncio
from contextlib import suppress

import pytest

from grapharc import Budget, GraphARC, RateCard
from grapharc.runtime import BudgetExceeded, BudgetMeter, RemoteNodeError, charging
from grapharc.runtime.graph import START
from tests.support import metered
from tests.support import remote_bodies as bodies
from tests.support.graphs import State, chain, endings, remote, spend
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize(
    ("body", "phase"),
    [(bodies.spends, "end"), (bodies.spends_in_a_graph, "end"), (bodies.spends_and_fails, "error")],
)
def test_the_spend_comes_back(driver, executor, trace, body, phase):
    graph = remote(body, executor, trace=trace).compile()
    with suppress(ConnectionError):
        driver.invoke(graph, {})
    (ending,) = endings(trace)
    assert (ending.phase, ending.tokens, ending.cost_usd, ending.model) == (phase, 10, 0.25, "small")
    assert graph.last_run.meter.tokens == 10


def test_the_spend_comes_back_when_the_result_cannot(far_executor, trace):
    with pytest.raises(RemoteNodeError, match=r"result of node 'w' cannot be sent back.*lock"):
        remote(bodies.spends_and_returns_a_lock, far_executor, trace=trace).compile().invoke({})
    assert [(event.phase, event.tokens) for event in endings(trace)] == [("error", 10)]


def test_charges_by_hand_come_back(executor):
    graph = remote(bodies.charges_by_hand, executor).compile()
    graph.invoke({})
    meter = graph.last_run.meter
    assert (meter.tokens, meter.iterations) == (7, 3)
    assert meter.elapsed_seconds < -900


def test_the_body_is_told_what_is_left(driver, executor):
    budget = Budget(max_tokens=100, max_iterations=5, max_seconds=60)
    graph = chain(lambda state: {"box": spend(30).text}, budget=budget)
    graph.add_node("w", bodies.reads_the_budget, writes={"box"}, executor=executor).add_edge("a", "w")
    tokens, iterations, seconds = driver.invoke(graph.compile(), {})["box"]
    assert (tokens, iterations) == (70, 3)
    assert 0 < seconds < 60


def test_the_call_that_reaches_max_tokens_is_the_last(driver, executor):
    graph = remote(bodies.spends_for_ever, executor, budget=Budget(max_tokens=25)).compile()
    with pytest.raises(BudgetExceeded, match=r"max_tokens reached \(30/25\)") as stop:
        driver.invoke(graph, {})
    assert stop.value.reason == str(stop.value)
    assert graph.last_run.meter.tokens == 30


def test_each_worker_of_a_pool_can_spend_what_was_left_once(pool):
    graph = remote(bodies.spends_for_ever, pool, range(20), budget=Budget(max_tokens=25)).compile()
    with pytest.raises(BudgetExceeded):
        graph.invoke({})
    assert graph.last_run.meter.tokens in (30, 60)


def test_a_subgraphs_body_gets_the_tightest_of_each_limit(executor):
    child = remote(bodies.reads_the_budget, executor, budget=Budget(max_tokens=50, max_iterations=99))
    parent = GraphARC(State, name="p", budget=Budget(max_tokens=500, max_iterations=9, max_seconds=60))
    parent.add_subgraph("child", child.compile(), writes={"box"}).add_edge(START, "child")
    tokens, iterations, seconds = parent.compile().invoke({})["box"]
    assert (tokens, iterations) == (50, 7)
    assert 0 < seconds < 60


@pytest.mark.parametrize("as_subgraph", [True, False])
def test_an_enclosing_run_limits_and_counts_it_once(executor, trace, as_subgraph):
    child = remote(bodies.spends_for_ever, executor, budget=Budget(max_tokens=1000)).compile()
    parent = GraphARC(State, name="p", budget=Budget(max_tokens=15), trace=trace).add_edge(START, "a")
    if as_subgraph:
        parent.add_subgraph("a", child, writes=())
    else:
        parent.add_node("a", lambda state: child.invoke({}), writes=())
    graph = parent.compile()
    with pytest.raises(BudgetExceeded, match="20/15"):
        graph.invoke({})
    assert (graph.last_run.meter.tokens, child.last_run.meter.tokens) == (20, 20)
    assert sum(event.tokens for event in endings(trace)) == 20


def test_a_charging_block_around_the_run_counts_it(executor):
    meter = BudgetMeter(Budget())
    with charging(meter) as handler:
        remote(bodies.spends, executor).compile().invoke({})
    assert (meter.tokens, handler.calls, handler.cost_usd, handler.models) == (10, 1, 0.25, ["small"])


def test_a_body_that_was_left_behind_reports_late(run_async, pool, tmp_path, trace):
    graph = remote(bodies.spends_when_told, pool, bodies.orders(tmp_path, 1), trace=trace).compile()

    async def cancel_midway():
        run = asyncio.create_task(graph.ainvoke({}))
        await asyncio.to_thread(wait_until, lambda: bodies.marks(tmp_path))
        run.cancel()
        await asyncio.wait([run])

    run_async(cancel_midway())
    bodies.Order(0, tmp_path).mark("go")
    wait_until(lambda: trace.read_events()[-1].phase == "late")
    spent = [(event.phase, event.tokens, event.cost_usd) for event in trace.read_events()[2:]]
    assert spent == [("error", 0, None), ("late", 10, 0.25)]
    assert graph.last_run.meter.tokens == 10


def test_a_remote_body_is_priced_estimated_and_stopped(either_driver, pool, trace):
    def run(body, limit):
        budget = Budget(max_usd=limit, rates=RateCard(per_model={"gpt-4o": 1}))
        return metered.charged(either_driver, trace, body, budget, executor=pool)

    assert [call["cost_usd"] for call in run(metered.asks, 1).calls] == [0.1]
    assert run(metered.asks_silent, 1).meter.estimated_tokens == metered.ESTIMATE
    assert "max_usd reached" in str(run(metered.asks, 0.1).error)
    assert "has no price" in str(run(metered.asks_unpriced, 1).error)
