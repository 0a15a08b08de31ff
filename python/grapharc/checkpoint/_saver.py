"""The saver's methods. Each is written once, and runs either blocking or awaited."""

import builtins
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any, Self, TypeVar, final

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import CipherProtocol

from grapharc._locks.acquisition import BUSY_TIMEOUT
from grapharc._locks.leasing import LeasingSaver
from grapharc._names import public_module
from grapharc._waits import Waits, adrive, drive, on_thread
from grapharc.checkpoint import _history, _threads
from grapharc.checkpoint._leases import ThreadLease
from grapharc.checkpoint._maintenance import Maintenance
from grapharc.checkpoint._records import (
    Encoded,
    Encoder,
    Place,
    address_of,
    as_key,
    decode_checkpoint,
    numbered,
)
from grapharc.checkpoint._session import Session
from grapharc.checkpoint._store.operations import Write, WriteOrder
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._targets import Target
from grapharc.checkpoint._threads import ImportReport, Status, ThreadDetails, ThreadInfo
from grapharc.checkpoint._values.codec import Serializer

_T = TypeVar("_T")

_OF_A_RUN = frozenset({"get_tuple", "put", "put_writes", "aget_tuple", "aput", "aput_writes"})
# How many checkpoints `alist` decodes in one trip to a thread.
_LISTED_AT_ONCE = 16


@final
@public_module("grapharc.checkpoint")
class Saver(BaseCheckpointSaver[int], LeasingSaver):
    """What `open_saver` returns. It serves any number of sync and async runs, on any threads and loops."""

    # Set on the twin that a run with a lease writes through.
    _lease: ThreadLease | None = None

    def __init__(self, store: Store) -> None:
        self.serde = Serializer(store.codec)
        self.store_key = store.key
        self._store = store
        self._close = weakref.finalize(self, store.close)

    def close(self) -> None:
        """Commit what is queued, give up any leases, and disconnect."""
        self._close()

    async def aclose(self) -> None:
        """The async form of `close`."""
        await on_thread(self.close).awaitable()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Saver on {self._store.database.name}>"

    def new_lease(self, thread_id: str, on_stop: Callable[[Exception], object]) -> ThreadLease:
        """For the runtime. A lease on the thread that has yet to be taken."""
        return ThreadLease(self._store, thread_id, on_stop, self._fenced_by)

    def _fenced_by(self, lease: ThreadLease) -> "Saver":
        twin = object.__new__(Saver)
        vars(twin).update(vars(self), _lease=lease)
        return twin

    def open_session(self, config: RunnableConfig, *, may_be_edited: bool = False) -> Session | None:
        """For the direct engine. None if a method was replaced, as by a mock, and so expects to be called."""
        if not _OF_A_RUN.isdisjoint(vars(self)):
            return None
        return Session(self._store, self._lease, config, may_be_edited=may_be_edited)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        """The classes of a graph's state are imported, so they load already."""
        return self

    def get_next_version(self, current: Any, channel: None) -> Any:
        """The version of a channel that follows `current`."""
        if isinstance(current, str):
            # The checkpoint was put here from one of LangGraph's savers.
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def _reading(self, read: Callable[..., _T], *args: Any) -> Waits[_T]:
        """It sees all that this process has written, whether or not that was committed yet."""
        if not self._store.committer.is_idle:
            yield self._store.committer.committed()
        result: _T = yield on_thread(read, *args)
        return result

    def _get(self, config: RunnableConfig) -> CheckpointTuple | None:
        store, (thread, namespace, checkpoint_id) = self._store, Place.of(config)
        with store.naming(thread):
            loaded = store.read(thread, namespace, as_key(checkpoint_id) if checkpoint_id else None)
            return decode_checkpoint(store.codec, config["configurable"]["thread_id"], loaded)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else its thread's latest, or `None`."""
        return drive(self._reading(self._get, config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The async form of `get_tuple`."""
        return await adrive(self._reading(self._get, config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The checkpoints that match, newest first. `filter` matches their metadata."""
        yield from drive(self._reading(_history.listing, self._store, config, filter, before, limit))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """The async form of `list`."""
        found = self.list(config, filter=filter, before=before, limit=limit)
        while some := await on_thread(tuple, islice(found, _LISTED_AT_ONCE)).awaitable():
            for saved in some:
                yield saved

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """The last snapshot of each `DeltaChannel`, and its writes since."""
        return drive(self._reading(_history.delta_history, self._store, Place.of(config), channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """The async form of `get_delta_channel_history`."""
        return await adrive(self._reading(_history.delta_history, self._store, Place.of(config), channels))

    def _writing(self, thread: bytes, encode: Callable[[Encoder], Encoded]) -> Waits[None]:
        self._store.committer.refuse_reentry()
        lease = self._lease if self._lease is not None and self._lease.thread == thread else None
        encoder, order = Encoder(self._store.codec, {}), WriteOrder(lease)
        write = Write(thread, order, encoder.blobs)
        write.records += encode(encoder)
        self._store.committer.submit(write)
        yield self._store.committer.committed()
        if order.error is not None:
            raise order.error

    def _put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> Waits[RunnableConfig]:
        thread, namespace, parent = Place.of(config)
        metadata, address = get_checkpoint_metadata(config, metadata), config["configurable"]
        yield from self._writing(thread, lambda to: to.checkpoint(namespace, parent, checkpoint, metadata))
        return address_of(address["thread_id"], address.get("checkpoint_ns") or "", checkpoint["id"])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint, and return its config."""
        return drive(self._put(config, checkpoint, metadata))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """The async form of `put`."""
        return await adrive(self._put(config, checkpoint, metadata))

    def _put_writes(
        self, config: RunnableConfig, writes: Iterable[tuple[str, Any]], task: str, path: str
    ) -> Waits[None]:
        thread, namespace, after = Place.of(config)
        return self._writing(
            thread, lambda to: to.writes(namespace, after, str(task), path, numbered(writes))
        )

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Store a task's writes with the checkpoint that it started from."""
        drive(self._put_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """The async form of `put_writes`."""
        await adrive(self._put_writes(config, writes, task_id, task_path))

    def _maintenance(self, busy_timeout: float = BUSY_TIMEOUT, *, is_async: bool = False) -> Maintenance:
        return Maintenance(self, self._store, busy_timeout, is_async=is_async)

    def delete_thread(self, thread_id: str, *, busy_timeout: float = BUSY_TIMEOUT) -> None:
        """Like the other methods that delete, it waits until no run has the thread."""
        self.prune([thread_id], strategy="delete", busy_timeout=busy_timeout)

    async def adelete_thread(self, thread_id: str, *, busy_timeout: float = BUSY_TIMEOUT) -> None:
        """The async form of `delete_thread`."""
        await self.aprune([thread_id], strategy="delete", busy_timeout=busy_timeout)

    def prune(
        self,
        thread_ids: Sequence[str | ThreadInfo],
        *,
        strategy: str = "keep_latest",
        keep: int = 1,
        busy_timeout: float = BUSY_TIMEOUT,
    ) -> None:
        """Delete all but each thread's latest `keep` checkpoints, and what those need. Or `"delete"` all.

        A `ThreadInfo` stands for its thread only if that has not been written since it was listed.

        What they need is a paused subgraph with the record of its writes, the memory of a subgraph with
        `checkpointer=True`, and a `DeltaChannel`'s writes since its last snapshot. The thread's spend stays
        too. PostgreSQL reuses the space after its next vacuum.
        """
        drive(self._maintenance(busy_timeout).prune(thread_ids, strategy, keep))

    async def aprune(
        self,
        thread_ids: Sequence[str | ThreadInfo],
        *,
        strategy: str = "keep_latest",
        keep: int = 1,
        busy_timeout: float = BUSY_TIMEOUT,
    ) -> None:
        """The async form of `prune`."""
        await adrive(self._maintenance(busy_timeout, is_async=True).prune(thread_ids, strategy, keep))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """A checkpoint that another run's `DeltaChannel` is rebuilt from stays."""
        drive(self._maintenance().delete_runs(run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """The async form of `delete_for_runs`."""
        await adrive(self._maintenance(is_async=True).delete_runs(run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread, with its whole history, to another id."""
        drive(self._maintenance().copy(source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The async form of `copy_thread`."""
        await adrive(self._maintenance(is_async=True).copy(source_thread_id, target_thread_id))

    def list_threads(
        self, *, status: Status | None = None, older_than: timedelta | None = None
    ) -> builtins.list[ThreadInfo]:
        """The threads with this status and no write for `older_than`, the latest first."""
        return drive(self._reading(_threads.list_threads, self._store, status, older_than))

    async def alist_threads(
        self, *, status: Status | None = None, older_than: timedelta | None = None
    ) -> builtins.list[ThreadInfo]:
        """The async form of `list_threads`."""
        return await adrive(self._reading(_threads.list_threads, self._store, status, older_than))

    def show_thread(self, thread_id: str) -> ThreadDetails | None:
        """The thread's state, open questions, errors and spend, or `None` if there is no such thread.

        It needs none of the stored classes, and so leaves out `DeltaChannel` fields. Where two keys of a dict
        would read alike in JSON, the one that is no string has its type added, as in `"1 (int)"`.
        """
        return drive(self._reading(_threads.describe_thread, self._store, as_key(thread_id)))

    async def ashow_thread(self, thread_id: str) -> ThreadDetails | None:
        """The async form of `show_thread`."""
        return await adrive(self._reading(_threads.describe_thread, self._store, as_key(thread_id)))

    def import_threads(
        self, source: Target, *, cipher: CipherProtocol | None = None, progress: bool = False
    ) -> ImportReport:
        """Copy the threads of a `SqliteSaver`'s file or a `PostgresSaver`'s database, which is only read.

        `cipher` is that of the source. A thread whose id is here already is skipped.

        Each thread is copied whole or not at all, and one with a pickled value is reported and left out.
        LangGraph's savers keep only a model's dump, so an imported model is validated when it is loaded, as
        it was there.
        """
        from grapharc.checkpoint._importing import import_threads

        return import_threads(source, cipher, self._store, self._maintenance(), progress)
