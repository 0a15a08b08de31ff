"""A thread's lease, which keeps other processes off it. Its number fences its holder's writes."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from grapharc._errors import ThreadLostError, quote
from grapharc.checkpoint._store.operations import Change, Head, Operation
from grapharc.checkpoint._store.tables import ThreadRow

# The holder counts this share of its time as safe, since its clock is not the database's.
_SAFE_SHARE = 0.8
# SQLite's clock counts whole milliseconds.
_CLOCK_DOUBT_SECONDS = 0.001


class Leases:
    """Those of one saver."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        # A lease stays here until the database has taken note of its release.
        self.held: dict[tuple[bytes, int], StoredLease] = {}
        self.recent_fences: deque[int] = deque(maxlen=1024)

    def renewals(self) -> list[Operation]:
        """And the releases that have failed so far."""
        return [Release(lease) if lease.has_ended else Renew(lease) for lease in self.held.copy().values()]


class StoredLease:
    # 0 until it is granted.
    fence = 0
    # The latest revision that its holder knows to be stored.
    revision = 0
    safe_until = 0.0
    has_written = has_failed = False
    # Whether its release was asked for, and whether that has had its turn after the holder's writes.
    is_released = has_ended = False
    # The thread as it was when the lease was last asked for.
    head: Head | None = None
    # As of the same moment, the thread's last writer and the monotonic time that its write came after.
    last_write = 0, -math.inf
    # Why it is lost, and why the latest request about it has failed.
    loss: Exception | None = None
    failure: Exception | None = None

    def __init__(self, leases: Leases, thread: bytes, on_stop: Callable[[Exception], object]) -> None:
        self.leases = leases
        self.thread = thread
        self.on_stop = on_stop

    def is_current(self, row: ThreadRow) -> bool:
        # A database that has failed over may have gone back in time.
        return row.fence == self.fence and row.expires > 0 and row.revision >= self.revision

    def admits(self, row: ThreadRow) -> Exception | None:
        if self.loss is None and not self.has_ended and self.is_current(row):
            self.has_written = True
            return None
        return self.loss or self.lost("its lease has ended, and another run may have written to it")

    def note_written(self, row: ThreadRow) -> None:
        self.revision, self.head = row.revision, None

    def lost(self, reason: str) -> Exception:
        return ThreadLostError(
            f"this run has lost thread {quote(self.thread.decode(errors='replace'))}: {reason}"
        )

    def was_overtaken(self, since: float) -> bool:
        fence, written = self.last_write
        return written > since and fence not in self.leases.recent_fences

    def extend(self, row: ThreadRow) -> None:
        row.expires = row.now + round(self.leases.seconds * 1e6)

    def note_extended(self, asked_at: float, row: ThreadRow) -> None:
        self.safe_until, self.revision = asked_at + self.leases.seconds * _SAFE_SHARE, row.revision
        self.failure = None
        if row.is_asked_to_stop:
            self.on_stop(self.lost("a later call has cancelled it"))

    def note_lost(self) -> None:
        self.loss = self.lost("its lease has run out, and another run has taken it")
        self.leases.held.pop((self.thread, self.fence), None)
        self.on_stop(self.loss)


@dataclass(slots=True, eq=False)
class _OfLease:
    lease: StoredLease
    must_be_synced: bool = False
    _has_succeeded: bool = False
    _asked_at: float = 0.0

    @property
    def thread(self) -> bytes:
        return self.lease.thread


class Acquire(_OfLease):
    def __init__(self, lease: StoredLease, *, stops_holder: bool) -> None:
        super().__init__(lease, _asked_at=monotonic())
        self._stops_holder = stops_holder

    def apply(self, change: Change) -> None:
        row, lease = change.row, self.lease
        change.wants_head = True
        # A clock that was set back tells nothing.
        if row.updated <= row.now:
            age = (row.now - row.updated) / 1e6 + _CLOCK_DOUBT_SECONDS
            lease.last_write = row.fence, change.began - age
        earlier = lease.leases.held.get((row.name, row.fence))
        is_free = not row.is_leased or (earlier is not None and earlier.has_ended)
        # The first commit of this may have been interrupted, and yet have been made.
        self._has_succeeded = False
        if not is_free and row.fence != lease.fence:
            row.is_asked_to_stop |= self._stops_holder
            lease.fence = 0
        elif not lease.is_released:
            lease.fence = row.fence = max(row.fence + 1, row.now)
            row.is_asked_to_stop, self._has_succeeded = 0, True
            lease.extend(row)

    def settle(self, outcome: Change | Exception) -> None:
        lease = self.lease
        if self._has_succeeded:
            lease.leases.held[lease.thread, lease.fence] = lease
            lease.leases.recent_fences.append(lease.fence)
        if isinstance(outcome, Exception):
            # The commit may have been made all the same.
            lease.failure, lease.is_released, lease.has_ended = outcome, True, True
            return
        lease.head = outcome.head
        if self._has_succeeded:
            lease.note_extended(self._asked_at, outcome.row)


class Renew(_OfLease):
    def __init__(self, lease: StoredLease) -> None:
        super().__init__(lease, _asked_at=monotonic())

    def apply(self, change: Change) -> None:
        # One that has run out is still good if nobody has taken the thread.
        self._has_succeeded = self.lease.is_current(change.row)
        if self._has_succeeded:
            self.lease.extend(change.row)

    def settle(self, outcome: Change | Exception) -> None:
        if isinstance(outcome, Exception):
            self.lease.failure = outcome
        elif self._has_succeeded:
            self.lease.note_extended(self._asked_at, outcome.row)
        elif not self.lease.is_released:
            self.lease.note_lost()


class Release(_OfLease):
    def apply(self, change: Change) -> None:
        row, lease = change.row, self.lease
        if lease.fence and row.fence == lease.fence:
            row.expires = 0
            if lease.has_written and not lease.has_failed and row.status == "failed":
                row.status = "paused"

    def settle(self, outcome: Change | Exception) -> None:
        self.lease.has_ended = True
        if not isinstance(outcome, Exception):
            self.lease.leases.held.pop((self.thread, self.lease.fence), None)
