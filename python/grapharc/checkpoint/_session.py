"""A run's own way into the saver.

Its writes are encoded at once, and then queued and not waited for. Under a lease, an object that it has
loaded or stored is not encoded again: nothing can delete that object's blob meanwhile. If the run's values
`may_be_edited` in place, that goes only for an object which is found to be unchanged.
"""

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, get_checkpoint_metadata

from grapharc._core import BlobMemo
from grapharc._waits import Wait, Waits, on_thread
from grapharc.checkpoint._leases import ThreadLease
from grapharc.checkpoint._records import Encoded, Encoder, Place, decode_checkpoint, numbered
from grapharc.checkpoint._store.operations import Sync, Write, WriteOrder
from grapharc.checkpoint._store.store import Store


class Session:
    _owes_sync = False

    def __init__(
        self, store: Store, lease: ThreadLease | None, config: RunnableConfig, *, may_be_edited: bool
    ) -> None:
        store.committer.refuse_reentry()
        self._store = store
        self._thread, self._namespace, _ = Place.of(config)
        self._thread_id = config["configurable"]["thread_id"]
        self._inherited = get_checkpoint_metadata(config, {})
        self._lease = lease = lease if lease is not None and lease.thread == self._thread else None
        self._memo = None if lease is None else BlobMemo(may_be_edited=may_be_edited)
        # With a memo, a record may need a blob that was made for another, so all are one `Write`.
        self._encoder = None if lease is None else Encoder(store.codec, {}, self._memo)
        self._order = WriteOrder(lease)
        self._write = self._encoder and Write(self._thread, self._order, self._encoder.blobs)
        self.notify, self.commit_here = store.committer.notify, store.committer.commit_here
        self.may_be_waited_for = store.committer.may_be_waited_for

    def latest(self, bounded: Callable[[Wait], Wait]) -> Waits[CheckpointTuple | None]:
        if not self._namespace and self._lease is not None and self._lease.head is not None:
            return (yield from self._lease.seen_checkpoint(self._memo, bounded))
        saved: CheckpointTuple | None = yield bounded(on_thread(self._read_latest))
        return saved

    def _read_latest(self) -> CheckpointTuple | None:
        store = self._store
        with store.naming(self._thread):
            loaded = store.read(self._thread, self._namespace, None)
            return decode_checkpoint(store.codec, self._thread_id, loaded, self._memo)

    def on_error(self, callback: Callable[[Exception], object] | None) -> None:
        """It is called, on the saver's thread, for the first write that fails."""
        self._order.on_error = callback

    def defer_syncs(self) -> None:
        """Commits then survive the process, but only `sync` and `finish` make them survive the machine."""
        if self._write is not None and self._store.database.is_embedded:
            self._write.must_be_synced = False

    def sync(self) -> None:
        if self._owes_sync and self._lease is not None and not self._lease.is_released:
            self._store.committer.submit(Sync(self._thread, self._order))

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, *_: Any
    ) -> None:
        encoder, parent = (
            self._encoder or Encoder(self._store.codec, {}),
            config["configurable"]["checkpoint_id"],
        )
        self._submit(
            encoder,
            encoder.checkpoint(self._namespace, parent, checkpoint, self._inherited | metadata),
        )
        if self._memo is not None:
            self._memo.forget_unused()

    def put_writes(
        self, config: RunnableConfig, writes: Iterable[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        encoder, after = (
            self._encoder or Encoder(self._store.codec, {}),
            config["configurable"]["checkpoint_id"],
        )
        self._submit(encoder, encoder.writes(self._namespace, after, task_id, task_path, numbered(writes)))

    def _submit(self, encoder: Encoder, encoded: Encoded) -> None:
        write = self._write or Write(self._thread, self._order, encoder.blobs)
        self._owes_sync = not write.must_be_synced
        write.records += encoded
        if not write.is_queued:
            write.is_queued = True
            self._store.committer.submit(write)

    def finish(self, *, has_failed: bool) -> None:
        """The thread's lease ends in the same commit as the last writes of its run."""
        self.sync()
        self._owes_sync = False
        if self._lease is not None and not self._namespace:
            self._lease.submit_release(has_failed=has_failed)
