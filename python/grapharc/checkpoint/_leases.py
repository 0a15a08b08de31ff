"""A lease as the thread's lock and a run see it."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._core import BlobMemo
from grapharc._waits import Wait, Waits, on_thread
from grapharc.checkpoint._records import as_key, decode_checkpoint
from grapharc.checkpoint._store.leases import Acquire, Release, Renew, StoredLease
from grapharc.checkpoint._store.store import Loaded, Store
from grapharc.checkpoint._store.tables import ThreadRow
from grapharc.checkpoint._values.codec import DamagedRow


class ThreadLease(StoredLease):
    def __init__(
        self,
        store: Store,
        thread_id: str,
        on_stop: Callable[[Exception], object],
        fence_saver: Callable[["ThreadLease"], Any],
    ) -> None:
        super().__init__(store.leases, as_key(thread_id, "a thread's id"), on_stop)
        self._store = store
        self._thread_id = thread_id
        self._fence_saver = fence_saver

    @property
    def saver(self) -> Any:
        return self._fence_saver(self)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, which must not end its parent's lease."""
        return self.leases is not self._store.leases

    def admits(self, row: ThreadRow) -> Exception | None:
        if self.is_inherited:
            return self.lost("its lease is that of the process which this one was forked from")
        return super().admits(row)

    def submit_request(self, *, stops_holder: bool) -> None:
        self._store.committer.refuse_reentry()
        self._store.committer.submit(Acquire(self, stops_holder=stops_holder))

    def settled(self, patience: float | None) -> Wait:
        committer = self._store.committer

        def blocking() -> bool:
            if patience is not None and committer.may_be_waited_for():
                return bool(committer.flush().wait(patience).blocking())
            committer.commit_here()
            return True

        async def awaitable() -> bool:
            done = committer.flush(asyncio.get_running_loop())
            return bool(await done.wait(math.inf if patience is None else patience).awaitable())

        return Wait(blocking, awaitable)

    def is_granted(self) -> bool:
        if self.failure is not None:
            raise self.failure
        return self.fence > 0

    def seen_checkpoint(
        self, memo: BlobMemo | None = None, bounded: Callable[[Wait], Wait] = lambda wait: wait
    ) -> Waits[CheckpointTuple | None]:
        store, head, self.head = self._store, self.head, None
        if head is None or not head.records:
            return None
        if (cached := store.cache.get(self.thread)).revision == head.revision:
            # It mostly has every blob, and making sure of that takes a third as long as decoding.
            with suppress(DamagedRow):
                loaded = Loaded(store.unsealed(head.records), cached.blobs)
                return decode_checkpoint(store.codec, self._thread_id, loaded, memo)
        with store.naming(self.thread):
            loaded = store.load(head, None) or (yield bounded(on_thread(store.complete, head)))
            return decode_checkpoint(store.codec, self._thread_id, loaded, memo)

    def confirm(self) -> None:
        if monotonic() > self.safe_until and not self.is_released:
            self._store.committer.submit(Renew(self))
            self._store.committer.commit_here()
            if self.failure is not None:
                self.on_stop(self.failure)

    def submit_release(self, *, has_failed: bool) -> bool:
        if self.is_released or self.is_inherited:
            return False
        self.is_released, self.has_failed = True, has_failed
        self._store.committer.submit(Release(self))
        return True
