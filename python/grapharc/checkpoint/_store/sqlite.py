"""A SQLite file, through one connection."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from threading import RLock
from typing import Any, TypeVar

from grapharc._errors import StoreError, StoreUnavailableError
from grapharc.checkpoint._store.database import Database, Mode, Row, Transaction
from grapharc.checkpoint._store.reentry import is_owned, reentry_error

_T = TypeVar("_T")

_OLDEST = (3, 35)
_WORDS = {
    "now": "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) * 1000",
    "key": "INTEGER PRIMARY KEY",
    "bytes": "BLOB",
}
# The module lets go of the GIL for each statement and each row of a result. Beside a busy event loop it
# then waits 5 ms to get it back, with the database locked. So rows go in and come out many at a time.
_ROWS_PER_STATEMENT = 256
# A short log is overwritten in place, which syncs faster than a file that grows.
_LOG_PAGES = 200
_SETTINGS = f"""
PRAGMA fullfsync = ON;
PRAGMA wal_autocheckpoint = {_LOG_PAGES};
PRAGMA journal_size_limit = {_LOG_PAGES * 8192};
"""


class _Transaction(Transaction):
    is_alone = True

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        return self._connection.execute(_statement(sql, 0, 0), parameters).fetchall()

    def execute_over(self, sql: str, rows: Sequence[Row], *parameters: Any) -> list[Row]:
        found = []
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            statement = _statement(sql, len(part), len(part[0]))
            found += self._connection.execute(statement, tuple(chain(parameters, *part))).fetchall()
        return found

    def select_over(self, sql: str, rows: Sequence[Row], width: int) -> list[Row]:
        if len(rows) == 1:
            return self.execute_over(sql, rows)
        return [
            tuple(bytes.fromhex(cell[0]) if type(cell) is list else cell for cell in row)
            for (packed,) in self.execute_over(_in_one_row(sql, width), rows)
            for row in json.loads(packed)
        ]

    def table_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


@lru_cache(maxsize=16)
def _in_one_row(query: str, width: int) -> str:
    names = [f"c{number}" for number in range(width)]
    cells = (f"iif(typeof({name}) = 'blob', json_array(hex({name})), {name})" for name in names)
    row = f"json_array({', '.join(cells)})"
    return f"WITH found({', '.join(names)}) AS ({query}) SELECT json_group_array({row}) FROM found"


@lru_cache(maxsize=512)
def _statement(sql: str, height: int, width: int) -> str:
    row = f"({', '.join('?' * width)})"
    return sql.format(rows=f"(VALUES {', '.join([row] * height)}) AS given", **_WORDS)


class SqliteDatabase(Database):
    is_embedded = True

    def __init__(self, path: str, timeout: float) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(f"the saver needs SQLite 3.35, and this Python has {sqlite3.sqlite_version}")
        self.name = path
        self._is_in_memory = path == ":memory:"
        self.location = path if self._is_in_memory else os.path.realpath(path)
        self._timeout = timeout
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_synced: bool | None = None
        self._is_closed = False

    def is_held_here(self) -> bool:
        return is_owned(self._lock)

    def _with_connection(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        if self.is_held_here():
            raise reentry_error(self.name)
        try:
            with self._lock:
                if self._is_closed:
                    raise StoreError(f"the saver on {self.name} is closed")
                self._connection = self._connection or self._connect()
                return work(self._connection)
        except sqlite3.OperationalError as error:
            raise StoreUnavailableError(f"cannot use {self.name}: {error}") from error
        except sqlite3.Error as error:
            raise StoreError(f"cannot use {self.name}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.location, self._timeout, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        try:
            connection.executescript(_SETTINGS)
        except BaseException:
            connection.close()
            raise
        self._is_synced = None
        return connection

    def transact(self, mode: Mode, work: Callable[[Transaction], _T]) -> _T:
        def transact(connection: sqlite3.Connection) -> _T:
            # An interrupt may have kept the last one from ending.
            if connection.in_transaction:
                connection.rollback()
            if mode != "read" and self._is_synced != (is_synced := mode == "write"):
                self._is_synced = None
                connection.execute(f"PRAGMA synchronous = {'FULL' if is_synced else 'NORMAL'}")
                self._is_synced = is_synced
            with connection:
                connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
                return work(_Transaction(connection))

        return self._with_connection(transact)

    def prepare(self) -> None:
        def use_log(connection: sqlite3.Connection) -> None:
            if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                connection.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")

        give_up = time.monotonic() + self._timeout
        while True:
            try:
                return self._with_connection(use_log)
            except StoreUnavailableError as error:
                # SQLite does not wait here for another process that is doing the same.
                if "locked" not in str(error) or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def release_space(self) -> None:
        def truncate_log(connection: sqlite3.Connection) -> None:
            # It would wait for other processes, whose own commits will shrink the file in time.
            connection.execute("PRAGMA busy_timeout = 0")
            try:
                with suppress(sqlite3.OperationalError):
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                connection.execute(f"PRAGMA busy_timeout = {round(self._timeout * 1000)}")

        self._with_connection(truncate_log)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def before_fork(self) -> None:
        """A child would believe that it holds the parent's locks on the file."""
        self._lock.acquire()
        if not self._is_in_memory:
            self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = RLock()
        else:
            self._lock.release()
