"""Reads the tables of LangGraph's own savers. It writes nothing, and needs none of the user's classes."""

import json
import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import CipherProtocol

from grapharc._errors import StoreError
from grapharc._langgraph import stock_format
from grapharc.checkpoint import _targets
from grapharc.checkpoint._store.database import Row
from grapharc.checkpoint._values.forms import Imported


class StockValues:
    """Decodes one thread's values. An object that recurs in its history is decoded once."""

    def __init__(self, cipher: CipherProtocol | None) -> None:
        self._cipher = cipher
        self._objects: dict[tuple[int, bytes], Any] = {}

    def loads_typed(self, stored: tuple[str, bytes]) -> Any:
        kind, _, cipher_name = stored[0].partition("+")
        data = bytes(stored[1] or b"")
        if cipher_name:
            if self._cipher is None:
                raise StoreError("it is encrypted, and no cipher was given")
            data = self._cipher.decrypt(cipher_name, data)
        if kind == "msgpack":
            return self._unpack(data)
        if kind not in ("null", "bytes", "bytearray", "json"):
            raise StoreError(f"it has a value in the form {kind!r}, which is never loaded")
        return stock_format.loads_safely(kind, data)

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._object, option=ormsgpack.OPT_NON_STR_KEYS)

    def _object(self, code: int, data: bytes) -> Any:
        if (code, data) not in self._objects:
            self._objects[code, data] = self._decode(code, data)
        return self._objects[code, data]

    def _decode(self, code: int, data: bytes) -> Any:
        if code == stock_format.DELTA_SNAPSHOT:
            return stock_format.delta_snapshot(self._unpack(data))
        if code not in stock_format.OF_A_CLASS:
            return stock_format.plain_extension(code, data)
        module, name, payload = self._unpack(data)[:3]
        if not stock_format.always_loads(module, name):
            return Imported(f"{module}:{name}", payload)
        return stock_format.construct(code, getattr(import_module(module), name), payload)


class StockStore(ABC):
    def __init__(self, connection: Any, name: str) -> None:
        self._connection = connection
        self.name = name

    def _query(self, sql: str, *parameters: Any) -> list[Row]:
        return list(self._connection.execute(sql, parameters))

    def sizes(self) -> dict[str, int]:
        """The number of checkpoints of each thread."""
        return dict(self._query("SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id ORDER BY 1"))

    def addresses(self, thread: str) -> list[Row]:
        return self._query(
            "SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE thread_id = ? "
            "ORDER BY checkpoint_id",
            thread,
        )

    @abstractmethod
    def checkpoint(self, values: StockValues, *address: str) -> tuple[Any, Any]:
        """The checkpoint and its metadata."""

    @abstractmethod
    def writes(self, *address: str) -> list[Row]:
        """Each is a task, its path, a position, a channel, and the kind and the bytes of a value."""


_AT = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


class _Sqlite(StockStore):
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        super().__init__(connection, name)
        columns = {row[1] for row in self._query("PRAGMA table_info(writes)")}
        self._path = "task_path" if "task_path" in columns else "''"

    def checkpoint(self, values: StockValues, *address: str) -> tuple[Any, Any]:
        [(kind, data, metadata)] = self._query(
            f"SELECT type, checkpoint, metadata FROM checkpoints {_AT}", *address
        )
        return values.loads_typed((kind, data)), json.loads(metadata or "{}")

    def writes(self, *address: str) -> list[Row]:
        return self._query(
            f"SELECT task_id, {self._path}, idx, channel, type, value FROM writes {_AT}", *address
        )


class _Postgres(StockStore):
    def _query(self, sql: str, *parameters: Any) -> list[Row]:
        return super()._query(sql.replace("?", "%s"), *parameters)

    def checkpoint(self, values: StockValues, *address: str) -> tuple[Any, Any]:
        from langgraph.checkpoint.postgres import PostgresSaver

        # Its values are spread over two tables, in a way that has changed between releases.
        reader = PostgresSaver(self._connection)
        reader.serde = values  # type: ignore[assignment]
        keys = dict(zip(("thread_id", "checkpoint_ns", "checkpoint_id"), address, strict=True))
        saved = reader.get_tuple({"configurable": keys})
        assert saved is not None
        return saved.checkpoint, saved.metadata

    def writes(self, *address: str) -> list[Row]:
        query = f"SELECT task_id, task_path, idx, channel, type, blob FROM checkpoint_writes {_AT}"
        return self._query(query, *address)


@contextmanager
def open_stock(source: _targets.Target) -> Iterator[StockStore]:
    """It shows the store as it was at one moment."""
    text = os.fspath(source)
    if _targets.is_postgres(source):
        postgres = _targets.postgres()
        name = postgres.describe(text)
        with postgres.translating_errors(name), postgres.psycopg.connect(text, autocommit=True) as connection:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield _Postgres(connection, name)
        return
    # A read-only connection would leave a log behind. Any other would fold in a log that is there.
    mode = "ro" if os.path.exists(f"{text}-wal") else "rw"
    try:
        uri = f"{Path(text).resolve().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as file:
            file.executescript("PRAGMA query_only = ON; BEGIN")
            yield _Sqlite(file, text)
    except sqlite3.Error as error:
        raise StoreError(f"cannot read {text} as a store of LangGraph's SqliteSaver: {error}") from error
