"""A lease as the thread's lock and a run see it."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._core import BlobMemo
from grapharc._waits import Signal, Wait, Waits, drive, on_thread
from grapharc.checkpoint._records import as_key, decode_checkpoint
from grapharc.checkpoint._store.leases import Acquire, Release, Renew, StoredLease
from grapharc.checkpoint._store.operations import Operation
from grapharc.checkpoint._store.store import Store


class ThreadLease(StoredLease):
    def __init__(
        self,
        store: Store,
        thread_id: str,
        on_stop: Callable[[Exception], object],
        loop: asyncio.AbstractEventLoop | None,
        fence_saver: Callable[["ThreadLease"], Any],
    ) -> None:
        super().__init__(store.leases, as_key(thread_id, "a thread's id"), on_stop)
        self._store = store
        self._thread_id = thread_id
        self._fence_saver = fence_saver
        # That of an async holder.
        self._loop = loop

    @property
    def saver(self) -> Any:
        return self._fence_saver(self)

    def _submit(self, operation: Operation, *, may_be_awaited: bool = True) -> Signal:
        self._store.committer.submit(operation)
        return self._store.committer.flush(self._loop if may_be_awaited else None)

    def request(self, *, stops_holder: bool) -> Signal:
        return self._submit(Acquire(self, stops_holder=stops_holder))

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
        with store.naming(self.thread):
            loaded = store.load(head, None) or (yield bounded(on_thread(store.complete, head)))
            return decode_checkpoint(store.codec, self._thread_id, loaded, memo)

    def confirm(self) -> None:
        if monotonic() > self.safe_until and not self.is_released:
            drive(self._submit(Renew(self), may_be_awaited=False).until_set())
            if self.failure is not None:
                self.on_stop(self.failure)

    def release(self, *, has_failed: bool) -> Signal | None:
        if self.is_released:
            return None
        self.is_released, self.has_failed = True, has_failed
        return self._submit(Release(self))
