"""When a run's steps reach its saver, and what becomes of it if they do not."""

import asyncio
import threading
import time
from itertools import count

import anyio
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import task

from grapharc import END, Budget, BudgetExceeded, Command, Send, interrupt
from grapharc._engines.direct.storage.saves import MAX_BACKLOG
from tests.support.graphs import chain, fan_out, idle
from tests.support.waiting import wait_until


class GatedSaver(InMemorySaver):
    """Has only sync methods, of which the `gated` ones wait until the gate is open."""

    def __init__(self, *gated):
        super().__init__()
        self.gate, self.steps = threading.Event(), []
        self._gated = gated

    def _pass(self, method):
        assert method not in self._gated or self.gate.wait(60)

    def get_tuple(self, config):
        self._pass("get_tuple")
        return super().get_tuple(config)

    def put(self, config, checkpoint, metadata, new_versions):
        self._pass("put")
        self.steps.append(metadata["step"])
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(self, *arguments):
        self._pass("put_writes")
        super().put_writes(*arguments)

    async def aput(self, *arguments):
        raise NotImplementedError

    aget_tuple = aput_writes = aput


def counting(node, steps):
    def step(state):
        node(state)
        return {"n": state.n + 1}

    return chain(step).add_conditional_edge("a", lambda state: state.n < steps, {True: "a", False: END})


def test_sync_stores_each_step_before_the_next(driver):
    saver, seen = GatedSaver(), []
    graph = counting(lambda state: seen.append(saver.steps[-1]), 5).compile(saver, engine="direct")
    driver.invoke(graph, {}, durability="sync")
    assert seen == [0, 1, 2, 3, 4]


def test_exit_stores_only_the_end(driver, engine):
    saver = GatedSaver()
    driver.invoke(counting(idle, 5).compile(saver), {}, durability="exit")
    assert saver.steps == [5]


def test_async_goes_on_up_to_its_backlog(driver):
    saver, leads = GatedSaver("put"), []

    def node(state):
        leads.append(state.n + 2 - len(saver.steps))
        if leads[-1] == MAX_BACKLOG - 1:
            # Late, so that a run which did not wait would get further.
            threading.Timer(0.1, saver.gate.set).start()

    driver.invoke(counting(node, 4 * MAX_BACKLOG).compile(saver, engine="direct"), {})
    assert MAX_BACKLOG // 2 < max(leads) <= MAX_BACKLOG
    assert saver.steps == list(range(-1, 4 * MAX_BACKLOG + 1))


def test_an_unknown_durability(driver, engine):
    with pytest.raises(ValueError, match="durability must be"):
        driver.invoke(chain(idle).compile(InMemorySaver()), {}, durability="never")
    with pytest.warns(UserWarning, match="no effect"):
        driver.invoke(chain(idle).compile(), {}, durability="sync")


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("method", ["get_tuple", "put", "put_writes"])
def test_a_saver_that_hangs_does_not_outlast_max_seconds(driver, method, durability):
    saver = GatedSaver(method)
    graph = chain(lambda state: interrupt("?"), budget=Budget(max_seconds=0.1)).compile(
        saver, engine="direct"
    )
    try:
        with pytest.raises(BudgetExceeded, match="max_seconds"):
            driver.invoke(graph, {}, thread_id="t", durability=durability)
    finally:
        saver.gate.set()


def test_an_async_saver_that_hangs_is_cancelled(run_async):
    class Hanging(InMemorySaver):
        async def aput(self, *arguments):
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    async def main():
        with pytest.raises(BudgetExceeded):
            await chain(idle, budget=Budget(max_seconds=0.1)).compile(Hanging()).ainvoke({})
        await cancelled.wait()

    cancelled = asyncio.Event()
    run_async(main())


def test_a_payload_that_waits_to_be_saved_is_out_of_everyones_reach(driver):
    saver, kept = GatedSaver("put", "put_writes"), ["as sent"]

    def worker(payload):
        payload.append("by the worker")
        kept.append("by the sender")
        saver.gate.set()

    builder = chain(lambda state: Command(goto=[Send("w", kept), Send("w", ["fresh"])])).add_node(
        "w", worker, writes=()
    )
    driver.invoke(builder.compile(saver, engine="direct"), {}, thread_id="t")
    checkpoints = list(saver.list(None))
    stored = [
        value
        for saved in checkpoints
        for _, channel, value in saved.pending_writes
        if isinstance(value, Send)
    ]
    stored += [
        send for saved in checkpoints for send in saved.checkpoint["channel_values"].get("__pregel_tasks", ())
    ]
    assert [send.arg for send in stored] == [["as sent"], ["fresh"]] * 2


def test_a_question_is_streamed_only_once_it_is_stored(driver):
    saver = GatedSaver("put_writes")
    graph = chain(lambda state: threading.Timer(0.05, saver.gate.set).start() or interrupt("?")).compile(
        saver
    )
    seen = []
    driver.stream(graph, {}, lambda chunk: seen.append(graph.get_state("t").interrupts), thread_id="t")
    assert [[question.value for question in shown] for shown in seen] == [["?"]]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_stream_that_is_closed_has_stored_what_it_did(durability):
    graph = counting(idle, 9).compile(GatedSaver())
    stream = graph.stream({}, thread_id="t", durability=durability)
    assert [next(stream), next(stream)][-1] == {"a": {"n": 2}}
    stream.close()
    assert graph.get_state("t").values["n"] == 2


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_run_that_anyio_cancels_has_stored_what_finished(run_async, durability):
    async def worker(name):
        if name == "slow":
            await asyncio.sleep(0)
            scope.cancel()
            await asyncio.Event().wait()
        return {"log": [name]}

    async def main():
        nonlocal scope
        with anyio.CancelScope() as scope:
            await graph.ainvoke({}, thread_id="t", durability=durability)

    scope, graph = None, fan_out(worker, ["quick", "slow"]).compile(GatedSaver())
    run_async(main())
    wait_until(lambda: graph.get_state("t").values.get("log") == ["quick"])
    assert graph.get_state("t").next == ("w",)


def test_nothing_is_stored_on_top_of_a_checkpoint_that_failed(driver):
    class Failing(GatedSaver):
        def put(self, *arguments):
            if next(puts) == 3:
                raise ValueError("too large")
            return super().put(*arguments)

    puts, saver = count(), Failing()
    graph = counting(idle, 100).compile(saver, engine="direct")
    with pytest.raises(ValueError, match="too large"):
        driver.invoke(graph, {}, thread_id="t")
    assert saver.steps == [-1, 0, 1]
    assert driver.invoke(graph, None, thread_id="t")["n"] == 100


def test_under_exit_a_question_is_stored_before_it_is_streamed(driver, saver):
    graph, stored = chain(lambda state: interrupt("?")).compile(saver), []
    driver.stream(
        graph, {}, lambda _: stored.extend(graph.get_state("t").interrupts), thread_id="t", durability="exit"
    )
    assert [question.value for question in stored] == ["?"]


@pytest.mark.parametrize("options", [{}, {"thread_id": "t", "budget": Budget(max_seconds=5)}])
def test_a_sync_call_on_the_loop_of_an_async_saver_is_refused(options):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            with pytest.raises(asyncio.InvalidStateError):
                chain(idle).compile(saver).invoke({}, **options)

    asyncio.run(main())


def test_a_task_that_outlasts_ctrl_c_is_stored(saver):
    was_interrupted, ran = threading.Event(), []

    @task
    def pay():
        assert was_interrupted.wait(60)
        time.sleep(0.05)
        ran.append("pay")

    def node(state):
        paying = pay()
        if not was_interrupted.is_set():
            was_interrupted.set()
            raise KeyboardInterrupt
        paying.result()

    graph = chain(node).compile(saver)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, thread_id="t")
    assert ran == ["pay"]
    graph.invoke(None, thread_id="t")
    assert ran == ["pay"]
