import asyncio
import contextlib
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from grapharc import Budget, BudgetMeter
from grapharc.runtime import NodeDeadlineExceeded, deadline_guard
from grapharc.runtime.graph import END
from tests.support.graphs import chain, endings, idle, spin

pytestmark = pytest.mark.usefixtures("engine")

SHORT = Budget(max_seconds=0.3)
needs_alarm = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")


def guard(seconds, what="work"):
    return deadline_guard(BudgetMeter(Budget(max_seconds=seconds)), what=what)


@pytest.fixture(params=["main thread", "other thread"])
def anywhere(request):
    with ThreadPoolExecutor(1) as pool:
        yield (lambda fn: fn()) if request.param == "main thread" else (lambda fn: pool.submit(fn).result())


def test_a_loop_is_interrupted_until_it_leaves_and_never_after(anywhere, clock, grace):
    grace(0.05)

    def stubborn():
        with (
            pytest.raises(NodeDeadlineExceeded, match=r"while work was running \(0\.\ds/0\.02s\)"),
            guard(0.02),
        ):
            with contextlib.suppress(NodeDeadlineExceeded):
                clock.overrun(0.02)
            spin()
        for _ in range(120):
            time.sleep(0.001)

    anywhere(stubborn)


def test_a_body_that_swallows_the_interrupt_still_fails(anywhere, clock):
    def swallow():
        with guard(0.02), contextlib.suppress(NodeDeadlineExceeded):
            clock.overrun(0.02)

    with pytest.raises(NodeDeadlineExceeded):
        anywhere(swallow)


@pytest.mark.parametrize(("outer", "inner", "expired"), [(50, 0.05, "inner"), (0.05, 50, "outer")])
def test_nested_guards_name_the_one_that_expired(anywhere, outer, inner, expired, clock):
    def nested():
        with guard(outer, "outer"), guard(inner, "inner"):
            clock.overrun(0.05)

    with pytest.raises(NodeDeadlineExceeded, match=rf"while {expired} was running \(.*/0\.05s\)"):
        anywhere(nested)


def test_a_profiled_thread_goes_on_after_its_deadline(clock):
    def profiled():
        sys.setprofile(lambda *event: None)
        with contextlib.suppress(NodeDeadlineExceeded), guard(0.02):
            clock.overrun(0.02)
        finished.set()

    finished = threading.Event()
    threading.Thread(target=profiled, daemon=True).start()
    assert finished.wait(30)


def test_no_time_left_means_no_body():
    with pytest.raises(NodeDeadlineExceeded), guard(0):
        pytest.fail("the body ran")


@pytest.mark.parametrize("seconds", [None, 1e10, float("inf")])
def test_a_huge_limit_passes_errors_on_and_spoils_no_later_guard(anywhere, seconds):
    def both():
        with pytest.raises(KeyError), guard(seconds):
            raise KeyError
        with pytest.raises(NodeDeadlineExceeded), guard(0.02):
            spin()

    anywhere(both)


def test_credited_time_moves_the_deadline(anywhere, clock):
    def wait_for_a_person():
        meter = BudgetMeter(Budget(max_seconds=0.1))
        with deadline_guard(meter, what="work"):
            meter.credit_seconds(60)
            clock.advance(0.2)
            time.sleep(0.2)
        return "finished"

    assert anywhere(wait_for_a_person) == "finished"


@needs_alarm
def test_a_blocking_call_is_broken_and_the_alarm_is_given_back():
    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(NodeDeadlineExceeded), guard(0.02):
        threading.Event().wait()
    assert (signal.getitimer(signal.ITIMER_REAL), signal.getsignal(signal.SIGALRM)) == ((0, 0), before)


@needs_alarm
def test_a_programs_own_alarm_is_left_running():
    signal.setitimer(signal.ITIMER_REAL, 600)
    try:
        with pytest.raises(NodeDeadlineExceeded), guard(0.02):
            spin()
    finally:
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    assert left > 500


def test_a_sync_node_is_stopped(driver, trace, clock):
    with pytest.raises(NodeDeadlineExceeded, match="while node 'a' was running"):
        driver.invoke(chain(lambda state: clock.overrun(0.3), budget=SHORT, trace=trace).compile(), {})
    assert [event.phase for event in endings(trace)] == ["error"]


def test_a_router_is_stopped(driver, trace, clock):
    graph = chain(idle, budget=SHORT, trace=trace).add_conditional_edge(
        "a", lambda state: clock.advance(0.3) or time.sleep(0.4), {None: END}
    )
    with pytest.raises(NodeDeadlineExceeded, match="router on node 'a'"):
        driver.invoke(graph.compile(), {})
    assert [event.phase for event in endings(trace)] == ["end", "error"]


def test_an_async_node_is_cancelled_until_it_leaves(run_async, clock, grace):
    grace(0.05)
    tasks = []

    async def stubborn(state):
        tasks.append(asyncio.current_task())
        clock.advance(0.3)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    with pytest.raises(NodeDeadlineExceeded, match="while node 'a' was running"):
        run_async(chain(stubborn, budget=SHORT).compile().ainvoke({}))
    assert tasks[0].cancelling() == 0


def test_the_callers_cancellation_stays_one(run_async, trace):
    async def main():
        async def node(state):
            outer.cancel()
            await asyncio.Event().wait()

        outer = asyncio.current_task()
        await chain(node, budget=Budget(max_seconds=60), trace=trace).compile().ainvoke({})

    with pytest.raises(asyncio.CancelledError):
        run_async(main())
    assert endings(trace)[0].error.startswith("CancelledError")
