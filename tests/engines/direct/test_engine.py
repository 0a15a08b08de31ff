"""What the direct engine promises beyond LangGraph's behaviour."""

import asyncio
import threading
import time
import weakref

import pytest

from grapharc import Budget
from grapharc.runtime.graph import END
from tests.support.graphs import chain, fan_out, idle
from tests.support.waiting import wait_until


def test_max_concurrency_bounds_the_payload_copies_alive(driver):
    alive, counts = weakref.WeakSet(), []

    class Counted:
        def __deepcopy__(self, memo):
            alive.add(twin := Counted())
            counts.append(len(alive))
            return twin

    def sync_worker(payload):
        wait_until(lambda: len(counts) >= 3)
        time.sleep(0.001)

    async def async_worker(payload):
        await asyncio.to_thread(sync_worker, None)

    worker = async_worker if driver.is_async else sync_worker
    driver.invoke(
        fan_out(worker, [Counted()] * 40, budget=Budget(max_concurrency=3)).compile(engine="direct"), {}
    )
    assert (len(counts), max(counts)) == (40, 3)


def test_max_concurrency_counts_sync_and_async_workers_together(run_async):
    running, peaks = [], []

    def sync_worker(number):
        running.append(number)
        wait_until(lambda: len(running) > 1 or peaks)
        time.sleep(0.01)
        peaks.append(len(running))
        running.remove(number)

    async def async_worker(number):
        await asyncio.to_thread(sync_worker, number)

    graph = chain(idle, budget=Budget(max_concurrency=2)).add_fanout_edge(
        "a", lambda s: zip("xy" * 4, range(8), strict=True)
    )
    graph.add_node("x", sync_worker, writes=()).add_node("y", async_worker, writes=())
    run_async(graph.compile(engine="direct").ainvoke({}))
    assert (len(peaks), max(peaks)) == (8, 2)


def test_a_limit_above_the_default_widens_the_pool():
    gate = threading.Barrier(40, timeout=30)
    graph = fan_out(lambda n: {"log": [str(gate.wait())]}, range(40), budget=Budget(max_concurrency=40))
    assert len(set(graph.compile(engine="direct").invoke({})["log"])) == 40


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_nodes_that_never_wait_still_let_the_loop_turn(run_async, shape):
    turns, seen = [0], set()

    async def busy(given):
        time.sleep(0.0002)
        seen.add(turns[0])
        return None if shape == "wide" else {"n": given.n + 1}

    async def main():
        graph = fan_out(busy, range(2000)) if shape == "wide" else chain(busy)
        if shape == "long":
            graph.add_conditional_edge("a", lambda state: state.n < 200, {True: "a", False: END})
        run = asyncio.create_task(graph.compile(engine="direct").ainvoke({}))
        while not run.done():
            turns[0] += 1
            await asyncio.sleep(0)
        await run

    run_async(main())
    assert len(seen) > 2


def test_deadlines_cost_no_thread_per_node():
    gate, counts = threading.Barrier(4, timeout=30), []

    def worker(number):
        gate.wait()
        counts.append(sum(thread.name == "grapharc-watchdog" for thread in threading.enumerate()))

    fan_out(worker, range(8), budget=Budget(max_seconds=60, max_concurrency=4)).compile(
        engine="direct"
    ).invoke({})
    assert counts == [1] * 8
