"""Ctrl-C at each place in the runtime where CPython can deliver it: a function's entry, a C call's return."""

import asyncio
import signal
import sys
import threading
from itertools import count

import pytest

from grapharc import _pool as pool
from grapharc._engines.langgraph.task_gate import TaskGate
from grapharc._execution.node import Node
from grapharc._execution.run import Run
from grapharc._execution.run_trace import RunTrace
from grapharc._execution.spans import NodeSpan
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._limits.deadline import ThreadDeadline
from grapharc.observe.trace import TraceRecorder
from stress.leftovers import lasting, signal_state, threads_besides
from stress.stops import ledger_fault
from tests.support.graphs import chain, phases, spend
from tests.support.processes import posix

pytestmark = posix


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGINT, previous)


def interrupted(action, place, files):
    """Send SIGINT at the `place`th chance in `files`. The interrupt, or None if there were fewer."""
    chances = count()

    def profile(frame, event, arg):
        is_chance = event in ("call", "c_return") and frame.f_code.co_filename in files
        if is_chance and next(chances) == place:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        action()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.setprofile(None)
    return None


def at_every_place(action, *parts):
    """`parts` are classes or functions, each of which stands for the file that defines it."""
    functions = [part.__init__ if isinstance(part, type) else part for part in parts]
    files = {function.__code__.co_filename for function in functions}
    place = 0
    while interrupt := interrupted(action, place, files):
        yield interrupt
        place += 1
    assert place > 0


def charge(state, ctx):
    ctx.meter.charge_tokens(3)


@pytest.mark.parametrize("engine", ["direct", "langgraph"])
@pytest.mark.parametrize("part", [Run, RunTrace, NodeSpan, Node, BudgetMeter, TraceRecorder])
def test_the_trace_adds_up(trace, engine, part):
    graph = chain(charge, trace=trace).compile(engine=engine)
    for _ in at_every_place(lambda: graph.invoke({}), part):
        assert ledger_fault(trace, graph.last_run) is None
        trace.path.write_bytes(b"")
        graph.last_run = None


@pytest.mark.parametrize("engine", ["direct", "langgraph"])
def test_no_handler_or_timer_is_left_behind(engine):
    graph = chain(charge, budget=Budget(max_seconds=60)).compile(engine=engine)
    before = signal_state()
    for _ in at_every_place(lambda: graph.invoke({}), ThreadDeadline, TaskGate, signal.signal):
        assert signal_state() == before


@pytest.mark.parametrize("has_idle_thread", [False, True])
def test_no_pool_thread_waits_for_ever(monkeypatch, has_idle_thread):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)
    known = set(threading.enumerate())

    def submit():
        fresh = pool.Pool()
        if has_idle_thread:
            fresh.submit(int)
            lasting(lambda: None if fresh._idle else "busy", 1)
        fresh.submit(int)

    list(at_every_place(submit, pool.Pool))
    assert lasting(lambda: threads_besides(known), 2) is None


@pytest.mark.parametrize("engine", ["direct", "langgraph"])
@pytest.mark.parametrize("by_model", [False, True])
def test_a_spend_that_outlives_its_cancelled_node_is_traced(trace, engine, by_model):
    began, cancelled = threading.Event(), threading.Event()

    def call(ctx):
        began.set()
        cancelled.wait(10)
        return spend(5) if by_model else ctx.meter.charge_tokens(5)

    async def node(state, ctx):
        await asyncio.to_thread(call, ctx)

    async def cancel_it():
        task = asyncio.ensure_future(graph.ainvoke({}))
        await asyncio.to_thread(began.wait, 10)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    graph = chain(node, trace=trace).compile(engine=engine)
    asyncio.run(cancel_it())
    assert phases(trace) == ["topology", "start", "error", "late"]
    assert trace.read_events()[-1].tokens == graph.last_run.meter.tokens == 5
