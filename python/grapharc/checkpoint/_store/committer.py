"""Makes a store's writes in the order in which they came, many to a transaction.

A sync caller that has to wait anyway commits on its own thread. All else is left to one in the background.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from queue import Empty, SimpleQueue
from threading import RLock, Thread, current_thread
from time import monotonic, sleep
from typing import NamedTuple

from grapharc._errors import StoreError
from grapharc._waits import Signal, Wait, adrive, call_on
from grapharc.checkpoint._store.cache import BlobCache
from grapharc.checkpoint._store.database import Database
from grapharc.checkpoint._store.operations import Operation, perform
from grapharc.checkpoint._store.reentry import is_owned, reentry_error

# A write that nobody waits for waits between once and twice this long for others to share its commit.
LINGER_SECONDS = 0.005
# For this long after a write the thread looks for more by itself, which costs less than waking it.
_ALERT_SECONDS = 0.1
_GAP_SECONDS = 0.0005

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
        # Each item stays until it is settled, so that one whose commit was interrupted is tried again.
        self._queue: deque[Operation | _Notice] = deque()
        self._turn = RLock()
        self._last_commit = 0.0
        self._latest_loop: asyncio.AbstractEventLoop | None = None
        # Each says whether somebody is waiting.
        self._wakes: SimpleQueue[bool] = SimpleQueue()
        self._is_asleep, self._is_closed = True, False
        self._thread = Thread(target=self._serve, name="grapharc-saver", daemon=True)
        # Whoever takes it starts it.
        self._unstarted = [self._thread]

    @property
    def is_idle(self) -> bool:
        return not self._queue

    def _is_reentered(self) -> bool:
        return is_owned(self._turn) or self._database.is_held_here() or self._cache.is_held_here()

    def refuse_reentry(self) -> None:
        if self._is_reentered():
            raise reentry_error(self._database.name)

    def may_be_waited_for(self) -> bool:
        """Not by a finalizer that has interrupted the very work that it would wait for."""
        return not self._is_reentered() and current_thread() is not self._thread

    def submit(self, operation: Operation) -> None:
        self._queue.append(operation)
        if self._is_asleep:
            self._wake(is_urgent=False)

    def notify(
        self, callback: Callback, loop: asyncio.AbstractEventLoop | None = None, *, is_urgent: bool = True
    ) -> None:
        """Call it, on `loop` if there is one, once all that was submitted is committed or has failed."""
        self._queue.append(_Notice(callback, loop))
        self._latest_loop = loop or self._latest_loop
        if is_urgent or self._is_asleep:
            self._wake(is_urgent=is_urgent)

    def flush(self, loop: asyncio.AbstractEventLoop | None = None) -> Signal:
        """With the `loop` that awaits it, many runs are woken by one call."""
        done = Signal()
        self.notify(done.set, loop)
        return done

    def committed(self) -> Wait:
        return Wait(self.commit_here, lambda: adrive(self.flush(asyncio.get_running_loop()).until_set()))

    def commit_here(self) -> None:
        """Return once all that was submitted is committed or has failed."""
        # A finalizer that closes a stream may run in the middle of a transaction, and cannot wait for that.
        if self._is_reentered():
            self._wakes.put(True)
        else:
            self._commit(StoreError)

    def _wake(self, *, is_urgent: bool) -> None:
        if self._is_closed:
            # This only fails what came too late.
            self.commit_here()
            return
        self._is_asleep = False
        self._wakes.put(is_urgent)
        if self._unstarted:
            with suppress(IndexError):
                self._unstarted.pop().start()

    def close(self) -> None:
        try:
            self.commit_here()
        finally:
            self._is_closed = self._is_asleep = True
            self._wakes.put(True)
            self._database.close()

    def _serve(self) -> None:
        next_renewal, waiting = monotonic() + self._renewal_seconds, None
        while not self._is_closed:
            self._is_asleep = monotonic() > self._last_commit + _ALERT_SECONDS
            is_urgent = self._nap(
                next_renewal - monotonic() if self._is_asleep and not self._queue else LINGER_SECONDS
            )
            self._is_asleep = False
            if is_due := monotonic() >= next_renewal:
                self._queue += self._renewals()
                next_renewal = monotonic() + self._renewal_seconds
            oldest = self._oldest()
            if oldest is not None and (is_urgent or is_due or oldest is waiting):
                if (loop := self._latest_loop) is not None and loop.is_running():
                    call_on(loop, partial(self._make_way, loop, self._last_commit, 0))
                self._commit(Exception)
            waiting, oldest = self._oldest(), None
        self._is_asleep = True
        self._commit(Exception)

    def _make_way(self, loop: asyncio.AbstractEventLoop, last_commit: float, times: int) -> None:
        """On the loop, until the next commit is through.

        A loop that is never idle takes the GIL back before a waiting thread is awake. The commit would then
        crawl, and keep other processes out of the database. So the loop stands aside for a moment.
        """
        if times and self._last_commit == last_commit:
            sleep(_GAP_SECONDS)
        if self._last_commit == last_commit:
            # If that does not help, it is the database that is slow.
            loop.call_later(LINGER_SECONDS * max(1, times - 3), self._make_way, loop, last_commit, times + 1)

    def _oldest(self) -> object:
        try:
            return self._queue[0]
        except IndexError:
            return None

    def _nap(self, seconds: float) -> bool:
        """Tells whether somebody is waiting."""
        try:
            is_urgent = self._wakes.get(timeout=max(0.0, seconds))
        except Empty:
            return False
        while not self._wakes.empty():
            is_urgent |= self._wakes.get()
        return is_urgent

    def _commit(self, failures: type[Exception]) -> None:
        """An exception that is not among the `failures` is an interrupt of the caller's own."""
        with self._turn:
            try:
                items = self._queue.copy()
                if operations := [item for item in items if not isinstance(item, _Notice)]:
                    self._transact(operations, failures)
                _deliver([item for item in items if isinstance(item, _Notice)])
                for _ in items:
                    self._queue.popleft()
            finally:
                self._last_commit = monotonic()

    def _transact(self, operations: list[Operation], failures: type[Exception]) -> None:
        is_synced = any(operation.must_be_synced for operation in operations)
        try:
            changes = self._database.transact(
                "write" if is_synced else "write unsynced",
                lambda tx: perform(tx, operations, self._cache, self._seal),
            )
        except failures as error:
            for operation in operations:
                operation.settle(_own_copy(error))
            return
        for name, change in changes.items():
            if change.row.revision != change.since:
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
