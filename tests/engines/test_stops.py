"""A run that is stopping starts no queued worker, and ends every node that it started."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer

from grapharc import Budget, RetryPolicy
from grapharc.runtime import NodeDeadlineExceeded
from grapharc.runtime.graph import START
from tests.support.graphs import assert_every_start_ends_once, chain, endings, fan_out
from tests.support.processes import posix

PAIRS = Budget(max_concurrency=2)


class Shutdown(Exception):
    pass


@contextlib.contextmanager
def raising_on(number, kind):
    """Gives a function that sends the signal, and returns once the main thread has taken it."""
    heard = threading.Event()

    def handler(number, frame):
        heard.set()
        raise kind

    def press():
        # Python hears of a signal late if it comes just as the main thread starts to wait.
        time.sleep(0.1)
        os.kill(os.getpid(), number)
        heard.wait(30)

    previous = signal.signal(number, handler)
    try:
        yield press
    finally:
        last = signal.signal(number, previous)
    assert last is handler


@pytest.fixture
def ctrl_c():
    with raising_on(signal.SIGINT, KeyboardInterrupt) as press:
        yield press


def two_at_a_time(ran, stop, stopping):
    """A worker of which number 0 calls `stop` while number 1 is running too."""
    both = threading.Barrier(2, timeout=30)

    def worker(number):
        ran.append(number)
        if len(ran) <= 2:
            both.wait()
            if number == 0:
                stop()
            stopping.wait(30)
        return {"log": [str(number)]}

    return worker


@pytest.mark.usefixtures("engine")
def test_a_failure(driver, trace, stopping):
    ran = []
    with pytest.raises(ZeroDivisionError):
        driver.invoke(
            fan_out(
                two_at_a_time(ran, lambda: 1 / 0, stopping), range(20), budget=PAIRS, trace=trace
            ).compile(),
            {},
        )
    assert sorted(ran) == [0, 1]
    assert_every_start_ends_once(trace)


@posix
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("entry", ["invoke", "stream"])
def test_ctrl_c(trace, ctrl_c, entry, stopping):
    ran = []
    graph = fan_out(two_at_a_time(ran, ctrl_c, stopping), range(20), budget=PAIRS, trace=trace).compile()
    with pytest.raises(KeyboardInterrupt):
        list(getattr(graph, entry)({}))
    assert sorted(ran) == [0, 1]
    assert [event.phase for event in endings(trace)] == ["end"] * 3


@posix
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("entry", ["invoke", "stream", "ainvoke", "astream"])
@pytest.mark.parametrize(("name", "kind"), [("SIGTERM", SystemExit), ("SIGALRM", Shutdown)])
def test_any_signal_handler_that_raises(trace, entry, name, kind, stopping):
    async def consume():
        return [chunk async for chunk in graph.astream({})]

    ran = []
    with raising_on(getattr(signal, name), kind) as send:
        graph = fan_out(two_at_a_time(ran, send, stopping), range(20), budget=PAIRS, trace=trace).compile()
        with pytest.raises(kind):
            if entry.startswith("a"):
                asyncio.run(graph.ainvoke({}) if entry == "ainvoke" else consume())
            else:
                list(getattr(graph, entry)({}))
    assert sorted(ran) == [0, 1]
    assert_every_start_ends_once(trace)


@posix
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(("name", "attempts"), [("SIGTERM", 1), ("SIGALRM", 3)])
def test_only_an_alarm_is_a_failure_of_the_node_that_it_lands_in(name, attempts):
    number, policy = getattr(signal, name), RetryPolicy(initial_interval=0, jitter=False)
    builder = chain().add_node("a", lambda state: signal.raise_signal(number), writes=(), retry_policy=policy)
    graph = builder.add_edge(START, "a").compile()
    with raising_on(number, Shutdown), pytest.raises(Shutdown):
        graph.invoke({})
    assert graph.last_run.meter.iterations == attempts


@posix
def test_the_workers_that_ctrl_c_skipped_run_on_a_resume(ctrl_c, stopping):
    ran = []
    graph = fan_out(two_at_a_time(ran, ctrl_c, stopping), range(8), budget=PAIRS).compile(InMemorySaver())
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, thread_id="t")
    assert not graph.get_state("t").interrupts
    assert graph.invoke(None, thread_id="t")["log"] == list("01234567")
    assert sorted(ran) == list(range(8))


@posix
@pytest.mark.usefixtures("engine")
def test_a_node_may_handle_ctrl_c_itself(ctrl_c):
    def prompt(state):
        with contextlib.suppress(KeyboardInterrupt):
            ctrl_c()

    assert chain(prompt, lambda state: {"n": 1}).compile().invoke({})["n"] == 1


@pytest.mark.usefixtures("engine")
def test_closing_a_stream_mid_step(trace, stopping):
    ran = []

    def worker(number):
        ran.append(number)
        if number > 0:
            stopping.wait(30)

    graph = fan_out(worker, range(40), budget=PAIRS, trace=trace).compile()
    with contextlib.closing(graph.stream({})) as chunks:
        next(chunk for chunk in chunks if "w" in chunk)
    assert len(ran) < 40
    assert [event.phase for event in endings(trace)] == ["end"] * (len(ran) + 1)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("stop", ["cancel", "fail", "close"])
def test_async_workers_are_cancelled_and_awaited(run_async, trace, stop):
    ran, left = [], []

    async def main():
        async def worker(number):
            ran.append(number)
            try:
                if number == 1:
                    if stop == "fail":
                        raise ZeroDivisionError
                    run.cancel() if stop == "cancel" else get_stream_writer()("enough")
                await asyncio.Event().wait()
            finally:
                left.append(number)

        async def consume():
            graph = fan_out(worker, range(20), budget=PAIRS, trace=trace).compile()
            if stop == "close":
                async with contextlib.aclosing(graph.astream({}, stream_mode="custom")) as chunks:
                    return await anext(chunks)
            return await graph.ainvoke({})

        run = asyncio.create_task(consume())
        [outcome] = await asyncio.gather(run, return_exceptions=True)
        assert sorted(ran) == sorted(left) == [0, 1]
        return type(outcome)

    assert (
        run_async(main()) is {"cancel": asyncio.CancelledError, "fail": ZeroDivisionError, "close": str}[stop]
    )
    assert [event.phase for event in endings(trace)] == ["end", "error", "error"]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("caller", ["main thread", "other thread", "event loop"])
def test_the_direct_engine_gives_up_on_blocked_threads(trace, workers, caller, clock):
    arrived, released = [], threading.Event()

    def blocks(number):
        arrived.append(number)
        if len(arrived) == workers:
            clock.start()
        released.wait()
        return {"n": number}

    builder = fan_out(blocks, range(workers), trace=trace)
    graph, budget = builder.compile(engine="direct"), Budget(max_seconds=0.2)
    with ThreadPoolExecutor(1) as pool, asyncio.Runner() as runner:
        run = {
            "main thread": lambda: graph.invoke({}, budget=budget),
            "other thread": lambda: pool.submit(graph.invoke, {}, budget=budget).result(),
            "event loop": lambda: runner.run(graph.ainvoke({}, budget=budget)),
        }[caller]
        try:
            with pytest.raises(NodeDeadlineExceeded, match="node 'w'"):
                run()
            assert [event.phase for event in endings(trace)] == ["end"] + ["error"] * workers
        finally:
            released.set()
    assert_every_start_ends_once(trace)


@posix
@pytest.mark.usefixtures("engine")
def test_ctrl_c_reaches_the_queue_of_a_subgraph_on_another_thread(trace, ctrl_c, stopping):
    ran = []
    child = fan_out(two_at_a_time(ran, ctrl_c, stopping), range(20), budget=PAIRS).compile()
    parent = (
        chain(lambda state: None, trace=trace)
        .add_subgraph("sub", child, writes=["log"])
        .add_edge(START, "sub")
    )
    with pytest.raises(KeyboardInterrupt):
        parent.compile().invoke({})
    assert sorted(ran) == [0, 1]
    assert_every_start_ends_once(trace)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("entry", ["invoke", "stream"])
def test_a_failure_cancels_and_awaits_the_nodes_of_a_subgraph(run_async, trace, entry):
    started, cancelled = [], []

    async def lingers(number):
        started.append(number)
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0)
            cancelled.append(number)

    async def fails(state):
        while len(started) < 2:
            await asyncio.sleep(0.01)
        raise KeyError

    async def run(graph):
        with pytest.raises(KeyError):
            await graph.ainvoke({}) if entry == "invoke" else [chunk async for chunk in graph.astream({})]
        assert sorted(cancelled) == [0, 1]
        await asyncio.sleep(0.1)

    child = fan_out(lingers, range(6), budget=PAIRS).compile()
    run_async(
        run(chain(fails, trace=trace).add_subgraph("c", child, writes=()).add_edge(START, "c").compile())
    )
    assert sorted(started) == [0, 1]
    assert_every_start_ends_once(trace)


@posix
def test_ctrl_c_just_after_langgraph_has_locked_a_future(ctrl_c, trace, stopping):
    """Raised there, it would leave the lock held, and the worker waiting for it for ever."""

    def press_there(frame, event, arg):
        if event == "c_return" and frame.f_back.f_code is Future.add_done_callback.__code__:
            sys.setprofile(None)
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    def worker(number):
        stopping.wait(30)

    graph = fan_out(worker, range(20), trace=trace).compile(engine="langgraph")
    try:
        with pytest.raises(KeyboardInterrupt):
            graph.invoke({}, on_start=lambda ctx: sys.setprofile(press_there))
    finally:
        sys.setprofile(None)
    assert len(endings(trace)) < 20
    assert_every_start_ends_once(trace)
