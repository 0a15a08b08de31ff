"""A run hands a pool no more calls than it has workers free, its subgraphs' calls included."""

import asyncio
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import Event, Lock
from types import SimpleNamespace

import pytest
from langgraph.types import RetryPolicy

from grapharc import Budget, GraphARC
from grapharc._remote.semaphore import FifoSemaphore
from grapharc.runtime import BudgetExceeded, NodeDeadlineExceeded
from grapharc.runtime.graph import START
from tests.support import remote_bodies as bodies
from tests.support.graphs import State, remote

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def one_worker(clock, monkeypatch):
    """A thread, whose delay in taking up a call is measured on `clock` too."""
    monkeypatch.setattr("grapharc._remote.budget.time", clock.now)
    with ThreadPoolExecutor(1) as pool:
        yield pool


def test_subgraphs_share_their_parents_permits(driver, one_worker):
    parent = GraphARC(State, name="p", budget=Budget(max_tokens=100))
    child = remote(lambda state: time.sleep(0.1) or bodies.spends_for_ever(state), one_worker).compile()
    parent.add_subgraph("child", child, writes=())
    graph = parent.add_fanout_edge(START, lambda state: [("child", {})] * 5).compile()
    with pytest.raises(BudgetExceeded):
        driver.invoke(graph, {})
    one_worker.shutdown()
    assert graph.last_run.meter.tokens == 100


def test_a_body_that_blocks_past_its_timeout_keeps_its_permit(driver, one_worker, clock, monkeypatch):
    ran, futures, was_free, release = [], [], [], Event()

    def submit(call, submit=one_worker.submit):
        was_free.append(all(future.done() for future in futures))
        futures.append(future := submit(call))
        return future

    def first_blocks(number):
        ran.append(number)
        if len(ran) == 1:
            clock.advance(1)
            release.wait(30)
        return {"log": ["done"]}

    def handler(*_):
        # Time for the next task to take the permit, if it could.
        time.sleep(0.2)
        release.set()
        return {"log": ["late"]}

    monkeypatch.setattr(one_worker, "submit", submit)
    graph = remote(first_blocks, one_worker, range(3), timeout=0.5, error_handler=handler)
    assert sorted(driver.invoke(graph.compile(), {})["log"]) == ["done", "done", "late"]
    assert was_free == [True] * 3


def test_the_wait_for_a_permit_ends_at_the_deadline(driver, one_worker, clock):
    def blocks(number):
        clock.advance(0.5)
        release.wait()

    release = Event()
    options = {"timeout": 0.2, "error_handler": lambda *_: clock.start(), "budget": Budget(max_seconds=1)}
    try:
        with pytest.raises(NodeDeadlineExceeded):
            driver.invoke(remote(blocks, one_worker, range(2), **options).compile(), {})
    finally:
        release.set()


def test_a_task_that_waits_to_be_retried_gives_up_its_permit(driver, one_worker, clock, monkeypatch):
    ran = []

    def first_fails(number):
        ran.append(number)
        if len(ran) == 1:
            raise ConnectionError
        clock.start()

    # The wait cannot end before another body has run.
    monkeypatch.setattr(
        "grapharc._execution.policies.time", SimpleNamespace(monotonic=clock.now, sleep=time.sleep)
    )
    policy = RetryPolicy(initial_interval=0.1, jitter=False)
    driver.invoke(remote(first_fails, one_worker, range(2), retry_policy=policy).compile(), {})
    assert ran[0] == ran[2] != ran[1]


def test_no_task_is_passed_over_for_a_permit(one_worker, monkeypatch):
    line, granted, lock = [], [], Lock()

    def acquire(semaphore, acquire=FifoSemaphore.acquire):
        with lock:
            line.append(acquire(semaphore))
            return line[-1]

    def body(number):
        time.sleep(0.005)
        with lock:
            granted.append([place for place, permit in enumerate(line) if permit.done()])

    monkeypatch.setattr(FifoSemaphore, "acquire", acquire)
    remote(body, one_worker, range(60)).compile().invoke({})
    assert granted == [list(range(turn + 1)) for turn in range(60)]


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_the_wait_for_a_pools_worker_is_no_part_of_the_timeout(kind, process_context, tmp_path, clock):
    class Slow(ThreadPoolExecutor if kind == "threads" else ProcessPoolExecutor):
        def submit(self, call):
            clock.advance(40)
            return super().submit(call)

    with Slow(1) if kind == "threads" else Slow(1, process_context) as pool:
        graph = remote(bodies.naps, pool, bodies.orders(tmp_path, 4), timeout=60).compile()
        assert len(asyncio.run(graph.ainvoke({}))["log"]) == 4
