"""A run hands a pool no more calls than it has workers free, its subgraphs' calls included."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from langgraph.types import RetryPolicy

from grapharc import Budget, GraphARC
from grapharc.runtime import BudgetExceeded, NodeDeadlineExceeded
from grapharc.runtime.graph import START
from tests.support import remote_bodies as bodies
from tests.support.graphs import State, remote

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def one_worker():
    with ThreadPoolExecutor(1) as pool:
        yield pool


def test_subgraphs_share_their_parents_seats(driver, one_worker):
    parent = GraphARC(State, name="p", budget=Budget(max_tokens=100))
    child = remote(lambda state: time.sleep(0.1) or bodies.spends_for_ever(state), one_worker).compile()
    parent.add_subgraph("child", child, writes=())
    graph = parent.add_fanout_edge(START, lambda state: [("child", {})] * 5).compile()
    with pytest.raises(BudgetExceeded):
        driver.invoke(graph, {})
    one_worker.shutdown()
    assert graph.last_run.meter.tokens == 100


def test_a_body_that_blocks_past_its_timeout_keeps_its_seat(driver, one_worker):
    ran = []

    def first_blocks(number):
        ran.append(number)
        time.sleep(1.5 * (len(ran) == 1))
        return {"log": ["done"]}

    graph = remote(
        first_blocks, one_worker, range(3), timeout=0.5, error_handler=lambda *_: {"log": ["late"]}
    )
    assert sorted(driver.invoke(graph.compile(), {})["log"]) == ["done", "done", "late"]


def test_the_wait_for_a_seat_ends_at_the_deadline(driver, one_worker):
    release = Event()
    options = {"timeout": 0.2, "error_handler": lambda *_: None, "budget": Budget(max_seconds=1)}
    try:
        with pytest.raises(NodeDeadlineExceeded):
            driver.invoke(remote(lambda _: release.wait(), one_worker, range(2), **options).compile(), {})
    finally:
        release.set()


def test_a_task_that_waits_to_be_retried_gives_up_its_seat(driver, one_worker):
    ran = []

    def first_fails(number):
        ran.append(number)
        if len(ran) == 1:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=1, jitter=False)
    driver.invoke(remote(first_fails, one_worker, range(2), retry_policy=policy).compile(), {})
    assert ran[0] == ran[2] != ran[1]


def test_no_task_is_passed_over_for_a_seat():
    ran = []
    with ThreadPoolExecutor(1) as pool:
        remote(lambda number: ran.append(number) or time.sleep(0.005), pool, range(60)).compile().invoke({})
    assert max(abs(position - number) for position, number in enumerate(ran)) < 40


def test_the_wait_for_a_pools_worker_is_no_part_of_the_timeout(pool, tmp_path):
    graph = remote(bodies.naps, pool, bodies.orders(tmp_path, 20), timeout=1.7).compile()
    assert len(asyncio.run(graph.ainvoke({}))["log"]) == 20
