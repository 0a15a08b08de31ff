"""What holds for any checkpointer with a database. `postgres/` has the real outages."""

import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import task

from grapharc import Budget
from tests.support.graphs import chain, fan_out, idle
from tests.support.waiting import wait_until

ONE_AT_A_TIME = Budget(max_concurrency=1)


class OwnSaver(InMemorySaver):
    """The stock saver in memory cannot fail, and so is not watched. A subclass is."""


def test_sqlite_keeps_its_own_exception(tmp_path):
    with closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False)) as connection:
        saver = SqliteSaver(connection)
        saver.setup()
        connection.execute("PRAGMA query_only = ON")
        with pytest.raises(sqlite3.OperationalError, match=r"failed on thread 't'.*repeat the call"):
            chain(idle).compile(saver).invoke({}, thread_id="t")


def test_a_worker_is_saved_while_others_are_still_queued(driver):
    def work(name):
        if name == "second":
            wait_until(lambda: graph.get_state("t").values.get("log") == ["first"])
        return {"log": [name]}

    names = ["first", "second", "third"]
    graph = fan_out(work, names).compile(OwnSaver())
    assert driver.invoke(graph, {}, thread_id="t", budget=ONE_AT_A_TIME)["log"] == names


def test_a_value_that_cannot_be_stored_is_no_outage(driver):
    graph = fan_out(lambda name: {"log": [name]} if name else {"box": object()}, ["", "kept"])
    graph = graph.compile(OwnSaver())
    with pytest.raises(TypeError) as raised:
        driver.invoke(graph, {}, thread_id="t", budget=ONE_AT_A_TIME)
    assert not hasattr(raised.value, "__notes__")
    assert graph.get_state("t").values["log"] == ["kept"]


def test_a_saver_whose_put_writes_takes_no_task_path(driver):
    class Older(InMemorySaver):
        def put_writes(self, config, writes, task_id):
            super().put_writes(config, writes, task_id)

        async def aput_writes(self, config, writes, task_id):
            self.put_writes(config, writes, task_id)

    assert driver.invoke(chain(lambda state: {"n": 1}).compile(Older()), {}, thread_id="t")["n"] == 1


def test_a_node_can_start_tasks(driver):
    @task
    def double(n):
        return 2 * n

    def add(state):
        return {"n": sum(future.result() for future in [double(1), double(2)])}

    async def aadd(state):
        return {"n": await double(1) + await double(2)}

    graph = chain(aadd if driver.is_async else add).compile(OwnSaver())
    assert driver.invoke(graph, {}, thread_id="t")["n"] == 6
