"""Reading many checkpoints: a listing, and the ancestors that a `DeltaChannel` is rebuilt from."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory

from grapharc.checkpoint._records import (
    Outline,
    Place,
    as_key,
    as_text,
    checkpoint_in,
    decode_checkpoint,
    decode_writes,
)
from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.database import Row, Transaction
from grapharc.checkpoint._store.store import Loaded, Store
from grapharc.checkpoint._store.tables import Address, Record
from grapharc.checkpoint._values.codec import Blobs

_PAGE = 64


def listing(
    store: Store,
    config: RunnableConfig | None,
    wanted: dict[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Iterator[CheckpointTuple]:
    """No transaction stays open while the caller has a checkpoint."""
    address = (config or {}).get("configurable", {})
    conditions = {
        "name =": address.get("thread_id"),
        "namespace =": address.get("checkpoint_ns"),
        "checkpoint =": address.get("checkpoint_id") or None,
        "checkpoint <": (before or {}).get("configurable", {}).get("checkpoint_id") or None,
    }
    keys = {condition: None if text is None else as_key(text) for condition, text in conditions.items()}
    transact = store.database.transact
    found = transact("read", lambda tx: tables.addresses(tx, keys, None if wanted else limit))
    pages = (
        transact("read", partial(_page, store, found[start : start + _PAGE], wanted))
        for start in range(0, len(found), _PAGE)
    )
    matches = (match for page in pages for match in page)
    for thread, loaded in islice(matches, None if limit is None else max(0, limit)):
        with store.naming(thread):
            saved = decode_checkpoint(store.codec, address.get("thread_id", as_text(thread)), loaded)
        assert saved is not None
        yield saved


def _page(
    store: Store, rows: Sequence[Row], wanted: dict[str, Any] | None, tx: Transaction
) -> list[tuple[bytes, Loaded]]:
    page: list[tuple[bytes, Loaded]] = []
    known: dict[bytes, Blobs] = {}
    stored = tables.records_at(tx, [Address(*row[1:]) for row in rows])
    for thread, *key in rows:
        with store.naming(thread):
            records = store.unsealed(stored.get(address := Address(*key), ()))
            # It may have been pruned since it was listed.
            if (checkpoint := checkpoint_in(records)) is None:
                continue
            metadata = store.codec.decode(checkpoint.data, None)[0][1] if wanted else {}
            if all(metadata.get(name) == value for name, value in (wanted or {}).items()):
                if thread not in known:
                    known[thread] = store.cache.get(thread).blobs.copy()
                page.append((thread, _loaded(store, tx, address.thread, records, known[thread])))
    return page


def _loaded(store: Store, tx: Transaction, thread: int, records: list[Record], known: Blobs) -> Loaded:
    known |= store.blobs_of(tx, thread, records, known) or {}
    return Loaded(records, known)


def delta_history(store: Store, place: Place, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
    with store.naming(place.thread):
        return store.database.transact("read", partial(_delta_history, store, place, channels))


def _delta_history(
    store: Store, place: Place, channels: Sequence[str], tx: Transaction
) -> dict[str, DeltaChannelHistory]:
    histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
    unseeded, known = set(channels), store.cache.get(place.thread).blobs.copy()
    for number, records, outline in islice(_lineage(store, tx, place), 1, None):
        if unseeded & outline.written:
            writes = _loaded(store, tx, number, [record for record in records if record.slot], known)
            for write in reversed(decode_writes(store.codec, writes)):
                if write[1] in unseeded:
                    histories[write[1]]["writes"].append(write)
        if seeded := unseeded & outline.valued:
            alone = _loaded(store, tx, number, [record for record in records if not record.slot], known)
            saved = decode_checkpoint(store.codec, None, alone)
            assert saved is not None
            for channel in seeded:
                histories[channel]["seed"] = saved.checkpoint["channel_values"][channel]
        if not (unseeded := unseeded - seeded):
            break
    for history in histories.values():
        history["writes"].reverse()
    return histories


def _lineage(store: Store, tx: Transaction, place: Place) -> Iterator[tuple[int, list[Record], Outline]]:
    """The checkpoint at `place` and then its ancestors, each after its thread's number."""
    wanted = as_key(place.checkpoint_id) if place.checkpoint_id else None
    page: dict[bytes, tuple[int, list[Record]]] = {}
    seen = set()
    while wanted not in seen:
        if wanted not in page:
            # An ancestor is mostly among the checkpoints just before.
            conditions = {"name =": place.thread, "namespace =": place.namespace, "checkpoint <=": wanted}
            addresses = [Address(*row[1:]) for row in tables.addresses(tx, conditions, _PAGE)]
            page = {
                at.checkpoint: (at.thread, found) for at, found in tables.records_at(tx, addresses).items()
            }
            wanted = wanted or max(page, default=None)
        if wanted not in page:
            return
        seen.add(wanted)
        number, records = page[wanted][0], store.unsealed(page[wanted][1])
        outline = Outline.of(store.codec, records)
        assert outline is not None
        yield number, records, outline
        if (wanted := outline.parent) is None:
            return
