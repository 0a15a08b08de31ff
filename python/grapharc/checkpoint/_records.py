"""Checkpoints and pending writes as records, and back.

The head of a checkpoint's row is its parent, its metadata, the rest of its fields and the names of its
values. That of a row of writes is the task, its path, and the position and the channel of each write.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointTuple

from grapharc._core import BlobMemo
from grapharc._errors import quote
from grapharc._langgraph.checkpoints import ERROR, INTERRUPT, due_nodes
from grapharc.checkpoint._store.operations import NEXT_SLOT
from grapharc.checkpoint._store.store import Loaded
from grapharc.checkpoint._store.tables import Record, StoredStatus
from grapharc.checkpoint._values.codec import Blobs, Codec, error_as_text

# PostgreSQL refuses an index entry of much over twice this.
MAX_KEY_BYTES = 1024

_STATUSES: dict[str, StoredStatus] = {ERROR: "failed", INTERRUPT: "paused"}
# Each record with what it says of its checkpoint, if anything.
Encoded = list[tuple[Record, StoredStatus | None]]


def as_key(text: object, what: str = "an id") -> bytes:
    key = str(text).encode("utf-8", "surrogatepass")
    if len(key) > MAX_KEY_BYTES:
        raise ValueError(f"{what} may have at most {MAX_KEY_BYTES} bytes, and {quote(text)} has {len(key)}")
    return key


def as_text(key: bytes) -> str:
    return key.decode("utf-8", "surrogatepass")


class Place(NamedTuple):
    thread: bytes
    namespace: bytes
    checkpoint_id: str | None

    @classmethod
    def of(cls, config: RunnableConfig) -> "Place":
        address = config["configurable"]
        thread = as_key(address["thread_id"], "a thread's id")
        return cls(thread, as_key(address.get("checkpoint_ns") or ""), address.get("checkpoint_id") or None)


def address_of(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    }


class Encoder(NamedTuple):
    """Adds to `blobs` what its records refer to."""

    codec: Codec
    blobs: Blobs
    memo: BlobMemo | None = None

    def checkpoint(
        self, namespace: bytes, parent: str | None, checkpoint: Checkpoint, metadata: Any
    ) -> Encoded:
        rest: dict[str, Any] = {**checkpoint}
        identity, values = rest.pop("id"), rest.pop("channel_values")
        names = list(values)
        row = self._row([parent, metadata, rest, names], names, list(values.values()))
        run = as_key(metadata["run_id"]) if metadata.get("run_id") else b""
        return [
            (Record(namespace, as_key(identity), b"", run, row), "paused" if due_nodes(values) else "done")
        ]

    def writes(
        self,
        namespace: bytes,
        checkpoint_id: object,
        task: str,
        path: str,
        writes: Iterable[tuple[int, str, Any]],
    ) -> Encoded:
        """Each has its position. That of a write which replaces an earlier one is negative."""
        checkpoint = as_key(checkpoint_id)
        records: Encoded = []
        positions, channels, values = [], [], []
        for position, channel, value in writes:
            if position >= 0:
                positions.append(position)
                channels.append(channel)
                values.append(value)
                continue
            stored = error_as_text(value) if channel == ERROR else value
            row = self._row([task, path, [position], [channel]], [channel], [stored])
            slot = b"%d%s" % (position, as_key(task))
            records.append((Record(namespace, checkpoint, slot, b"", row), _STATUSES.get(channel)))
        if positions:
            row = self._row([task, path, positions, channels], channels, values)
            records.append((Record(namespace, checkpoint, NEXT_SLOT, b"", row), None))
        return records

    def _row(self, head: list[Any], names: Sequence[str], values: list[Any]) -> bytes:
        return self.codec.seal(self.codec.encode(head, names, values, self.blobs, self.memo))


def numbered(writes: Iterable[tuple[str, Any]]) -> list[tuple[int, str, Any]]:
    return [
        (WRITES_IDX_MAP.get(name, position), name, value) for position, (name, value) in enumerate(writes)
    ]


def decode_checkpoint(
    codec: Codec, thread_id: Any, loaded: Loaded | None, memo: BlobMemo | None = None
) -> CheckpointTuple | None:
    """None if only its writes have come so far."""
    if loaded is None or (record := checkpoint_in(loaded.records)) is None:
        return None
    (parent, metadata, rest, names), values = codec.decode(record.data, loaded.blobs, memo)
    namespace, identity = as_text(record.namespace), as_text(record.checkpoint)
    return CheckpointTuple(
        address_of(thread_id, namespace, identity),
        {"id": identity, **rest, "channel_values": dict(zip(names, values, strict=True))},  # type: ignore[typeddict-item]
        metadata,
        parent and address_of(thread_id, namespace, parent),
        decode_writes(codec, loaded),
    )


def checkpoint_in(records: Iterable[Record]) -> Record | None:
    return next((record for record in records if not record.slot), None)


def decode_writes(codec: Codec, loaded: Loaded) -> list[tuple[str, str, Any]]:
    """In the order in which a step applies them. Of two at one position of a task, the earlier counts."""
    found: dict[tuple[str, int], tuple[str, str, int, str, Any]] = {}
    for record in sorted(loaded.records):
        if record.slot:
            (task, path, positions, channels), values = codec.decode(record.data, loaded.blobs)
            for write in zip(positions, channels, values, strict=True):
                found.setdefault((task, write[0]), (path, task, *write))
    return [(task, channel, value) for _, task, _, channel, value in sorted(found.values())]


class Outline(NamedTuple):
    """What the heads of a checkpoint's rows say, which takes no blob and no class."""

    parent: bytes | None
    metadata: dict[str, Any]
    versioned: Iterable[str]
    valued: frozenset[str]
    written: frozenset[str]

    @classmethod
    def of(cls, codec: Codec, records: Sequence[Record]) -> "Outline | None":
        if (checkpoint := checkpoint_in(records)) is None:
            return None
        parent, metadata, rest, names = codec.decode(checkpoint.data, None)[0]
        written = [codec.decode(record.data, None)[0][3] for record in records if record.slot]
        return cls(
            parent and as_key(parent),
            metadata,
            rest.get("channel_versions", ()),
            frozenset(names),
            frozenset().union(*written),
        )
