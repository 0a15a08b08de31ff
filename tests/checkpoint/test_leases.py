"""One writer per thread across processes. Each saver here stands for a process of its own."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from grapharc import Command, StaleResumeError, ThreadBusyError, ThreadLostError, interrupt
from grapharc.checkpoint._leases import ThreadLease
from grapharc.checkpoint._store import leases
from tests.support.graphs import chain
from tests.support.savers import put, sql, values_of
from tests.support.waiting import wait_until


@pytest.fixture
def replica(target, opened):
    numbers = count()

    def replica(**options):
        saver = opened(target, **options)
        # So that the queue within this process does not find the other.
        saver.store_key = next(numbers)
        return saver

    return replica


class Held:
    """A run on another thread that is inside its node `b` until the block ends."""

    def __init__(self, saver, given=None, first=lambda state: {"log": ["a"]}):
        self.entered, self.may_go, self.later = threading.Event(), threading.Event(), []
        self.builder = chain(first, self._hold, lambda state: self.later.append("c"))
        self._run = lambda: self.builder.compile(saver).invoke(given or {}, thread_id="t")

    def _hold(self, state):
        if not self.entered.is_set():
            self.entered.set()
            assert self.may_go.wait(30)
        return {"log": ["b"]}

    def __enter__(self):
        self._pool = ThreadPoolExecutor(1)
        self.outcome = self._pool.submit(self._run)
        assert self.entered.wait(30)
        return self

    def __exit__(self, *exception):
        self.may_go.set()
        self._pool.shutdown()


@pytest.fixture
def refusals(monkeypatch):
    """Set once a request for a lease has been turned down."""
    event, settle = threading.Event(), leases.Acquire.settle
    monkeypatch.setattr(
        leases.Acquire, "settle", lambda op, outcome: (settle(op, outcome), op.lease.fence or event.set())
    )
    return event


def test_another_process_rejects_waits_and_times_out(replica, engine, refusals):
    other = replica()
    with ThreadPoolExecutor(1) as pool, Held(replica()) as held:
        graph = held.builder.compile(other)
        with pytest.raises(ThreadBusyError, match="'t' is busy: a run in another process"):
            graph.invoke({}, thread_id="t", on_busy="reject")
        for call in (
            lambda: asyncio.run(graph.ainvoke({}, thread_id="t", busy_timeout=0.02)),
            lambda: graph.update_state("t", {"n": 1}, busy_timeout=0.02),
            lambda: other.delete_thread("t", busy_timeout=0.02),
            lambda: other.prune(["t"], busy_timeout=0.02),
        ):
            with pytest.raises(ThreadBusyError, match=r"after 0\.02 s"):
                call()
        refusals.clear()
        waiting = pool.submit(graph.invoke, {}, thread_id="t")
        assert refusals.wait(30)
    assert waiting.result()["log"] == ["a", "b", "a", "b"]


def test_a_lease_is_renewed_while_a_node_blocks_the_event_loop(replica, target):
    def block(state):
        [(granted,)] = sql(target, "SELECT expires FROM grapharc_threads")
        wait_until(lambda: sql(target, "SELECT expires FROM grapharc_threads")[0][0] > granted + 200_000)

    async def node(state):
        block(state)
        return {"n": 1}

    assert asyncio.run(chain(node).compile(replica(lease_seconds=0.2)).ainvoke({}))["n"] == 1


def test_another_process_cancels(replica, engine):
    async def main():
        entered = asyncio.Event()

        async def node(state):
            if not entered.is_set():
                entered.set()
                await asyncio.sleep(60)
            return {"log": [f"run {state.n}"]}

        older = asyncio.create_task(
            chain(node).compile(replica(lease_seconds=0.4)).ainvoke({"n": 1}, thread_id="t")
        )
        await entered.wait()
        result = await chain(node).compile(replica(), on_busy="cancel").ainvoke({"n": 2}, thread_id="t")
        with pytest.raises(ThreadLostError, match="cancelled"):
            await older
        return result["log"]

    assert asyncio.run(main()) == ["run 2"]


@pytest.mark.parametrize("notices", ["before its next node", "when it writes"])
def test_a_holder_that_has_lost_its_lease_writes_and_starts_nothing(
    replica, target, engine, monkeypatch, notices
):
    # As if its process were frozen.
    monkeypatch.setattr(leases.Leases, "renewals", lambda self: [])
    frozen, other = replica(lease_seconds=0.05 if "before" in notices else 60), replica()
    with Held(frozen) as held:
        wait_until(lambda: (thread := other.show_thread("t")) and thread.next == ["b"])
        sql(target, "UPDATE grapharc_threads SET expires = 1")
        wait_until(
            lambda: (
                "when" in notices
                or all(leases.monotonic() > one.safe_until for one in frozen._store.leases.held.values())
            )
        )
        assert other.list_threads()[0].status == "failed"
        assert held.builder.compile(other).invoke(None, thread_id="t")["log"] == ["a", "b"]
        history = list(other.list(None))
    assert isinstance(held.outcome.exception(), ThreadLostError)
    assert list(other.list(None)) == history
    assert "when" in notices or held.later == ["c"]


def test_a_lease_that_has_run_out_is_good_if_nobody_took_it(replica, monkeypatch):
    monkeypatch.setattr(leases.Leases, "renewals", lambda self: [])
    graph = chain(*[lambda state: {"n": state.n + 1}] * 3).compile(replica(lease_seconds=1e-6))
    assert graph.invoke({}, thread_id="t")["n"] == 3


def test_a_write_without_a_lease_is_accepted(replica):
    other = replica()
    with Held(replica()) as held:
        put(other, {"configurable": {"thread_id": "t", "checkpoint_ns": "aside"}}, n=1)
    assert held.outcome.result()["log"] == ["a", "b"]
    assert values_of(other, {"configurable": {"thread_id": "t", "checkpoint_ns": "aside"}}) == {"n": 1}


def test_a_double_click_on_two_replicas_approves_once(replica, engine, refusals):
    acted, entered = [], threading.Event()

    def act(state):
        acted.append(interrupt("refund?"))
        entered.set()
        assert refusals.wait(30)

    builder = chain(act, lambda state: acted.append(interrupt("close?")))
    first, second = builder.compile(replica()), builder.compile(replica())
    first.invoke({}, thread_id="t")
    with ThreadPoolExecutor(1) as pool:
        click = pool.submit(first.invoke, Command(resume="yes"), thread_id="t")
        assert entered.wait(30)
        with pytest.raises(StaleResumeError):
            second.invoke(Command(resume="yes"), thread_id="t")
    assert (acted, click.result()["__interrupt__"][0].value) == (["yes"], "close?")


def test_a_click_that_waited_for_the_database_does_not_approve_the_next_question(
    replica, engine, monkeypatch
):
    builder = chain(lambda state: {"log": [interrupt("one")]}, lambda state: {"log": [interrupt("two")]})
    first, second = builder.compile(replica()), builder.compile(replica())
    first.invoke({}, thread_id="t")
    submit = ThreadLease.submit_request

    def overtaken(lease, **options):
        monkeypatch.undo()
        # Longer than any doubt about the database's clock.
        time.sleep(0.5)
        first.invoke(Command(resume="yes"), thread_id="t")
        submit(lease, **options)

    monkeypatch.setattr(ThreadLease, "submit_request", overtaken)
    with pytest.raises(StaleResumeError):
        second.invoke(Command(resume="yes"), thread_id="t")
    assert second.invoke(Command(resume="no"), thread_id="t")["log"] == ["yes", "no"]


def test_replicas_may_answer_each_other_at_once(replica):
    builder = chain(lambda state: {"log": [interrupt(number) for number in range(30)]})
    graphs = [builder.compile(replica()) for _ in range(2)]
    graphs[1].invoke({}, thread_id="t")
    for number in range(30):
        result = graphs[number % 2].invoke(Command(resume=str(number)), thread_id="t")
    assert result["log"] == list(map(str, range(30)))


def test_a_node_cannot_delete_its_own_thread(replica, driver):
    saver = replica()
    with pytest.raises(ThreadBusyError, match="from within the run"):
        driver.invoke(chain(lambda state: saver.delete_thread("t")).compile(saver), {}, thread_id="t")


def test_closing_frees_the_thread_of_a_suspended_stream(replica):
    builder, saver = chain(lambda state: {"n": 1}, lambda state: {"n": 2}), replica()
    next(stream := builder.compile(saver).stream({}, thread_id="t"))
    saver.close()
    assert builder.compile(replica(), on_busy="reject").invoke(None, thread_id="t")["n"] == 2
    stream.close()
