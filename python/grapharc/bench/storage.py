"""The savers that workloads write to, and a look at what a run left in them."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import aiosqlite
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

RunAsync = Callable[[Coroutine[Any, Any, Any]], Any]


class Thread(NamedTuple):
    checkpoints: int
    # The state in the latest of them.
    values: dict[str, Any]


@dataclass(frozen=True)
class Storage:
    saver: BaseCheckpointSaver[Any]
    reader: BaseCheckpointSaver[Any]
    # Gives the thread of every checkpoint.
    owners: Callable[[], Iterable[str]]

    def drain(self, graph: Any = None) -> dict[str, Thread]:
        """Removes every thread and returns it, so that no round has more stored than the first.

        A field that is stored as its writes can only be read through its `graph`.
        """
        threads = {}
        for name, checkpoints in Counter(self.owners()).items():
            latest = self.reader.get_tuple({"configurable": {"thread_id": name}})
            assert latest is not None
            values = (
                graph.inner.get_state(latest.config).values if graph else latest.checkpoint["channel_values"]
            )
            threads[name] = Thread(checkpoints, values)
            self.reader.delete_thread(name)
        return threads


def in_memory() -> Storage:
    saver = InMemorySaver()
    return Storage(
        saver, saver, lambda: [each.config["configurable"]["thread_id"] for each in saver.list(None)]
    )


def in_sqlite(folder: Path, resources: ExitStack, run_async: RunAsync | None) -> Storage:
    path = folder / "threads.db"

    def sync_saver() -> SqliteSaver:
        saver = SqliteSaver(resources.enter_context(closing(sqlite3.connect(path, check_same_thread=False))))
        saver.setup()
        return saver

    async def async_saver(run_async: RunAsync) -> AsyncSqliteSaver:
        connection = await aiosqlite.connect(path)
        resources.callback(lambda: run_async(connection.close()))
        saver = AsyncSqliteSaver(connection)
        await saver.setup()
        return saver

    # On a connection of its own, it sees only what has been committed.
    reader = sync_saver()
    return Storage(
        run_async(async_saver(run_async)) if run_async else sync_saver(),
        reader,
        lambda: [name for (name,) in reader.conn.execute("SELECT thread_id FROM checkpoints")],
    )


def in_our_saver(url: str | None, folder: Path, resources: ExitStack, run_async: RunAsync | None) -> Storage:
    # Late, because 0.1.7 imports this module too.
    from grapharc.checkpoint import open_saver

    # The second sees only what the first has committed.
    saver, reader = (resources.enter_context(open_saver(url or folder / "threads.db")) for _ in range(2))

    def owners() -> list[str]:
        shown = (reader.show_thread(thread.thread_id) for thread in reader.list_threads())
        return [thread.thread_id for thread in shown if thread for _ in range(thread.checkpoints)]

    return Storage(saver, reader, owners)
