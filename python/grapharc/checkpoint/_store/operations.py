"""What one transaction of the writer thread does for all the runs that are waiting on it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple, Protocol

from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.cache import BlobCache, Blobs
from grapharc.checkpoint._store.database import Row, Transaction
from grapharc.checkpoint._store.tables import Record, StoredStatus, ThreadRow

# The slot of writes that replace nothing. Each gets a new one, so that they can be read in order.
NEXT_SLOT = b"+"


class Head(NamedTuple):
    """The records of a thread's checkpoint, as they were at one revision."""

    thread: bytes
    number: int
    revision: int
    records: list[Record]


@dataclass(slots=True)
class Change:
    """One thread's part in a transaction."""

    row: ThreadRow
    # Those that are stored already.
    known: Blobs
    since: int
    # On the monotonic clock. It is no later than `row.now`.
    began: float = field(default_factory=monotonic)
    blobs: Blobs = field(default_factory=dict)
    records: dict[tuple[bytes, bytes, bytes], Record] = field(default_factory=dict)
    wants_head: bool = False
    head: Head | None = None


class Operation(Protocol):
    must_be_synced: bool

    @property
    def thread(self) -> bytes: ...

    def apply(self, change: Change) -> None:
        """Within the transaction, which may yet fail."""

    def settle(self, outcome: Change | Exception) -> None: ...


class Fence(Protocol):
    def admits(self, row: ThreadRow) -> Exception | None:
        """The reason why its holder may not write, if there is one."""

    def note_written(self, row: ThreadRow) -> None: ...


class WriteOrder:
    """Writes that depend on each other. After one has failed, none is made."""

    error: Exception | None = None
    on_error: Callable[[Exception], object] | None = None

    def __init__(self, fence: Fence | None) -> None:
        self.fence = fence

    def fail(self, error: Exception) -> None:
        if self.error is None:
            self.error = error
            if (on_error := self.on_error) is not None:
                on_error(error)


class Write:
    """Records of one thread, with the blobs that they need. More may be added once it is submitted."""

    # Otherwise a `Sync` has to follow.
    must_be_synced = True
    is_queued = False
    _refusal: Exception | None = None

    def __init__(self, thread: bytes, order: WriteOrder, blobs: Blobs) -> None:
        self.thread = thread
        self.order = order
        # Each with what it says of its checkpoint, if anything. Its blobs are added before it is.
        self.records: deque[tuple[Record, StoredStatus | None]] = deque()
        self._blobs = blobs
        # What a commit has begun on is kept until that is settled, since it may have to be tried again.
        self._taken_records: list[tuple[Record, StoredStatus | None]] = []
        self._taken_blobs: Blobs = {}

    def apply(self, change: Change) -> None:
        row, fence, self.is_queued = change.row, self.order.fence, False
        self._refusal = self.order.error or (None if fence is None else fence.admits(row))
        if self._refusal is not None:
            return
        self._take()
        change.blobs |= {name: blob for name, blob in self._taken_blobs.items() if name not in change.known}
        for record, status in self._taken_records:
            revision = row.next_revision()
            slot = NEXT_SLOT + revision.to_bytes(7) if record.slot == NEXT_SLOT else record.slot
            change.records[record.namespace, record.checkpoint, slot] = record
            if not record.namespace and record.checkpoint >= row.head:
                self._note_status(row, record, status)
        row.updated = row.now

    def _take(self) -> None:
        """Each is copied before it is removed, so that an interrupt can at worst have it stored twice."""
        records = self.records.copy()
        self._taken_records += records
        for _ in records:
            self.records.popleft()
        blobs = self._blobs.copy()
        self._taken_blobs |= blobs
        for name in blobs:
            del self._blobs[name]

    def _note_status(self, row: ThreadRow, record: Record, status: StoredStatus | None) -> None:
        # LangGraph may store a task's ending before the checkpoint that it belongs to.
        if status is not None and (record.slot or record.checkpoint > row.head):
            row.head, row.status = record.checkpoint, status
        if self.order.fence is not None and row.status != "done":
            # This is what stays if the holder is killed.
            row.status = "failed"

    def settle(self, outcome: Change | Exception) -> None:
        self._taken_records, self._taken_blobs = [], {}
        if error := outcome if isinstance(outcome, Exception) else self._refusal:
            self.order.fail(error)
        elif self.order.fence is not None and isinstance(outcome, Change):
            self.order.fence.note_written(outcome.row)


class Sync:
    """Has all earlier commits reach the disk, also if their lease has been lost since."""

    must_be_synced = True

    def __init__(self, thread: bytes, order: WriteOrder) -> None:
        self.thread = thread
        self._order = order

    def apply(self, change: Change) -> None:
        # SQLite does not sync for a commit that changes nothing.
        change.row.next_revision()

    def settle(self, outcome: Change | Exception) -> None:
        if isinstance(outcome, Exception):
            self._order.fail(outcome)


def perform(
    tx: Transaction,
    operations: Sequence[Operation],
    cache: BlobCache,
    seal: Callable[[bytes], bytes],
) -> dict[bytes, Change]:
    changes, began = {}, monotonic()
    for name, row in tables.lock_threads(tx, {operation.thread for operation in operations}).items():
        cached = cache.get(name)
        changes[name] = Change(
            row, cached.blobs if cached.revision == row.revision else {}, row.revision, began
        )
    for operation in dict.fromkeys(operations):
        operation.apply(changes[operation.thread])

    insert(tx, changes.values(), seal)
    tables.save_threads(tx, [change.row for change in changes.values()])

    asking = [change for change in changes.values() if change.wants_head]
    heads = tables.latest_records(tx, [(change.row.number, b"") for change in asking if change.row.updated])
    for change in asking:
        row = change.row
        change.head = Head(row.name, row.number, row.revision, heads.get(row.number, []))
    return changes


def insert(tx: Transaction, changes: Iterable[Change], seal: Callable[[bytes], bytes]) -> None:
    blobs: list[tuple[int, bytes, bytes]] = []
    records: list[Row] = []
    for change in changes:
        number = change.row.number
        blobs += [(number, name, seal(blob)) for name, blob in change.blobs.items()]
        records += [(number, *key, record.run, record.data) for key, record in change.records.items()]
    tables.insert_blobs(tx, blobs)
    tables.insert_records(tx, records)
