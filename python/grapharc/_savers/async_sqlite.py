"""Group commit for the stock `AsyncSqliteSaver`.

For each call the saver makes three or four trips to its connection's thread, and holds the lock that all
runs share while it waits for as many turns of the event loop. LangGraph's sync saver has the same tables
and statements, so on that thread it can make all the calls that are waiting, and commit them together.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from grapharc._savers.proxy import SaverProxy
from grapharc._savers.stock import is_stock

# Is given the sync saver.
Call = Callable[[Any], Any]
Batch = dict["asyncio.Future[Any]", Call]
# A call's result, and its error.
Outcome = tuple[Any, Exception | None]


def is_async_sqlite(saver: Any) -> bool:
    if type(saver).__name__ != "AsyncSqliteSaver" or not is_stock(saver):
        return False
    # aiosqlite has no public way to run a function on its thread.
    connection = type(saver.conn)
    return connection.__module__ == "aiosqlite.core" and {"_conn", "_execute"} <= vars(connection).keys()


class AsyncSqliteProxy(SaverProxy):
    async def aget_tuple(self, config: Any) -> Any:
        return await self._submit(lambda twin: twin.get_tuple(config))

    async def aput(self, *arguments: Any) -> Any:
        return await self._submit(lambda twin: twin.put(*arguments))

    async def aput_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        await self._submit(lambda twin: twin.put_writes(config, writes, task_id, task_path))

    def _submit(self, call: Call) -> "asyncio.Future[Any]":
        if (committer := _committers.get(saver := self.__wrapped__)) is None:
            committer = _committers[saver] = _Committer()
        return committer.submit(saver, call)


class _Committer:
    """It keeps no reference to its saver, so that it goes when that does."""

    def __init__(self) -> None:
        self._twin: Any = None
        # The calls that wait for the saver's lock.
        self._open: Batch = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, saver: Any, call: Call) -> "asyncio.Future[Any]":
        loop = asyncio.get_running_loop()
        if not self._open or next(iter(self._open)).get_loop() is not loop:
            self._open = {}
            self._tasks.add(task := loop.create_task(self._serve(saver, self._open)))
            task.add_done_callback(partial(self._finish, self._open))
        self._open[future := loop.create_future()] = call
        return future

    async def _serve(self, saver: Any, batch: Batch) -> None:
        if not saver.is_setup:
            await saver.setup()
        async with saver.lock:
            self._close(batch)
            wanted = {future: call for future, call in batch.items() if not future.cancelled()}
            outcomes = await saver.conn._execute(self._commit, saver, list(wanted.values()))
        for future, (result, error) in zip(wanted, outcomes, strict=True):
            if not future.cancelled():
                future.set_result(result) if error is None else future.set_exception(error)

    def _close(self, batch: Batch) -> None:
        if self._open is batch:
            self._open = {}

    def _finish(self, batch: Batch, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        self._close(batch)
        error = None if task.cancelled() else task.exception()
        for future in batch:
            if not future.done():
                future.cancel() if error is None else future.set_exception(error)

    def _commit(self, saver: Any, calls: list[Call]) -> list[Outcome]:
        """On the connection's thread."""
        connection = saver.conn._conn
        if self._twin is None or self._twin.conn is not connection:
            self._twin = _without_commits(connection)
        self._twin.serde = saver.serde
        try:
            outcomes = [_outcome_of(call, self._twin) for call in calls]
            connection.commit()
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                connection.rollback()
            # A locked database would make each of them wait as long again.
            if len(calls) == 1 or getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                return [(None, error)] * len(calls)
            # The fault may be that of one call, and it has undone the others.
            return [self._commit(saver, [call])[0] for call in calls]
        return outcomes


def _outcome_of(call: Call, twin: Any) -> Outcome:
    try:
        return call(twin), None
    except sqlite3.Error:
        raise
    except Exception as error:
        return None, error


def _without_commits(connection: sqlite3.Connection) -> Any:
    from langgraph.checkpoint.sqlite import SqliteSaver

    class Twin(SqliteSaver):
        def cursor(self, transaction: bool = True) -> Any:
            return super().cursor(transaction=False)

    twin = Twin(connection)
    twin.setup()
    return twin


_committers: WeakKeyDictionary[Any, _Committer] = WeakKeyDictionary()
