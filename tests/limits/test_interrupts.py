"""An interrupt leaves no lock held, and lets clean-up finish."""

import asyncio
import contextlib
import importlib
import logging
import operator
import queue
import sys
import threading
import time
import weakref
from concurrent import futures
from functools import partial

import pytest
from langgraph.errors import NodeTimeoutError

from grapharc import Budget, BudgetMeter
from grapharc._limits.interrupter import Interrupter, running
from grapharc.runtime import NodeDeadlineExceeded, deadline_guard
from grapharc.runtime.graph import START
from tests.support.graphs import chain, fan_out, spin
from tests.support.processes import posix

LIMIT = 0.02
# Several of the timers' turns.
A_WHILE = 0.15


def guard():
    return deadline_guard(BudgetMeter(Budget(max_seconds=LIMIT)), what="work")


@pytest.fixture(params=["main thread", "other thread"])
def interrupted(request, clock):
    """Runs a function under a guard, which must end it. The function uses up the time itself."""

    def guarded(fn):
        with pytest.raises(NodeDeadlineExceeded), guard():
            fn()
            pytest.fail("it was not interrupted")

    with futures.ThreadPoolExecutor(1) as pool:
        yield guarded if request.param == "main thread" else lambda fn: pool.submit(guarded, fn).result()


def logger(emit):
    log, handler = logging.Logger("test"), logging.Handler()
    handler.emit = lambda record: emit()
    log.addHandler(handler)
    return log


def tracer(*event):
    return tracer


@pytest.mark.parametrize(
    "hooks", [(None, None), (tracer, None), (None, tracer)], ids=["plain", "profiled", "traced"]
)
def test_a_loop_that_only_logs_ends_between_two_records(interrupted, clock, hooks):
    steps, condition = [], threading.Condition(threading.Lock())

    def emit():
        steps.append("begun")
        clock.advance(LIMIT)
        time.sleep(A_WHILE)
        steps.append("written")

    def swap_hooks(profile, trace):
        before = sys.getprofile(), sys.gettrace()
        sys.setprofile(profile)
        sys.settrace(trace)
        return before

    def work():
        log, before = logger(emit), swap_hooks(*hooks)
        try:
            while len(steps) < 200:
                with condition:
                    log.warning("item")
        finally:
            steps.append(swap_hooks(*before))

    interrupted(work)
    assert steps.pop() == hooks
    assert steps == ["begun", "written"] * (len(steps) // 2)
    assert condition.acquire(blocking=False)


def test_an_import_is_finished(interrupted, clock, tmp_path, monkeypatch):
    source = f"import time, builtins\nbuiltins.use_up({LIMIT})\ntime.sleep({A_WHILE})\nis_whole = True\n"
    (tmp_path / "slow_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("builtins.use_up", clock.advance, raising=False)
    interrupted(lambda: spin(importlib.import_module("slow_module")))
    assert sys.modules.pop("slow_module").is_whole


def test_an_interrupt_is_not_lost_in_the_callback_of_a_weak_container(interrupted, clock, monkeypatch):
    class Key:
        pass

    def work():
        keys = [Key() for _ in range(1000)]
        table = weakref.WeakKeyDictionary(dict.fromkeys(keys))
        # As in a long collection: one native call outlasts the limit, and the next code to run is a callback.
        list(map(operator.call, [clock.start, partial(sum, range(5_000_000)), keys.clear]))
        spin(table)

    dropped = []
    monkeypatch.setattr(sys, "unraisablehook", dropped.append)
    interrupted(work)
    assert not [one for one in dropped if "WeakKeyDictionary" in repr(one.object)]


def test_two_watched_frames_may_return_in_a_row(interrupted, clock):
    def watched(depth):
        for each in running.copy():
            each._try_again_after(sys._getframe())
        watched(depth - 1) if depth else clock.advance(LIMIT)

    interrupted(lambda: spin(watched(1)))


WAITS = {
    "queue": lambda seconds, thread: queue.Queue().get(timeout=seconds),
    "event": lambda seconds, thread: threading.Event().wait(seconds),
    "future": lambda seconds, thread: futures.Future().result(seconds),
    "futures": lambda seconds, thread: futures.wait([futures.Future()], seconds),
    "semaphore": lambda seconds, thread: threading.Semaphore(0).acquire(timeout=seconds),
    "thread": lambda seconds, thread: thread.join(seconds),
}


@pytest.fixture
def lasting_thread():
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    yield thread
    done.set()


@posix
@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_on_the_main_thread_is_broken(clock, wait, lasting_thread):
    with pytest.raises(NodeDeadlineExceeded), guard():
        clock.advance(LIMIT)
        WAITS[wait](None, lasting_thread)


def test_locks_from_before_the_block_do_not_put_it_off(clock):
    def emit():
        with pytest.raises(NodeDeadlineExceeded), contextlib.ExitStack() as stack:
            stack.enter_context(guard())
            clock.overrun(LIMIT)
        ended.append(True)

    ended = []
    logger(emit).warning("item")
    assert ended


@pytest.mark.parametrize("guards", [1, 2])
def test_clean_up_is_not_interrupted_again(interrupted, clock, grace, guards):
    def work():
        try:
            with guard() if guards == 2 else contextlib.nullcontext():
                clock.overrun(LIMIT)
        finally:
            time.sleep(A_WHILE)
            cleaned.append(True)

    cleaned = []
    grace(60)
    interrupted(work)
    assert cleaned


def test_the_grace_begins_when_a_blocked_thread_gets_the_interrupt(clock, monkeypatch):
    def work():
        with pytest.raises(NodeDeadlineExceeded), guard():
            try:
                clock.overrun(LIMIT)
            finally:
                at_clean_up = list(graces)
        return at_clean_up, threading.get_ident()

    graces, begin = [], Interrupter.begin_grace
    monkeypatch.setattr(
        Interrupter, "begin_grace", lambda self: graces.append(threading.get_ident()) or begin(self)
    )
    with futures.ThreadPoolExecutor(1) as pool:
        at_clean_up, thread = pool.submit(work).result()
    assert at_clean_up == [thread]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("limit", ["timeout", "max_seconds"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_async_clean_up_outlasts_a_sibling_that_has_none(run_async, clock, grace, limit, is_nested):
    begun, cleaned = [], []

    async def worker(number):
        begun.append(number)
        try:
            if len(begun) == 2:
                clock.advance(LIMIT)
            await asyncio.Event().wait()
        finally:
            if number == begun[0]:
                await asyncio.sleep(A_WHILE)
                cleaned.append(number)

    grace(60)
    timeout = LIMIT if limit == "timeout" else None
    graph = chain(budget=None if timeout else Budget(max_seconds=LIMIT))
    if is_nested:
        graph.add_subgraph("c", fan_out(worker, range(2)).compile(), writes=(), timeout=timeout)
        graph.add_edge(START, "c")
    else:
        graph.add_node("w", worker, writes=(), timeout=timeout)
        graph.add_fanout_edge(START, lambda state: [("w", 0), ("w", 1)])
    with pytest.raises(NodeTimeoutError if limit == "timeout" else NodeDeadlineExceeded):
        run_async(graph.compile().ainvoke({}))
    assert cleaned == begun[:1]


@pytest.mark.usefixtures("engine")
def test_a_subgraphs_timeout_is_no_failure_for_its_own_nodes_to_handle(clock):
    handled = []
    child = chain().add_node(
        "a", lambda state: clock.overrun(LIMIT), writes=(), error_handler=lambda *args: handled.append(args)
    )
    graph = chain().add_subgraph("c", child.add_edge(START, "a").compile(), writes=(), timeout=LIMIT)
    with pytest.raises(NodeTimeoutError, match="'c'"):
        graph.add_edge(START, "c").compile().invoke({})
    assert not handled
