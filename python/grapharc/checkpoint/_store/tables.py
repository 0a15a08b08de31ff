"""All of the saver's SQL. Names and ids are bytes, so that any text fits and sorts alike everywhere.

Times are microseconds on the database's clock.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from grapharc.checkpoint._store.database import Row, Transaction

FORMAT = 1
STORE_TABLE = "grapharc_store"

_SCHEMA = """
CREATE TABLE grapharc_store (format bigint NOT NULL, is_encrypted bigint NOT NULL, secret {bytes} NOT NULL);
CREATE TABLE grapharc_threads (
    number {key},
    name {bytes} NOT NULL UNIQUE,
    revision bigint NOT NULL DEFAULT 0,
    updated bigint NOT NULL DEFAULT 0,
    head {bytes} NOT NULL,
    status text NOT NULL DEFAULT 'done',
    fence bigint NOT NULL DEFAULT 0,
    expires bigint NOT NULL DEFAULT 0,
    is_asked_to_stop bigint NOT NULL DEFAULT 0
);
CREATE TABLE grapharc_records (
    thread bigint NOT NULL,
    namespace {bytes} NOT NULL,
    checkpoint {bytes} NOT NULL,
    slot {bytes} NOT NULL,
    run {bytes} NOT NULL,
    data {bytes} NOT NULL,
    UNIQUE (thread, namespace, checkpoint, slot)
);
CREATE INDEX grapharc_records_by_run ON grapharc_records (run) WHERE length(run) > 0;
CREATE TABLE grapharc_blobs (
    thread bigint NOT NULL, hash {bytes} NOT NULL, data {bytes} NOT NULL, UNIQUE (thread, hash)
)
"""
_SMALL_BLOB = 1 << 16
_THREAD = "number, name, revision, updated, head, status, fence, expires, is_asked_to_stop"
_RECORD = "r.namespace, r.checkpoint, r.slot, r.run, r.data"

StoredStatus = Literal["paused", "failed", "done"]


@dataclass(slots=True)
class ThreadRow:
    number: int
    name: bytes
    # It grows with every change of the thread's rows, also across a deletion. 0 while it has none.
    revision: int
    updated: int
    # The checkpoint that `status` is about.
    head: bytes
    status: StoredStatus
    # The number of the latest lease, and its end, which is 0 once it is released.
    fence: int
    expires: int
    is_asked_to_stop: int
    # When this was read.
    now: int

    @property
    def is_leased(self) -> bool:
        return self.expires > self.now

    def next_revision(self) -> int:
        self.revision = max(self.revision + 1, self.now)
        return self.revision


class Record(NamedTuple):
    """A checkpoint, whose slot is empty, or writes that were made after it."""

    namespace: bytes
    checkpoint: bytes
    slot: bytes
    run: bytes
    data: bytes


class Address(NamedTuple):
    thread: int
    namespace: bytes
    checkpoint: bytes


def create(tx: Transaction, *, is_encrypted: bool, secret: bytes) -> None:
    for statement in _SCHEMA.split(";"):
        tx.execute(statement)
    tx.execute("INSERT INTO grapharc_store VALUES (?, ?, ?)", FORMAT, int(is_encrypted), secret)


def stored_format(tx: Transaction) -> list[Row]:
    return tx.execute("SELECT format FROM grapharc_store")


def stored_secret(tx: Transaction) -> Row:
    return tx.execute("SELECT is_encrypted, secret FROM grapharc_store")[0]


def lock_threads(tx: Transaction, names: Collection[bytes]) -> dict[bytes, ThreadRow]:
    """Their rows, made if need be. They are locked in order, so that two processes cannot deadlock."""
    keys = [(name, b"") for name in sorted(names)]
    insert = "INSERT INTO grapharc_threads (name, head) SELECT column1, column2 FROM {rows} WHERE true"
    if tx.is_alone:
        query = f"SELECT {_THREAD}, {{now}} FROM {{rows}} CROSS JOIN grapharc_threads WHERE name = column1"
        if len(found := tx.select_over(query, keys, 10)) < len(keys):
            tx.execute_over(f"{insert} ON CONFLICT DO NOTHING", keys)
            found = tx.select_over(query, keys, 10)
    else:
        locking = (
            f"ON CONFLICT (name) DO UPDATE SET fence = grapharc_threads.fence RETURNING {_THREAD}, {{now}}"
        )
        found = tx.execute_over(f"{insert} {locking}", keys)
    return {row[1]: ThreadRow(*row) for row in found}


def save_threads(tx: Transaction, threads: Collection[ThreadRow]) -> None:
    """One that has neither rows nor a lease is removed."""
    tx.execute_over(
        "UPDATE grapharc_threads SET revision = column2, updated = column3, head = column4, "
        "status = column5, fence = column6, expires = column7, is_asked_to_stop = column8 "
        "FROM {rows} WHERE number = column1",
        [
            (t.number, t.revision, t.updated, t.head, t.status, t.fence, t.expires, t.is_asked_to_stop)
            for t in threads
        ],
    )
    tx.execute_over(
        "DELETE FROM grapharc_threads WHERE number IN (SELECT column1 FROM {rows})",
        [(thread.number,) for thread in threads if not (thread.updated or thread.expires)],
    )


def find_thread(tx: Transaction, name: bytes) -> ThreadRow | None:
    found = tx.execute(f"SELECT {_THREAD}, {{now}} FROM grapharc_threads WHERE name = ?", name)
    return ThreadRow(*found[0]) if found else None


def all_threads(tx: Transaction) -> list[ThreadRow]:
    query = f"SELECT {_THREAD}, {{now}} FROM grapharc_threads ORDER BY updated DESC, name"
    return [ThreadRow(*row) for row in tx.execute(query)]


def insert_records(tx: Transaction, rows: Sequence[Row]) -> None:
    """Each is a thread's number and a `Record`. No two may have the same key."""
    tx.execute_over(
        "INSERT INTO grapharc_records SELECT * FROM {rows} WHERE true ON CONFLICT "
        "(thread, namespace, checkpoint, slot) DO UPDATE SET run = excluded.run, data = excluded.data",
        rows,
    )


def insert_blobs(tx: Transaction, rows: Sequence[tuple[int, bytes, bytes]]) -> None:
    tx.execute_over("INSERT INTO grapharc_blobs SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING", rows)


def latest_records(tx: Transaction, places: Sequence[tuple[int, bytes]]) -> dict[int, list[Record]]:
    """Those of the latest checkpoint in one namespace of each thread."""
    found = tx.select_over(
        f"SELECT r.thread, {_RECORD} FROM {{rows}} CROSS JOIN grapharc_records r "
        "WHERE r.thread = column1 AND r.namespace = column2 AND r.checkpoint = ("
        "SELECT checkpoint FROM grapharc_records WHERE thread = column1 AND namespace = column2 "
        "AND length(slot) = 0 ORDER BY checkpoint DESC LIMIT 1)",
        places,
        6,
    )
    by_thread: dict[int, list[Record]] = {}
    for number, *record in found:
        by_thread.setdefault(number, []).append(Record(*record))
    return by_thread


def records_at(tx: Transaction, addresses: Sequence[Address]) -> dict[Address, list[Record]]:
    found = tx.select_over(
        f"SELECT r.thread, {_RECORD} FROM {{rows}} CROSS JOIN grapharc_records r "
        "WHERE r.thread = column1 AND r.namespace = column2 AND r.checkpoint = column3",
        addresses,
        6,
    )
    by_address: dict[Address, list[Record]] = {}
    for row in found:
        by_address.setdefault(Address(*row[:3]), []).append(Record(*row[1:]))
    return by_address


def records_of(tx: Transaction, thread: int) -> list[Record]:
    query = f"SELECT {_RECORD} FROM grapharc_records r WHERE thread = ?"
    return [Record(*row) for row in tx.execute(query, thread)]


def addresses(tx: Transaction, conditions: dict[str, bytes | None], limit: int | None) -> list[Row]:
    """Newest first, each after its thread's name. A condition is a column with its operator."""
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return tx.execute(
        "SELECT name, thread, namespace, checkpoint FROM grapharc_threads JOIN grapharc_records "
        f"ON thread = number WHERE length(slot) = 0 {''.join(f'AND {condition} ? ' for condition in given)}"
        f"ORDER BY checkpoint DESC{'' if limit is None else f' LIMIT {max(0, int(limit))}'}",
        *given.values(),
    )


def threads_of_runs(tx: Transaction, runs: Iterable[bytes]) -> set[bytes]:
    found = tx.execute_over(
        "SELECT DISTINCT name FROM grapharc_records JOIN grapharc_threads ON thread = number "
        "WHERE length(run) > 0 AND run IN (SELECT column1 FROM {rows})",
        [(run,) for run in runs],
    )
    return {name for (name,) in found}


def blobs_named(tx: Transaction, thread: int, hashes: Sequence[bytes]) -> list[Row]:
    query = (
        "SELECT hash, data FROM {rows} CROSS JOIN grapharc_blobs WHERE thread = column1 AND hash = column2"
    )
    keys = [(thread, name) for name in hashes]
    found = tx.select_over(f"{query} AND length(data) <= {_SMALL_BLOB}", keys, 2)
    if len(found) < len(keys):
        found += tx.execute_over(f"{query} AND length(data) > {_SMALL_BLOB}", keys)
    return found


def delete_checkpoints(tx: Transaction, doomed: Iterable[Address]) -> None:
    tx.execute_over(
        "DELETE FROM grapharc_records WHERE (thread, namespace, checkpoint) IN "
        "(SELECT column1, column2, column3 FROM {rows})",
        list(doomed),
    )


def delete_blobs_but(tx: Transaction, thread: int, kept: Collection[bytes]) -> None:
    stored = tx.execute("SELECT hash FROM grapharc_blobs WHERE thread = ?", thread)
    tx.execute_over(
        "DELETE FROM grapharc_blobs WHERE thread = ? AND hash IN (SELECT column1 FROM {rows})",
        [row for row in stored if row[0] not in kept],
        thread,
    )


def delete_contents(tx: Transaction, thread: int) -> None:
    tx.execute("DELETE FROM grapharc_records WHERE thread = ?", thread)
    tx.execute("DELETE FROM grapharc_blobs WHERE thread = ?", thread)


def copy_contents(tx: Transaction, source: int, target: int) -> None:
    for table, columns in (("records", _RECORD), ("blobs", "hash, data")):
        tx.execute(
            f"INSERT INTO grapharc_{table} SELECT ?, {columns} FROM grapharc_{table} r WHERE thread = ?",
            target,
            source,
        )
