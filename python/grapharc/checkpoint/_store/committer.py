"""The thread that makes a store's writes, in the order in which they came, many to a transaction."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread, current_thread
from time import monotonic
from typing import NamedTuple

from grapharc._errors import StoreError
from grapharc._waits import Signal, call_on
from grapharc.checkpoint._store.cache import BlobCache
from grapharc.checkpoint._store.database import Database
from grapharc.checkpoint._store.operations import Change, Operation, perform

# How long a write that nobody waits for may wait for others to share its commit.
LINGER_SECONDS = 0.004

Callback = Callable[[], object]


class _Notice(NamedTuple):
    callback: Callback
    loop: asyncio.AbstractEventLoop | None


class Committer:
    """Submitting takes no lock, so it is safe from a finalizer and under an interrupt."""

    def __init__(
        self,
        database: Database,
        cache: BlobCache,
        seal: Callable[[bytes], bytes],
        renewals: Callable[[], list[Operation]],
        renewal_seconds: float,
    ) -> None:
        self._database = database
        self._cache = cache
        self._seal = seal
        self._renewals = renewals
        self._renewal_seconds = renewal_seconds
        self._queue: deque[Operation | _Notice] = deque()
        # Each says whether somebody is waiting.
        self._wakes: SimpleQueue[bool] = SimpleQueue()
        self._is_asleep = True
        self._is_committing = self._is_closing = self._has_ended = False
        # Whoever takes it starts the thread.
        self._unstarted = [Thread(target=self._serve, name="grapharc-saver", daemon=True)]
        self._thread = self._unstarted[0]

    @property
    def is_idle(self) -> bool:
        return not (self._queue or self._is_committing)

    def submit(self, operation: Operation) -> None:
        self._queue.append(operation)
        if self._is_asleep:
            self._wake(is_urgent=False)

    def notify(
        self, callback: Callback, loop: asyncio.AbstractEventLoop | None = None, *, is_urgent: bool = True
    ) -> None:
        """Call it, on `loop` if there is one, once all that was submitted is committed or has failed."""
        self._queue.append(_Notice(callback, loop))
        if is_urgent or self._is_asleep:
            self._wake(is_urgent=is_urgent)

    def flush(self, loop: asyncio.AbstractEventLoop | None = None) -> Signal:
        """With the `loop` that awaits it, many runs are woken by one call."""
        done = Signal()
        self.notify(done.set, loop)
        return done

    def _wake(self, *, is_urgent: bool) -> None:
        if self._has_ended:
            # The database is closed, so this only fails what came too late.
            self._commit([])
            return
        self._is_asleep = False
        self._wakes.put(is_urgent)
        if self._unstarted:
            with suppress(IndexError):
                self._unstarted.pop().start()

    def close(self) -> None:
        self._is_closing = True
        if self._unstarted:
            self._end()
        else:
            self._wakes.put(True)
            if current_thread() is not self._thread:
                self._thread.join()

    def _serve(self) -> None:
        next_renewal = monotonic() + self._renewal_seconds
        while not self._is_closing:
            self._is_asleep = True
            is_urgent = not self._queue and self._nap(next_renewal - monotonic())
            self._is_asleep = False
            if not is_urgent and self._queue:
                self._gather()
            while not self._wakes.empty():
                self._wakes.get()
            renewals = []
            if monotonic() >= next_renewal:
                renewals, next_renewal = self._renewals(), monotonic() + self._renewal_seconds
            self._commit(renewals)
        self._commit([])
        self._end()

    def _gather(self) -> None:
        ends = monotonic() + LINGER_SECONDS
        while (left := ends - monotonic()) > 0 and not self._nap(left):
            pass

    def _nap(self, seconds: float) -> bool:
        try:
            return self._wakes.get(timeout=max(0.0, seconds))
        except Empty:
            return False

    def _end(self) -> None:
        self._database.close()
        self._has_ended = self._is_asleep = True
        self._commit([])

    def _commit(self, operations: list[Operation]) -> None:
        self._is_committing, notices = True, []
        with suppress(IndexError):
            for _ in range(len(self._queue)):
                item = self._queue.popleft()
                notices.append(item) if isinstance(item, _Notice) else operations.append(item)
        if operations:
            self._transact(operations)
        self._is_committing = False
        _deliver(notices)

    def _transact(self, operations: list[Operation]) -> None:
        is_synced = any(operation.must_be_synced for operation in operations)
        changes: dict[bytes, Change]
        try:
            with self._database.transaction("write" if is_synced else "write unsynced") as tx:
                changes = perform(tx, operations, self._cache, self._seal)
        except Exception as error:
            for operation in operations:
                operation.settle(_own_copy(error))
            return
        for name, change in changes.items():
            if change.records:
                self._cache.add(name, change.blobs, since=change.since, revision=change.row.revision)
        for operation in operations:
            operation.settle(changes[operation.thread])


def _own_copy(error: Exception) -> Exception:
    """Each run adds its traceback and its notes."""
    own = copy(error) if isinstance(error, StoreError) else StoreError(f"a commit failed: {error!r}")
    own.__cause__ = error.__cause__ if isinstance(error, StoreError) else error
    return own


def _deliver(notices: list[_Notice]) -> None:
    by_loop: dict[asyncio.AbstractEventLoop | None, list[Callback]] = {}
    for callback, loop in notices:
        by_loop.setdefault(loop, []).append(callback)
    for loop, callbacks in by_loop.items():
        if loop is None:
            _call_all(callbacks)
        else:
            call_on(loop, partial(_call_all, callbacks))


def _call_all(callbacks: list[Callback]) -> None:
    for callback in callbacks:
        # No run's failure may keep another from being woken.
        with suppress(Exception):
            callback()
