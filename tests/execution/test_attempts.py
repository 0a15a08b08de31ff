"""Each attempt knows its number, and only one that succeeds leaves what it pushed."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import RetryPolicy

from grapharc import GraphARC, WritePermissionError
from grapharc._langgraph.config import send_writes
from grapharc.runtime.graph import START
from tests.support.graphs import State, remote

pytestmark = pytest.mark.usefixtures("engine")

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
LIMIT = 30


def push(text):
    send_writes([("log", [text])])


def one(fn, saver=None, **policies):
    graph = GraphARC(State, name="g").add_node("w", fn, writes=["log"], **policies)
    return graph.add_edge(START, "w").compile(saver)


@settings(max_examples=25)
@given(
    failures=st.lists(st.sampled_from(["raises", "times out"]), max_size=3),
    attempts=st.integers(1, 3),
    has_handler=st.booleans(),
    has_saver=st.booleans(),
)
def test_only_the_last_attempt_or_the_handler_writes(
    driver, clock, failures, attempts, has_handler, has_saver
):
    left_behind, numbers, script = [], [], iter(failures)

    def execute(name):
        numbers.append(get_runtime().execution_info.node_attempt)
        for context in left_behind:
            context.run(push, "late")
        push(name)
        left_behind.append(copy_context())

    def node(state):
        execute(f"attempt {len(numbers) + 1}")
        if (failure := next(script, None)) == "raises":
            raise ConnectionError
        if failure == "times out":
            clock.advance(2 * LIMIT)

    graph = one(
        driver.node(node),
        InMemorySaver() if has_saver else None,
        retry_policy=AT_ONCE._replace(max_attempts=attempts) if attempts > 1 else None,
        timeout=LIMIT if "times out" in failures else None,
        error_handler=(lambda state, error: execute("handler")) if has_handler else None,
    )
    made = list(range(1, min(attempts, len(failures) + 1) + 1))
    if len(failures) < attempts:
        assert (driver.invoke(graph, {}, thread_id="t")["log"], numbers) == ([f"attempt {made[-1]}"], made)
    elif has_handler:
        assert (driver.invoke(graph, {}, thread_id="t")["log"], numbers) == (["handler"], [*made, attempts])
    else:
        with pytest.raises((ConnectionError, NodeTimeoutError)):
            driver.invoke(graph, {}, thread_id="t")
        if has_saver:
            assert not driver.state(graph, "t").values.get("log")
            script = iter(())
            assert driver.invoke(graph, None, thread_id="t")["log"] == [f"attempt {attempts + 1}"]


def test_a_sync_node_that_a_cancellation_left_behind_has_pushed_nothing(run_async):
    pushed, released = threading.Event(), threading.Event()

    def node(state):
        push("early")
        pushed.set()
        released.wait(30)

    async def cancel_it():
        task = asyncio.ensure_future(graph.ainvoke({}, thread_id="t"))
        await asyncio.to_thread(pushed.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        state = await graph.aget_state("t")
        released.set()
        return state

    graph = one(node, InMemorySaver())
    state = run_async(cancel_it())
    assert (state.values.get("log", []), state.next) == ([], ("w",))


def test_a_bad_push_fails_where_it_is_made():
    def node(state):
        with pytest.raises(WritePermissionError):
            send_writes([("n", 1)])
        push("good")

    assert one(node, retry_policy=AT_ONCE).invoke({}) == {"log": ["good"]}


@pytest.mark.parametrize("is_remote", [False, True])
def test_all_attempts_share_the_time_of_the_first(driver, is_remote):
    seen = []

    def flaky(state, runtime: Runtime):
        seen.append((runtime.execution_info, time.time()))
        if len(seen) < 3:
            raise ConnectionError

    with ThreadPoolExecutor(1) as pool:
        driver.invoke(remote(flaky, pool if is_remote else None, retry_policy=AT_ONCE).compile(), {})
    assert [info.node_attempt for info, _ in seen] == [1, 2, 3]
    [first_time] = {info.node_first_attempt_time for info, _ in seen}
    assert first_time == pytest.approx(seen[0][1], abs=60)
