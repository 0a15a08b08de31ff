"""One run at a time writes a thread, and no program that ran without the lock hangs on it."""

import asyncio
import gc
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_stream_writer

from grapharc import Budget, BudgetExceeded, Command, ThreadBusyError, ThreadLostError, interrupt
from grapharc._locks.holder import queues
from grapharc.checkpoint import open_saver
from tests.support.graphs import chain, fan_out
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("engine")


def say(word):
    return lambda state: {"log": [f"{word}{state.n}"]}


def queued(count):
    return len([one for one in queues._queues.get("t", ()) if not one.left.is_set]) >= count


class Gate:
    """A sync node in which the run with `n=1` waits."""

    def __init__(self):
        self.entered, self.is_open = threading.Event(), threading.Event()

    def __call__(self, state):
        if state.n == 1:
            self.entered.set()
            assert self.is_open.wait(30)
        return {"log": [f"gate{state.n}"]}


@pytest.fixture
def busy():
    """Starts a run on another thread, which stays in `busy.gate` until that is opened."""
    gate = Gate()
    with ThreadPoolExecutor(4) as pool:

        def start(graph):
            outcome = pool.submit(graph.invoke, {"n": 1}, thread_id="t")
            assert gate.entered.wait(30)
            return outcome

        start.gate, start.pool = gate, pool
        yield start
        gate.is_open.set()


def test_calls_wait_in_the_order_in_which_they_came(saver, busy):
    graph = chain(busy.gate, say("b")).compile(saver)
    busy(graph)
    for n in (2, 3, 4):
        call = (
            (lambda *args, **options: asyncio.run(graph.ainvoke(*args, **options)))
            if n == 3
            else graph.invoke
        )
        last = busy.pool.submit(call, {"n": n}, thread_id="t")
        wait_until(lambda n=n: queued(n))
    assert graph.invoke({}, thread_id="other")["log"] == ["gate0", "b0"]
    busy.gate.is_open.set()
    assert last.result()["log"] == [f"{word}{n}" for n in (1, 2, 3, 4) for word in ("gate", "b")]
    assert "t" not in queues._queues


def test_a_call_that_is_turned_away_stores_and_traces_nothing(saver, busy, driver, trace):
    graph = chain(busy.gate, trace=trace).compile(saver, on_busy="reject")
    first = busy(graph)
    for options, error, message in [
        ({}, ThreadBusyError, "'t' is busy"),
        ({"on_busy": "wait", "busy_timeout": 0.01}, ThreadBusyError, r"after 0\.01 s"),
        ({"on_busy": "wait", "budget": Budget(max_seconds=0.01)}, BudgetExceeded, "max_seconds"),
        ({"on_busy": "queue"}, ValueError, "on_busy must be"),
    ]:
        for call in (driver.invoke, driver.stream):
            with pytest.raises(error, match=message):
                call(graph, {"n": 2}, thread_id="t", **options)
    busy.gate.is_open.set()
    assert first.result() == graph.get_state("t").values == {"n": 1, "log": ["gate1"]}
    assert len({event.run_id for event in trace.read_events()}) == 1


@pytest.mark.parametrize("kind", ["stock", "ours"])
def test_the_lock_is_that_of_the_store_and_not_of_the_saver(tmp_path, busy, driver, kind):
    def connect(name):
        if kind == "ours":
            return open_saver(tmp_path / name)
        return SqliteSaver.from_conn_string(str(tmp_path / name))

    builder = chain(busy.gate)
    with connect("a.db") as first, connect("a.db") as second, connect("b.db") as apart:
        outcome = busy(builder.compile(first))
        with pytest.raises(ThreadBusyError):
            driver.invoke(builder.compile(second), {}, thread_id="t", on_busy="reject")
        for other in (apart, InMemorySaver(), None):
            assert driver.invoke(builder.compile(other), {}, thread_id="t", on_busy="reject")["log"] == [
                "gate0"
            ]
        busy.gate.is_open.set()
        outcome.result()


def test_cancel_stops_a_sync_run_after_its_node(saver, busy, stopping):
    graph = chain(busy.gate, say("b")).compile(saver, on_busy="cancel")
    older = busy(graph)
    newer = busy.pool.submit(graph.invoke, {"n": 2}, thread_id="t")
    assert stopping.wait(30)
    busy.gate.is_open.set()
    assert isinstance(older.exception(), ThreadLostError)
    assert [line for line in newer.result()["log"] if line != "gate1"] == ["gate2", "b2"]


@pytest.mark.parametrize("entry", ["ainvoke", "astream", "astream_events"])
@pytest.mark.parametrize("source", ["task", "thread"])
def test_cancel_stops_an_async_node_and_not_its_caller(saver, run_async, entry, source):
    async def main():
        entered = asyncio.Event()

        async def slow(state):
            if state.n == 1:
                entered.set()
                await asyncio.sleep(60)
            return {"log": [f"slow{state.n}"]}

        async def older():
            with pytest.raises(ThreadLostError, match="cancelled"):
                call = getattr(graph, entry)({"n": 1}, thread_id="t")
                await call if entry == "ainvoke" else [chunk async for chunk in call]
            await asyncio.sleep(0)
            return asyncio.current_task().cancelling()

        graph = chain(say("a"), slow).compile(saver)
        task = asyncio.create_task(older())
        await entered.wait()
        newer = graph.ainvoke({"n": 2}, thread_id="t", on_busy="cancel")
        result = await (newer if source == "task" else asyncio.to_thread(asyncio.run, newer))
        return result["log"], await task

    assert run_async(main()) == (["a1", "a2", "slow2"], 0)


def test_a_call_that_is_cancelled_while_it_waits_leaves_the_queue(saver, busy, run_async):
    graph = chain(busy.gate).compile(saver)
    first = busy(graph)
    with pytest.raises(TimeoutError):
        run_async(asyncio.wait_for(graph.ainvoke({}, thread_id="t"), 0.01))
    busy.gate.is_open.set()
    first.result()
    assert graph.invoke({}, thread_id="t", on_busy="reject")["log"] == ["gate1", "gate1"]


def test_a_sync_call_never_blocks_the_loop_of_the_holder(saver, run_async):
    async def main():
        gate = Gate()
        graph = chain(gate).compile(saver)
        older = asyncio.create_task(graph.ainvoke({"n": 1}, thread_id="t"))
        await asyncio.to_thread(gate.entered.wait)
        with pytest.raises(ThreadBusyError, match="would block the event loop"):
            graph.invoke({}, thread_id="t")
        graph.update_state("t", {"box": 1}, as_node="a")
        gate.is_open.set()
        return await older

    assert run_async(main())["log"] == ["gate1"]


def test_nested_runs_take_no_lock(saver, driver):
    together = threading.Barrier(2)
    child = chain(lambda state: {"n": together.wait(30)}).compile(saver)
    parent = fan_out(lambda thread: {"log": [str(child.invoke({}, thread_id=thread)["n"])]}, ["shared"] * 2)
    assert sorted(driver.invoke(parent.compile(saver), {}, thread_id="t")["log"]) == ["0", "1"]
    parent = fan_out(lambda thread: {"log": [str(child.invoke({}, thread_id=thread)["n"])]}, ["u"] * 2)
    assert sorted(driver.invoke(parent.compile(saver), {}, thread_id="u")["log"]) == ["0", "1"]


def test_a_nested_run_may_ask_for_the_lock(saver, busy):
    child = chain(busy.gate).compile(saver)
    first = busy(child)
    with pytest.raises(ThreadBusyError):
        chain(lambda state: child.invoke({}, thread_id="t", on_busy="reject")).compile().invoke({})
    busy.gate.is_open.set()
    first.result()


@pytest.mark.parametrize("place", ["node", "its thread", "on_start", "between chunks"])
def test_update_state_from_within_the_run_goes_on(saver, driver, place):
    made = []

    def edit(*_):
        made.append(graph.update_state("t", {"box": 1}, as_node="b", busy_timeout=5))

    def node(state):
        with ThreadPoolExecutor(1) as pool:
            {"node": edit, "its thread": lambda: pool.submit(edit).result()}.get(place, list)()

    graph = chain(driver.node(node), say("b")).compile(saver)
    options = {"on_start": {"on_start": edit}, "between chunks": {"each": edit}}.get(place, {})
    assert driver.stream(graph, {}, thread_id="t", **options)[-1] == {"b": {"log": ["b0"]}}
    assert made


def test_update_state_from_outside_waits_and_is_not_lost(saver, run_async):
    async def main():
        gate = Gate()
        graph = chain(gate, say("b")).compile(saver)
        run = asyncio.create_task(graph.ainvoke({"n": 1}, thread_id="t"))
        await asyncio.to_thread(gate.entered.wait)
        edit = asyncio.create_task(graph.aupdate_state("t", {"log": ["edit"]}))
        await asyncio.to_thread(wait_until, lambda: queued(2))
        gate.is_open.set()
        await asyncio.gather(run, edit)
        return graph.get_state("t").values["log"]

    assert run_async(main()) == ["gate1", "b1", "edit"]


def test_update_state_on_a_worker_thread_waits_if_told_to_and_else_warns(saver, busy, caplog):
    graph = chain(busy.gate, say("b")).compile(saver)
    graph.invoke({"n": 0}, thread_id="t")
    run = busy(graph)
    busy.pool.submit(graph.update_state, "t", {"box": 1}, as_node="b").result()
    assert "pass on_busy=" in caplog.text
    with pytest.raises(ThreadBusyError):
        busy.pool.submit(graph.update_state, "t", {"box": 2}, on_busy="reject").result()
    edit = busy.pool.submit(graph.update_state, "t", {"log": ["edit"]}, on_busy="wait")
    wait_until(lambda: queued(2))
    busy.gate.is_open.set()
    edit.result()
    assert graph.get_state("t").values["log"] == [*run.result()["log"], "edit"]


def three_steps(saver):
    return chain(say("a"), say("b"), say("c")).compile(saver)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_suspended_stream_keeps_its_thread_but_for_its_own_reader(saver, durability):
    graph = three_steps(saver)
    next(stream := graph.stream({"n": 1}, thread_id="t", durability=durability))
    with ThreadPoolExecutor(1) as pool:
        assert isinstance(
            pool.submit(graph.invoke, {}, thread_id="t", busy_timeout=0.01).exception(), ThreadBusyError
        )
    assert graph.invoke(None, thread_id="t", on_busy="reject")["log"] == ["a1", "b1", "c1"]
    history = list(graph.get_state_history("t"))
    with pytest.raises(ThreadLostError, match="taken over"):
        next(stream)
    assert list(graph.get_state_history("t")) == history


@pytest.mark.parametrize("call", ["async", "sync"])
def test_the_same_for_an_async_stream(saver, run_async, call):
    async def main():
        graph = three_steps(saver)
        await anext(stream := graph.astream({"n": 1}, thread_id="t", durability="sync"))
        with pytest.raises(ThreadBusyError):
            await asyncio.create_task(graph.ainvoke({}, thread_id="t", busy_timeout=0.01))
        result = (
            await graph.ainvoke({"n": 2}, thread_id="t")
            if call == "async"
            else graph.invoke({"n": 2}, thread_id="t")
        )
        with pytest.raises(ThreadLostError, match="taken over"):
            await anext(stream)
        assert graph.get_state("t").values == result
        return result["log"][-3:]

    assert run_async(main()) == ["a2", "b2", "c2"]


def test_a_stream_belongs_to_whoever_read_it_last(saver):
    graph = three_steps(saver)
    next(stream := graph.stream({}, thread_id="t"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, stream).result()
        with pytest.raises(ThreadBusyError):
            graph.invoke({}, thread_id="t", on_busy="reject")
        assert graph.invoke(None, thread_id="t", on_busy="cancel")["log"] == ["a0", "b0", "c0"]
    with pytest.raises(ThreadLostError, match="cancelled"):
        next(stream)


def test_what_a_node_finishes_after_a_takeover_is_dropped(saver, engine, stopping):
    finished = threading.Event()

    def talkative(state):
        if state.n == 1:
            get_stream_writer()("hello")
            # The direct engine does not wait for it, and LangGraph does.
            assert (taken_over if engine == "direct" else stopping).wait(30)
            finished.set()
        return {"log": [f"said{state.n}"]}

    taken_over, graph = threading.Event(), chain(talkative).compile(saver)
    next(stream := graph.stream({"n": 1}, thread_id="t", stream_mode="custom"))
    assert graph.invoke({"n": 2}, thread_id="t")["log"] == ["said2"]
    taken_over.set()
    assert finished.wait(30)
    stream.close()
    assert "said1" not in repr(list(graph.get_state_history("t")))


def test_a_reader_may_answer_from_within_its_loop(saver, driver):
    async def read():
        return [
            await graph.ainvoke(Command(resume="yes"), thread_id="t")
            async for _ in graph.astream({}, thread_id="t")
        ]

    graph = chain(lambda state: {"box": interrupt("?")}).compile(saver)
    if driver.is_async:
        [result] = driver.finish(read())
    else:
        [result] = [
            graph.invoke(Command(resume="yes"), thread_id="t") for _ in graph.stream({}, thread_id="t")
        ]
    assert result["box"] == "yes"


def test_a_dropped_stream_and_a_refused_input_free_the_thread(saver):
    graph = three_steps(saver)
    next(graph.stream({}, thread_id="t"))
    gc.collect()
    with pytest.raises(Exception, match="unknown"):
        graph.invoke({"unknown": 1}, thread_id="t")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(graph.invoke, None, thread_id="t", on_busy="reject").result()["log"] == [
            "a0",
            "b0",
            "c0",
        ]


@pytest.mark.parametrize("entry", ["astream", "astream_events"])
def test_a_stream_that_is_dropped_as_its_loop_ends_closes_quietly(saver, entry, caplog):
    async def main():
        async for _ in getattr(graph, entry)({}, thread_id="t"):
            break

    graph = three_steps(saver)
    asyncio.run(main())
    gc.collect()
    assert "ignored GeneratorExit" not in caplog.text
    assert graph.invoke({}, thread_id="t", on_busy="reject")


def test_a_saver_for_each_request_loses_no_turn(tmp_path):
    def request(n):
        with closing(sqlite3.connect(tmp_path / "threads.db", 30, check_same_thread=False)) as connection:
            return three_steps(SqliteSaver(connection)).invoke({"n": n}, thread_id="t")

    request(0)
    with ThreadPoolExecutor(4) as pool:
        assert max(len(result["log"]) for result in pool.map(request, range(8))) == 27
