"""An open store: its database, its writer thread and its cache."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import NamedTuple, TypeVar

from langgraph.checkpoint.serde.base import CipherProtocol

from grapharc._core import blob_hash, follow_references
from grapharc._errors import StoreError, quote
from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.cache import BlobCache, Blobs
from grapharc.checkpoint._store.committer import Committer
from grapharc.checkpoint._store.database import Database, Transaction
from grapharc.checkpoint._store.leases import Leases, Release, StoredLease
from grapharc.checkpoint._store.operations import Head
from grapharc.checkpoint._store.tables import Address, Record, ThreadRow
from grapharc.checkpoint._values.classes import Classes
from grapharc.checkpoint._values.codec import KEY_SIZE, Codec, DamagedRow, decrypt, encrypt

_T = TypeVar("_T")

# A holder learns no later than this that another process wants it to stop.
_LONGEST_RENEWAL_SECONDS = 1.0


class Loaded(NamedTuple):
    """The records of one checkpoint, no longer sealed, and all the blobs that they lead to."""

    records: list[Record]
    blobs: Blobs


class Store:
    def __init__(
        self,
        database: Database,
        classes: Classes,
        cipher: CipherProtocol | None,
        lease_seconds: float,
        *,
        create: bool,
    ) -> None:
        try:
            key = _open(database, cipher, create)
        except BaseException:
            database.close()
            raise
        self.database = database
        self.key = blob_hash(key, b"store"), database.location
        self.codec = Codec(key, classes, cipher)
        self._lease_seconds = lease_seconds
        self.start_afresh()
        _open_stores.add(self)

    def start_afresh(self) -> None:
        """A forked child has neither its parent's thread nor its leases."""
        self.cache, self.leases = BlobCache(), Leases(self._lease_seconds)
        interval = min(_LONGEST_RENEWAL_SECONDS, self._lease_seconds / 4)
        self.committer = Committer(self.database, self.cache, self.codec.seal, self.leases.renewals, interval)

    def close(self) -> None:
        _open_stores.discard(self)
        for lease in self.leases.held.copy().values():
            lease.is_released = lease.has_failed = True
            self.committer.submit(Release(lease))
        self.committer.close()

    @contextmanager
    def naming(self, thread: bytes) -> Iterator[None]:
        try:
            yield
        except DamagedRow as error:
            name = quote(thread.decode(errors="replace"))
            raise StoreError(f"thread {name} in {self.database.name} is damaged: {error}") from error

    def read(self, thread: bytes, namespace: bytes, checkpoint: bytes | None) -> Loaded | None:
        """The latest checkpoint, if none is named."""

        def read(tx: Transaction) -> Loaded | None:
            if (row := tables.find_thread(tx, thread)) is None:
                return None
            if checkpoint is None:
                records = tables.latest_records(tx, [(row.number, namespace)]).get(row.number, [])
            else:
                address = Address(row.number, namespace, checkpoint)
                records = tables.records_at(tx, [address]).get(address, [])
            return self.load(Head(thread, row.number, row.revision, records), tx)

        return self.database.transact("read", read)

    def complete(self, head: Head) -> Loaded | None:
        return self.database.transact("read", partial(self.load, head))

    def load(self, head: Head, tx: Transaction | None) -> Loaded | None:
        """Without `tx` it is None if the cache lacks anything."""
        records = self.unsealed(head.records)
        cached = self.cache.get(head.thread)
        if (blobs := self.blobs_of(tx, head.number, records, cached.blobs)) is None:
            return None
        is_known = tx is None and cached.revision == head.revision
        self.cache.add(head.thread, {} if is_known else blobs, since=head.revision, revision=head.revision)
        return Loaded(records, blobs)

    def unsealed(self, records: Iterable[Record]) -> list[Record]:
        return [Record(*record[:4], self.codec.open_row(record.data)) for record in records]

    def blobs_of(
        self, tx: Transaction | None, thread: int, records: Iterable[Record], known: Blobs
    ) -> Blobs | None:
        found: Blobs = {}
        rows = [record.data for record in records]
        while missing := _missing(rows, known, found):
            if tx is None:
                return None
            stored = tables.blobs_named(tx, thread, missing)
            if len(stored) < len(missing):
                raise DamagedRow("a value is missing")
            rows = [found.setdefault(name, self.codec.open_blob(name, data)) for name, data in stored]
        return found

    def change(self, lease: StoredLease, work: Callable[[Transaction, ThreadRow], _T], *others: bytes) -> _T:
        """Rewrite the lease's thread in one transaction, during which `others` stand still too."""

        def change(tx: Transaction) -> _T:
            rows = tables.lock_threads(tx, {lease.thread, *others})
            row = rows[lease.thread]
            if not lease.is_current(row):
                raise lease.lost("its lease has run out")
            result = work(tx, row)
            row.next_revision()
            tables.save_threads(tx, rows.values())
            return result

        with self.naming(lease.thread):
            result = self.database.transact("write", change)
        self.cache.forget(lease.thread)
        return result


def _missing(rows: list[bytes], known: Blobs, found: Blobs) -> list[bytes]:
    try:
        return follow_references(rows, known, found)
    except ValueError as error:
        raise DamagedRow(str(error)) from error


def _open(database: Database, cipher: CipherProtocol | None, create: bool) -> bytes:
    """The store's key. Nothing is written to a database that is someone else's, or of a newer format."""

    def set_up(tx: Transaction) -> bytes:
        if (key := _stored_key(tx, database.name, cipher)) is None:
            key = os.urandom(KEY_SIZE)
            secret = encrypt(cipher, key + blob_hash(key, b""))
            tables.create(tx, is_encrypted=cipher is not None, secret=secret)
        return key

    key = database.transact("read", lambda tx: _stored_key(tx, database.name, cipher))
    if key is None and not create:
        raise StoreError(f"{database.name} holds no store of this saver")
    database.prepare()
    return key or database.transact("write", set_up)


def _stored_key(tx: Transaction, name: str, cipher: CipherProtocol | None) -> bytes | None:
    names = tx.table_names()
    if not names:
        return None
    if tables.STORE_TABLE not in names:
        hint = "; `grapharc threads import` copies the threads of LangGraph's saver" * (
            "checkpoints" in names
        )
        raise StoreError(f"{name} is not a store of this saver: it has other tables{hint}")
    match tables.stored_format(tx):
        case [(int(found),)] if found > tables.FORMAT:
            raise StoreError(
                f"{name} has the format {found}, which is newer than this release's {tables.FORMAT}; "
                "upgrade grapharc to open it"
            )
        case found if found != [(tables.FORMAT,)]:
            raise StoreError(f"{name} is damaged: it does not say which format it has")
    is_encrypted, secret = tables.stored_secret(tx)
    if bool(is_encrypted) != (cipher is not None):
        need = "is encrypted, and needs its cipher" if is_encrypted else "was made without a cipher"
        raise StoreError(f"{name} {need}")
    try:
        plain = decrypt(cipher, secret)
    except DamagedRow:
        plain = b""
    key = plain[:KEY_SIZE]
    if len(key) < KEY_SIZE or plain[KEY_SIZE:] != blob_hash(key, b""):
        raise StoreError(f"{name} {'has another cipher or key' if cipher else 'is damaged: its key is lost'}")
    return key


_open_stores: weakref.WeakSet[Store] = weakref.WeakSet()
# By the thread that forks, since two may do so at once.
_forking: dict[int, list[Store]] = {}


def _before_fork() -> None:
    prepared = _forking[get_ident()] = []
    for store in list(_open_stores):
        store.database.before_fork()
        prepared.append(store)


def _after_fork(*, in_child: bool) -> None:
    for store in _forking.pop(get_ident(), ()):
        store.database.after_fork(in_child=in_child)
        if in_child:
            store.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
