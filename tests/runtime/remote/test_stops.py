"""Deadlines, Ctrl-C and failures cancel what has not started, and a dead worker is a node's failure."""

import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest
from distributed import KilledWorker
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.types import RetryPolicy

from grapharc import Budget
from grapharc.runtime import NodeDeadlineExceeded, WorkerDied
from tests.support import remote_bodies as bodies
from tests.support.graphs import assert_every_start_ends_once, endings, remote
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("engine")


class Stalled(Executor):
    """It starts nothing."""

    def __init__(self, on_submit=lambda futures: None):
        self.futures = []
        self._on_submit = on_submit
        self._lock = threading.Lock()

    def submit(self, fn):
        with self._lock:
            self.futures.append(Future())
            self._on_submit(self.futures)
            return self.futures[-1]

    def wait_until_cancelled(self, count):
        wait_until(lambda: sum(future.cancelled() for future in self.futures) == count)


def ran_in_all(executor, folder):
    """Whatever was still queued would run before these do."""
    for future in [executor.submit(bodies.naps, bodies.Order(number, folder)) for number in (-1, -2)]:
        future.result()
    return [number for number in bodies.marks(folder) if number >= 0]


def test_after_a_failure_a_pool_starts_nothing(driver, pool, tmp_path, trace):
    graph = remote(bodies.first_fails, pool, bodies.orders(tmp_path, 20), trace=trace).compile()
    chunks = []
    with pytest.raises(ValueError, match="first"):
        driver.stream(graph, {}, chunks.append)
    assert len(ran_in_all(pool, tmp_path)) <= 2
    assert all("__interrupt__" not in chunk for chunk in chunks)
    assert_every_start_ends_once(trace)


def test_after_a_failure_dask_drops_its_queue(driver, dask_client, tmp_path, trace):
    executor = dask_client.get_executor()
    graph = remote(bodies.first_fails, executor, bodies.orders(tmp_path, 30), trace=trace).compile()
    with pytest.raises(ValueError, match="first"):
        driver.invoke(graph, {})
    assert len(ran_in_all(executor, tmp_path)) < 15
    assert_every_start_ends_once(trace)


def test_no_task_is_passed_over_for_a_seat():
    ran = []
    with ThreadPoolExecutor(1) as pool:
        remote(lambda number: ran.append(number) or time.sleep(0.005), pool, range(60)).compile().invoke({})
    assert max(abs(position - number) for position, number in enumerate(ran)) < 40


def test_a_failure_cancels_the_queued_futures(driver, trace):
    stalled = Stalled(lambda futures: len(futures) == 3 and futures[0].set_exception(OSError("gone")))
    with pytest.raises(OSError, match="gone"):
        driver.invoke(remote(bodies.echo, stalled, range(3), trace=trace).compile(), {})
    stalled.wait_until_cancelled(2)
    assert [event.phase for event in endings(trace)] == ["error"] * 3


def test_a_deadline_cancels_the_queued_futures(driver, trace):
    stalled = Stalled()
    graph = remote(bodies.echo, stalled, range(3), budget=Budget(max_seconds=1), trace=trace).compile()
    with pytest.raises(NodeDeadlineExceeded, match="node 'w'"):
        driver.invoke(graph, {})
    stalled.wait_until_cancelled(3)
    assert_every_start_ends_once(trace)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("count", [1, 3])
def test_ctrl_c_cancels_the_queued_futures(driver, trace, count):
    press = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    stalled = Stalled(lambda futures: len(futures) == count and press.start())
    with pytest.raises(KeyboardInterrupt):
        driver.invoke(remote(bodies.echo, stalled, range(count), trace=trace).compile(), {})
    stalled.wait_until_cancelled(count)
    assert_every_start_ends_once(trace)


def test_a_future_that_the_executor_cancels_is_a_failure(driver):
    graph = remote(bodies.echo, Stalled(lambda futures: futures[0].cancel())).compile()
    with pytest.raises(CancelledError, match="node 'w' was cancelled by its executor"):
        driver.invoke(graph, {})


@pytest.mark.parametrize("body", [bodies.lingers, bodies.lingers_async])
def test_a_deadline_frees_the_workers(executor, tmp_path, tmp_path_factory, body):
    graph = remote(body, executor, bodies.orders(tmp_path, 5), budget=Budget(max_seconds=0.5)).compile()
    with pytest.raises(NodeDeadlineExceeded, match="node 'w'"):
        graph.invoke({})
    bodies.occupy_two_workers(executor, tmp_path_factory.mktemp("after"))
    assert len(bodies.marks(tmp_path)) <= 2


def test_a_timeout_frees_the_worker(driver, executor, tmp_path, tmp_path_factory):
    graph = remote(bodies.lingers, executor, bodies.orders(tmp_path, 1), timeout=0.3).compile()
    with pytest.raises(NodeTimeoutError) as raised:
        driver.invoke(graph, {})
    assert (raised.value.node, raised.value.run_timeout) == ("w", 0.3)
    bodies.occupy_two_workers(executor, tmp_path_factory.mktemp("after"))


def test_the_wait_for_a_pools_worker_is_no_part_of_the_timeout(pool, tmp_path):
    graph = remote(bodies.naps, pool, bodies.orders(tmp_path, 20), timeout=1.7).compile()
    assert len(asyncio.run(graph.ainvoke({}))["log"]) == 20


def test_what_did_not_run_is_left_for_a_resume(driver, executor, tmp_path):
    graph = remote(bodies.first_fails, executor, bodies.orders(tmp_path, 4)).compile(InMemorySaver())
    with pytest.raises(ValueError, match="first"):
        driver.invoke(graph, {}, thread_id="t")
    assert driver.invoke(graph, None, thread_id="t")["log"] == list("0123")


def test_a_dead_worker_is_retried_and_each_write_lands_once(driver, far_executor, tmp_path, trace):
    policy = RetryPolicy(initial_interval=0.01, jitter=False)
    graph = remote(
        bodies.third_dies_once, far_executor, bodies.orders(tmp_path, 8), retry_policy=policy, trace=trace
    )
    assert driver.invoke(graph.compile(), {})["log"] == list("01234567")
    assert bodies.marks(tmp_path).count(3) == 2
    errors = {event.error.partition("(")[0] for event in endings(trace) if event.error}
    assert errors == {"WorkerDied" if isinstance(far_executor, ProcessPoolExecutor) else "KilledWorker"}
    assert_every_start_ends_once(trace)


def test_a_dead_worker_fails_its_run_but_not_the_next(far_executor, tmp_path):
    graph = remote(bodies.third_dies_once, far_executor, [bodies.Order(3, tmp_path)]).compile()
    with pytest.raises((WorkerDied, KilledWorker), match="'w"):
        graph.invoke({})
    assert graph.invoke({})["log"] == ["3"]


def test_a_broken_pool_that_was_shut_down_stays_so(process_context, tmp_path):
    with ProcessPoolExecutor(1, process_context) as pool:
        graph = remote(bodies.third_dies_once, pool, [bodies.Order(3, tmp_path)]).compile()
        with pytest.raises(WorkerDied):
            graph.invoke({})
    with pytest.raises(BrokenProcessPool, match="not usable"):
        graph.invoke({})
