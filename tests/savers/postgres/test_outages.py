"""The server is really stopped. A run says so, wastes little, and goes on once the server is back."""

import time
from itertools import count

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, RetryPolicy, interrupt

from grapharc import Budget, GraphARC
from grapharc.runtime.graph import START
from tests.support.graphs import State, assert_every_start_ends_once, chain, endings, fan_out
from tests.support.waiting import wait_until

both_connections = pytest.mark.parametrize("pooled", [False, True], ids=["connection", "pool"])
WORKERS = [f"{number:03}" for number in range(100)]


@pytest.fixture
def stop_after(postgres_url, postgres_server):
    """Stops the server, the first time only, once it holds so many checkpoints."""
    calls = count()

    def stop_after(checkpoints):
        if next(calls) == 0:
            with psycopg.connect(postgres_url, autocommit=True) as connection:
                query = "SELECT count(*) FROM checkpoints"
                wait_until(lambda: connection.execute(query).fetchone()[0] >= checkpoints)
            postgres_server.stop()

    return stop_after


def notes(raised):
    return "\n".join(getattr(raised.value, "__notes__", ()))


def steps(ran, during_b, stopping=None):
    def step(name):
        def node(state):
            ran.append(name)
            if name == "b":
                during_b()
            if name == "g" and stopping:
                stopping.wait(30)
            time.sleep(0.03)
            return {"log": [name]}

        return node

    return map(step, "abcdefgh")


def workers(ran, during_tenth, stopping, **options):
    def work(name):
        ran.append(name)
        if name == WORKERS[10]:
            during_tenth()
        if name >= WORKERS[50]:
            stopping.wait(30)
        time.sleep(0.01)
        return {"log": [name]}

    return fan_out(work, WORKERS, **options)


@both_connections
def test_mid_run(driver, connect, postgres_server, stop_after, trace, pooled, stopping):
    ran = []
    builder = chain(*steps(ran, lambda: stop_after(3), stopping), trace=trace)
    with pytest.raises(psycopg.OperationalError) as raised:
        driver.invoke(builder.compile(connect(pooled=pooled)), {}, thread_id="t")
    assert "checkpointer failed on thread 't'" in notes(raised)
    assert "None as the input" in notes(raised)
    assert "h" not in ran
    assert_every_start_ends_once(trace)
    assert "checkpointer failed" in endings(trace)[-1].error

    postgres_server.start()
    assert driver.invoke(builder.compile(connect()), None, thread_id="t")["log"] == list("abcdefgh")
    assert ran.count("a") == 1


@both_connections
@pytest.mark.parametrize("given", [{"n": 1}, None, Command(resume="yes")], ids=["input", "none", "answer"])
def test_before_a_run(driver, connect, postgres_server, trace, given, pooled):
    builder = chain(lambda state: {"log": [interrupt("Ship it?")]}, trace=trace)
    graph = builder.compile(connect(pooled=pooled))
    driver.invoke(graph, {}, thread_id="t")
    postgres_server.stop()
    with pytest.raises(psycopg.OperationalError) as raised:
        driver.invoke(graph, given, thread_id="t")
    assert "checkpointer failed on thread 't'" in notes(raised)
    assert "repeat the call" in notes(raised)
    assert [event.phase for event in trace.read_events()].count("start") == 1

    postgres_server.start()
    assert driver.invoke(builder.compile(connect()), Command(resume="yes"), thread_id="t")["log"] == ["yes"]


@both_connections
@pytest.mark.parametrize("nested", [False, True], ids=["top", "subgraph"])
def test_a_fan_out_does_not_work_on_unsaved(
    driver, connect, postgres_server, stop_after, trace, pooled, nested, stopping
):
    ran = []
    builder = workers(ran, lambda: stop_after(5 if nested else 3), stopping, trace=trace)
    if nested:
        parent = GraphARC(State, name="parent", trace=trace).add_edge(START, "child")
        builder = parent.add_subgraph("child", builder.compile(), writes={"log"})
    saver = connect(pooled=pooled)
    with pytest.raises(psycopg.OperationalError):
        driver.invoke(builder.compile(saver), {}, thread_id="t", budget=Budget(max_concurrency=4))
    assert len(ran) < len(WORKERS)
    assert_every_start_ends_once(trace)
    if pooled:
        # Each of these is a wait for the pool's whole timeout.
        assert saver.conn.get_stats().get("requests_errors", 0) < 10

    postgres_server.start()
    assert driver.invoke(builder.compile(connect()), None, thread_id="t")["log"] == WORKERS


def test_saves_that_are_queued_do_not_each_wait_for_a_pool(driver, connect, stop_after):
    def work(name):
        stop_after(3)
        return {"log": [name]}

    saver = connect(pooled=True)
    with pytest.raises(psycopg.OperationalError):
        driver.invoke(fan_out(work, WORKERS).compile(saver), {}, thread_id="t")
    assert saver.conn.get_stats().get("requests_errors", 0) < 10


def test_a_stream_does_not_show_an_outage_as_a_pause(driver, connect, stop_after, stopping):
    chunks = []
    graph = workers([], lambda: stop_after(3), stopping).compile(connect())
    with pytest.raises(psycopg.OperationalError) as raised:
        driver.stream(graph, {}, chunks.append, thread_id="t", budget=Budget(max_concurrency=4))
    assert "checkpointer failed" in notes(raised)
    assert chunks
    assert not any("__interrupt__" in chunk for chunk in chunks)


def test_a_question_that_was_not_saved_is_an_error(driver, connect, stop_after):
    def ask(state):
        stop_after(2)
        interrupt("Ship it?")

    with pytest.raises(psycopg.OperationalError):
        driver.invoke(chain(ask).compile(connect()), {}, thread_id="t")


def test_a_pool_reconnects_by_itself(driver, connect, postgres_server, stop_after):
    saver = connect(pooled=True)
    graph = chain(*steps([], lambda: stop_after(3))).compile(saver)
    with pytest.raises(psycopg.OperationalError):
        driver.invoke(graph, {}, thread_id="t")

    postgres_server.start()
    saver.conn.timeout = 30
    assert driver.invoke(graph, None, thread_id="t")["log"] == list("abcdefgh")


def test_a_subgraph_can_be_retried_across_a_restart(driver, connect, postgres_server, stop_after):
    saver, ran = connect(pooled=True), []
    saver.conn.timeout = 30

    def restart():
        stop_after(5)
        postgres_server.start()

    parent = GraphARC(State, name="parent").add_edge(START, "child")
    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=psycopg.OperationalError)
    parent.add_subgraph("child", chain(*steps(ran, restart)).compile(), writes={"log"}, retry_policy=retry)
    assert driver.invoke(parent.compile(saver), {}, thread_id="t")["log"] == list("abcdefgh")
    assert ran.count("b") == 2


def test_a_called_graph_does_not_fall_back_on_memory(driver, connect, postgres_server):
    child = chain(lambda state: {"log": ["child"]}).compile(connect())
    postgres_server.stop()

    def call(state):
        return child.invoke({}, thread_id="t")

    async def acall(state):
        return await child.ainvoke({}, thread_id="t")

    parent = chain(acall if driver.is_async else call).compile(InMemorySaver())
    with pytest.raises(psycopg.OperationalError):
        driver.invoke(parent, {}, thread_id="t")


def test_a_nodes_own_database_error_is_not_blamed_on_the_checkpointer(driver, connect):
    def query(state):
        raise psycopg.OperationalError("the orders database is down")

    with pytest.raises(psycopg.OperationalError) as raised:
        driver.invoke(chain(query).compile(connect()), {}, thread_id="t")
    assert "checkpointer" not in notes(raised)
