"""A PostgreSQL database, through a pool of connections."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool

from grapharc._errors import StoreError, StoreUnavailableError
from grapharc.checkpoint._store.database import Database, Mode, Row, Transaction

_T = TypeVar("_T")

_WORDS = {
    "now": "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
    "key": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "bytes": "bytea",
}
_TYPES = {int: "bigint", bytes: "bytea", str: "text"}
_BEGIN = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "write": "BEGIN ISOLATION LEVEL READ COMMITTED",
    "write unsynced": "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off",
}
_ROWS_PER_STATEMENT = 2000
_POOL_SIZE = 8
# Any number would do, as long as every process takes the same.
_SETUP_LOCK = int.from_bytes(b"grapharc")

# A child must neither use nor close the connections of its parent.
_inherited_pools: list[object] = []


class _Transaction(Transaction):
    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self._cursor = connection.cursor(binary=True)

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        return self._run(_statement(sql, ()), parameters)

    def execute_over(self, sql: str, rows: Sequence[Row], *parameters: Any) -> list[Row]:
        found = []
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            columns = map(list, zip(*rows[start : start + _ROWS_PER_STATEMENT], strict=True))
            found += self._run(_statement(sql, tuple(map(type, rows[0]))), (*parameters, *columns))
        return found

    def _run(self, statement: bytes, parameters: Sequence[Any]) -> list[Row]:
        self._cursor.execute(statement, parameters)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def table_names(self) -> set[str]:
        self.execute("SELECT pg_advisory_xact_lock(?)", _SETUP_LOCK)
        # The database may be shared with anything else.
        ours = (
            "SELECT relname::text FROM pg_class WHERE relname = 'grapharc_store' AND pg_table_is_visible(oid)"
        )
        return {name for (name,) in self.execute(ours)}


@lru_cache(maxsize=64)
def _statement(sql: str, types: tuple[type, ...]) -> bytes:
    arrays = ", ".join(f"?::{_TYPES[kind]}[]" for kind in types)
    names = ", ".join(f"column{number + 1}" for number in range(len(types)))
    return sql.format(rows=f"unnest({arrays}) AS given({names})", **_WORDS).replace("?", "%b").encode()


def describe(url: str) -> str:
    try:
        parts = conninfo_to_dict(url)
    except psycopg.Error:
        # Its message may quote the password.
        raise ValueError("the PostgreSQL URL is malformed") from None
    return f"the database {parts.get('dbname', '')!r} on {parts.get('host', 'this machine')}"


@contextmanager
def translating_errors(name: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        is_outage = isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        cause = str(error).partition("\n")[0]
        raise (StoreUnavailableError if is_outage else StoreError)(f"cannot use {name}: {cause}") from error


class PostgresDatabase(Database):
    def __init__(self, url: str, timeout: float) -> None:
        self.name = describe(url)
        self._timeout = timeout
        seconds = max(2, round(timeout))
        limits = {"connect_timeout": seconds, "tcp_user_timeout": seconds * 1000, "keepalives_idle": seconds}
        self._conninfo = make_conninfo(**limits | conninfo_to_dict(url))  # type: ignore[arg-type]
        self._lock = RLock()
        self._pool: ConnectionPool[Any] | None = None
        self._is_closed = False
        # The pool would try again until its timeout, and not say what went wrong.
        with translating_errors(self.name):
            psycopg.connect(self._conninfo).close()

    def _opened_pool(self) -> ConnectionPool[Any]:
        with self._lock:
            if self._is_closed:
                raise StoreError(f"the saver on {self.name} is closed")
            if self._pool is None:
                self._pool = ConnectionPool(
                    self._conninfo,
                    kwargs={"autocommit": True},
                    min_size=1,
                    max_size=_POOL_SIZE,
                    timeout=self._timeout,
                    reconnect_timeout=self._timeout,
                    open=True,
                )
            return self._pool

    def transact(self, mode: Mode, work: Callable[[Transaction], _T]) -> _T:
        pool, milliseconds = self._opened_pool(), round(self._timeout * 1000)
        # A process that freezes within a transaction must not keep its threads' rows for ever.
        begin = (
            f"{_BEGIN[mode]}; SET LOCAL lock_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
        )
        with translating_errors(self.name):
            for attempts_left in reversed(range(_POOL_SIZE + 1)):
                with pool.connection() as connection:
                    try:
                        connection.execute(begin, prepare=False)
                    except psycopg.OperationalError:
                        # It was closed while it lay in the pool, and nothing has been sent on it.
                        if attempts_left:
                            continue
                        raise
                    return work(_Transaction(connection))
        raise AssertionError("the last attempt returns or raises")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._pool is not None:
            self._pool.close(timeout=1)

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            _inherited_pools.append(self._pool)
            self._lock, self._pool = RLock(), None
