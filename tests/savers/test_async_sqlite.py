"""Concurrent runs on `AsyncSqliteSaver` share their commits, and none is the worse for it."""

import asyncio
import gc
import sqlite3
import weakref
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.support.graphs import chain

THREADS = [str(number) for number in range(20)]


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "threads.db")


def counter(saver, engine="direct"):
    return chain(lambda state: {"n": state.n + 1}).compile(saver, engine=engine)


def run_all(database, prepare=None, given=lambda thread: {}):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(database) as saver:
            await saver.setup()
            if prepare:
                await prepare(saver)
            runs = [counter(saver).ainvoke(given(thread), thread_id=thread) for thread in THREADS]
            return await asyncio.gather(*runs, return_exceptions=True), finished(database)

    return asyncio.run(main())


def finished(database):
    """As another connection sees it, which is what has been committed."""
    with SqliteSaver.from_conn_string(database) as saver:
        latest = {thread: saver.get({"configurable": {"thread_id": thread}}) for thread in THREADS}
    return [thread for thread, saved in latest.items() if saved and saved["channel_values"].get("n") == 1]


def test_every_run_is_committed_when_it_returns(database):
    statements = []
    results, stored = run_all(database, lambda saver: saver.conn.set_trace_callback(statements.append))
    assert ([result["n"] for result in results], stored) == ([1] * len(THREADS), THREADS)
    assert 0 < statements.count("COMMIT") < len(THREADS)


@pytest.mark.parametrize("how", ["ABORT", "ROLLBACK"])
def test_a_statement_that_fails_costs_no_other_run_its_checkpoints(database, how):
    trigger = f"""CREATE TRIGGER refuse BEFORE INSERT ON checkpoints WHEN NEW.thread_id = '7'
        AND (SELECT count(*) FROM checkpoints WHERE thread_id = '7') = 2
        BEGIN SELECT RAISE({how}, 'no'); END"""
    results, stored = run_all(database, lambda saver: saver.conn.executescript(trigger))
    assert isinstance(results[7], sqlite3.IntegrityError)
    assert stored == [thread for thread in THREADS if thread != "7"]


def test_nor_does_a_value_that_cannot_be_stored(database):
    results, stored = run_all(database, given=lambda thread: {"box": [object()] * (thread == "7")})
    assert isinstance(results[7], TypeError)
    assert stored == [thread for thread in THREADS if thread != "7"]


def test_a_locked_database_fails_every_run(database):
    async def lock(saver):
        await counter(saver).ainvoke({}, thread_id="before")
        await saver.conn.execute("PRAGMA busy_timeout = 0")
        other.execute("BEGIN IMMEDIATE")

    with closing(sqlite3.connect(database)) as other:
        results, stored = run_all(database, lock)
    assert ({str(result) for result in results}, stored) == ({"database is locked"}, [])


def test_a_closed_saver_is_an_error_and_is_freed(database):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(database) as saver:
            await counter(saver).ainvoke({}, thread_id="t")
        with pytest.raises(ValueError, match=r"closed|no active connection"):
            await counter(saver).ainvoke({}, thread_id="t")
        return weakref.ref(saver)

    saver = asyncio.run(main())
    gc.collect()
    assert saver() is None


def test_a_method_that_a_tool_has_wrapped_is_called(database, monkeypatch):
    async def aput(self, config, *arguments, stock=AsyncSqliteSaver.aput):
        threads.add(config["configurable"]["thread_id"])
        return await stock(self, config, *arguments)

    threads = set()
    monkeypatch.setattr(AsyncSqliteSaver, "aput", aput)
    run_all(database)
    assert threads == set(THREADS)
