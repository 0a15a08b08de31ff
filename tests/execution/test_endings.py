"""Every start gets an ending, whatever stops the node."""

import asyncio
import contextlib
import signal
import subprocess
import sys
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from grapharc import Budget
from tests.support.graphs import chain, endings, fail, fan_out, phases, spend
from tests.support.processes import posix

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, ValueError])
def test_an_exception_is_traced_and_raised_untouched(driver, trace, kind):
    error = kind("stop")
    with pytest.raises(kind) as caught:
        driver.invoke(chain(driver.node(fail(error)), trace=trace).compile(), {})
    assert caught.value is error
    assert phases(trace) == ["topology", "start", "error"]
    assert endings(trace)[0].error == repr(error)


CHILD = """
import asyncio, signal, sys, time
from grapharc import GraphARC, GraphARCState
from grapharc.observe.trace import TraceRecorder

def sync_node(state):
    print("started", flush=True)
    # Short waits, since Python sees a signal that comes just before one only when it ends.
    while True:
        time.sleep(0.01)

async def async_node(state):
    print("started", flush=True)
    while True:
        await asyncio.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
path, mode = sys.argv[1:]
graph = GraphARC(GraphARCState, name="g", trace=TraceRecorder(path))
graph.add_node("a", sync_node if mode == "sync" else async_node, writes=())
graph = graph.add_edge("__start__", "a").compile()
graph.invoke({}) if mode == "sync" else __import__(mode).run(graph.ainvoke({}))
"""


@posix
@pytest.mark.parametrize("mode", ["sync", "asyncio", "uvloop"])
def test_a_real_sigint(trace, mode):
    command = [sys.executable, "-c", CHILD, trace.path, mode]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "started\n"
        child.send_signal(signal.SIGINT)
        _, errors = child.communicate(timeout=30)
    assert child.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in errors
    assert phases(trace) == ["topology", "start", "error"]


def test_the_events_of_a_run(driver, trace):
    def priced(state):
        spend(10, cost_usd=0.5, model_name="m")
        return {"n": "1"}

    graph = chain(
        *map(driver.node, [priced, lambda state: {}, lambda state: Command()]), trace=trace
    ).compile()
    driver.invoke(graph, {}, run_id="r")
    events = trace.read_events()
    assert {(event.run_id, event.thread_id, event.attempt, event.graph) for event in events} == {
        ("r", "r", 1, "g")
    }
    assert [(e.node, e.phase, e.step, e.state_delta, e.tokens, e.cost_usd, e.model) for e in events[1:]] == [
        ("a", "start", 1, None, None, None, None),
        ("a", "end", 1, {"n": 1}, 10, 0.5, "m"),
        ("b", "start", 2, None, None, None, None),
        ("b", "end", 2, {}, 0, None, None),
        ("c", "start", 3, None, None, None, None),
        ("c", "end", 3, None, 0, None, None),
    ]


def test_a_failed_worker_carries_its_own_spend(trace):
    gate = threading.Barrier(3, timeout=30)

    def worker(payload):
        spend(10, cost_usd=0.25)
        gate.wait()
        raise ValueError

    with pytest.raises(ValueError):
        fan_out(worker, range(3), trace=trace, budget=Budget(max_concurrency=3)).compile().invoke({})
    assert [(event.tokens, event.cost_usd, event.model) for event in endings(trace)[1:]] == [
        (10, 0.25, "scripted")
    ] * 3


def test_a_pause_is_no_error_and_the_thread_goes_on_counting(driver, trace):
    graph = chain(driver.node(lambda state: {"n": interrupt("ok?")}), trace=trace).compile(InMemorySaver())
    assert driver.invoke(graph, {}, thread_id="t")["__interrupt__"][0].value == "ok?"
    driver.invoke(graph, Command(resume=1), thread_id="t")
    assert [(event.phase, event.step, event.attempt) for event in endings(trace)] == [
        ("interrupt", 1, 1),
        ("end", 2, 2),
    ]


def test_a_cancelled_run_ends_its_sync_node_and_still_counts_its_spend(run_async, trace):
    started, released = threading.Event(), threading.Event()

    def slow(state):
        started.set()
        released.wait(30)
        spend(10)
        return {"n": 1}

    async def main():
        task = asyncio.create_task(chain(slow, trace=trace).compile().ainvoke({}))
        await asyncio.to_thread(started.wait)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        assert phases(trace) == ["topology", "start", "error"]
        released.set()
        await asyncio.get_running_loop().shutdown_default_executor()

    run_async(main())
    assert [(event.phase, event.tokens) for event in trace.read_events()[2:]] == [("error", 0), ("late", 10)]
