import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.config import get_stream_writer
from langgraph.errors import NodeTimeoutError
from langgraph.runtime import get_runtime
from langgraph.types import TimeoutPolicy

from grapharc import GraphARC
from grapharc._langgraph.config import send_writes
from grapharc.runtime.graph import START
from tests.support.graphs import State, chain, idle, remote, spend, spin

pytestmark = pytest.mark.usefixtures("engine")

IDLE = 0.02
PROGRESS = {
    "heartbeat": lambda: get_runtime().heartbeat(),
    "chunk": lambda: get_stream_writer()("half"),
    "write": lambda: send_writes([("log", [])]),
    "model": lambda: spend(1),
    "chain": lambda: RunnableLambda(str).invoke(1),
}


def timed(fn, policy):
    graph = GraphARC(State, name="g").add_node("w", fn, writes=["log"], timeout=policy)
    return graph.add_edge(START, "w").compile()


def working(clock, report):
    """A node that takes longer than `IDLE`, in parts that are shorter."""

    def node(state):
        for _ in range(3):
            clock.advance(IDLE * 0.6)
            report()
        return {"log": ["done"]}

    return node


@pytest.mark.parametrize("kind", ["run", "idle"])
def test_a_node_that_hangs_is_stopped_even_if_its_clean_up_makes_progress(driver, clock, kind):
    def node(state):
        try:
            clock.overrun(IDLE)
        finally:
            get_runtime().heartbeat()

    async def anode(state):
        try:
            clock.advance(IDLE)
            await asyncio.Event().wait()
        finally:
            get_runtime().heartbeat()

    limits = {"run_timeout": 60, "idle_timeout": 60, f"{kind}_timeout": timedelta(seconds=IDLE)}
    with pytest.raises(NodeTimeoutError) as caught:
        driver.invoke(timed(anode if driver.is_async else node, TimeoutPolicy(**limits)), {})
    assert (caught.value.node, caught.value.kind, caught.value.timeout) == ("w", kind, IDLE)


@pytest.mark.parametrize("refresh_on", ["auto", "heartbeat"])
@pytest.mark.parametrize("progress", PROGRESS)
def test_what_counts_as_progress(driver, clock, progress, refresh_on):
    policy = TimeoutPolicy(idle_timeout=IDLE, refresh_on=refresh_on)
    graph = timed(driver.node(working(clock, PROGRESS[progress])), policy)
    if progress == "heartbeat" or refresh_on == "auto":
        assert driver.invoke(graph, {})["log"] == ["done"]
    else:
        with pytest.raises(NodeTimeoutError, match="idle"):
            driver.invoke(graph, {})


def test_a_heartbeat_does_not_move_the_run_timeout(clock):
    with pytest.raises(NodeTimeoutError, match="run timeout"):
        timed(
            working(clock, PROGRESS["heartbeat"]), TimeoutPolicy(run_timeout=IDLE, idle_timeout=IDLE)
        ).invoke({})


def test_a_subgraphs_heartbeat_is_that_of_its_node(driver, clock):
    child = chain(driver.node(working(clock, PROGRESS["heartbeat"]))).compile()
    policy = TimeoutPolicy(idle_timeout=IDLE, refresh_on="heartbeat")
    graph = chain().add_subgraph("c", child, writes=["log"], timeout=policy).add_edge(START, "c")
    assert driver.invoke(graph.compile(), {})["log"] == ["done"]


def test_an_empty_policy_is_no_limit():
    assert timed(lambda state: {"log": ["done"]}, TimeoutPolicy()).invoke({}) == {"log": ["done"]}


@pytest.mark.parametrize(
    "policy",
    [
        "1",
        TimeoutPolicy(idle_timeout=0),
        TimeoutPolicy(run_timeout=timedelta(0)),
        TimeoutPolicy(refresh_on="never"),
    ],
)
def test_a_policy_that_makes_no_sense_is_refused(policy):
    with pytest.raises((TypeError, ValueError), match="node 'w'"):
        timed(idle, policy)


def test_a_remote_node_takes_a_run_timeout_only():
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(NodeTimeoutError):
            remote(spin, pool, timeout=TimeoutPolicy(run_timeout=IDLE)).compile().invoke({})
        with pytest.raises(ValueError, match="node 'w' runs on an executor"):
            remote(spin, pool, timeout=TimeoutPolicy(idle_timeout=1))
