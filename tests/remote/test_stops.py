"""Deadlines, Ctrl-C and failures cancel what has not started, and a dead worker is a node's failure."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import pytest
from distributed import KilledWorker
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.types import RetryPolicy

from grapharc import Budget, GraphARC
from grapharc._remote.budget import Usage
from grapharc._remote.request import RemoteResult
from grapharc.runtime import NodeDeadlineExceeded, WorkerDied
from grapharc.runtime.graph import START
from tests.support import remote_bodies as bodies
from tests.support.graphs import State, assert_every_start_ends_once, chain, endings, remote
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


@pytest.fixture(autouse=True)
def _hears_ctrl_c():
    """A process that a shell starts in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def ran_in_all(executor, folder):
    """Whatever was still queued would run before these do."""
    for future in [executor.submit(bodies.naps, bodies.Order(number, folder)) for number in (-1, -2)]:
        future.result()
    return [number for number in bodies.marks(folder) if number >= 0]


def test_after_a_failure_a_pool_starts_nothing(driver, pool, tmp_path, trace, stopping):
    def release():
        stopping.wait(20)
        orders[0].mark("go")

    orders, chunks = bodies.orders(tmp_path, 20), []
    graph = remote(bodies.first_fails_and_the_rest_wait, pool, orders, trace=trace).compile()
    with ThreadPoolExecutor(1) as helper, pytest.raises(ValueError, match="first"):
        helper.submit(release)
        driver.stream(graph, {}, chunks.append)
    assert len(ran_in_all(pool, tmp_path)) <= 2
    assert all("__interrupt__" not in chunk for chunk in chunks)
    assert_every_start_ends_once(trace)


def test_after_a_failure_dask_drops_its_queue(driver, dask_client, tmp_path, trace):
    executor, orders = dask_client.get_executor(), bodies.orders(tmp_path, 30)
    graph = remote(bodies.first_fails_and_the_rest_wait, executor, orders, trace=trace).compile()
    with pytest.raises(ValueError, match="first"):
        driver.invoke(graph, {})
    wait_until(lambda: not any(dask_client.processing().values()))
    orders[0].mark("go")
    assert len(ran_in_all(executor, tmp_path)) < 15
    assert_every_start_ends_once(trace)


def test_a_failure_cancels_the_queued_futures(driver, trace):
    stalled = Stalled(lambda futures: len(futures) == 3 and futures[0].set_exception(OSError("gone")))
    with pytest.raises(OSError, match="gone"):
        driver.invoke(remote(bodies.echo, stalled, range(3), trace=trace).compile(), {})
    stalled.wait_until_cancelled(2)
    assert [event.phase for event in endings(trace)] == ["error"] * 3


def test_a_deadline_cancels_the_queued_futures(driver, trace, clock):
    stalled = Stalled(lambda futures: len(futures) == 3 and clock.start())
    graph = remote(bodies.echo, stalled, range(3), budget=Budget(max_seconds=0.2), trace=trace).compile()
    with pytest.raises(NodeDeadlineExceeded, match="node 'w'"):
        driver.invoke(graph, {})
    stalled.wait_until_cancelled(3)
    assert_every_start_ends_once(trace)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("count", [1, 3])
def test_ctrl_c_cancels_the_queued_futures(driver, trace, count):
    def press_once_all_are_awaited():
        wait_until(lambda: all(future._done_callbacks for future in stalled.futures))
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    press = threading.Thread(target=press_once_all_are_awaited)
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
def test_a_deadline_frees_the_workers(executor, tmp_path, tmp_path_factory, body, clock, monkeypatch):
    # Worker processes keep their own time. They all count it from the first request.
    monkeypatch.setattr("grapharc._remote.budget.time", cache(time.time))
    if isinstance(executor, ThreadPoolExecutor):
        clock.start_on(executor, "submit", call=2)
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


def test_a_parents_failure_cancels_its_subgraphs_work(driver, trace):
    stalled = Stalled()

    def fails(state):
        wait_until(lambda: len(stalled.futures) == 3)
        raise KeyError

    parent = GraphARC(State, name="p", trace=trace, budget=Budget(max_seconds=60))
    parent.add_node("a", fails, writes=()).add_edge(START, "a").add_edge(START, "child")
    graph = parent.add_subgraph(
        "child", remote(bodies.echo, stalled, range(3)).compile(), writes=()
    ).compile()
    with pytest.raises(KeyError):
        driver.invoke(graph, {})
    stalled.wait_until_cancelled(3)
    assert not any("max_seconds" in (event.error or "") for event in endings(trace))
    assert "end" not in [event.phase for event in endings(trace) if event.node == "child"]


def test_an_outage_of_the_checkpointer_cancels_the_queued_futures(driver, trace):
    class Failing(InMemorySaver):
        def put_writes(self, config, writes, *args):
            if any(name == "log" for name, _ in writes):
                raise ConnectionError("gone")

    def run_the_first(futures):
        if len(futures) == 3:
            futures[0].set_result(RemoteResult(Usage(), {"log": ["x"]}))

    stalled = Stalled(run_the_first)
    graph = remote(bodies.echo, stalled, range(3), trace=trace, budget=Budget(max_seconds=60))
    with pytest.raises(ConnectionError, match="gone"):
        driver.invoke(graph.compile(Failing()), {})
    stalled.wait_until_cancelled(2)
    assert not any("max_seconds" in (event.error or "") for event in endings(trace))


def test_a_ctrl_c_that_a_subgraphs_node_deals_with_stops_nothing(pool):
    def catches(state):
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    child = chain(catches).add_node("w", bodies.echo, writes={"log"}, executor=pool).add_edge("a", "w")
    parent = GraphARC(State, name="p").add_subgraph("child", child.compile(), writes={"log"})
    assert len(parent.add_edge(START, "child").compile().invoke({})["log"]) == 1
