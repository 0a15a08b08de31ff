"""Deleting some of a thread's checkpoints, and all that only they needed."""

from collections.abc import Callable, Collection

from grapharc._langgraph.checkpoints import DELTA_COUNTERS, JOURNAL_HEAD, JOURNAL_TAIL
from grapharc.checkpoint._records import Outline, as_key
from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.database import Transaction
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._store.tables import Address, Record, ThreadRow

# The checkpoints of one namespace by their ids, oldest first.
Outlines = dict[bytes, Outline]
Choice = Callable[[Outlines], Collection[bytes]]


def latest(count: int) -> Choice:
    return lambda outlines: list(outlines)[-count:]


def of_other_runs(run_ids: Collection[str]) -> Choice:
    return lambda outlines: [
        key for key, one in outlines.items() if str(one.metadata.get("run_id")) not in run_ids
    ]


def delete_all(tx: Transaction, thread: ThreadRow) -> None:
    tables.delete_contents(tx, thread.number)
    thread.updated, thread.head, thread.status = 0, b"", "done"


def keep_only(store: Store, choose: Choice, tx: Transaction, thread: ThreadRow) -> int:
    """Gives the number of checkpoints that were deleted."""
    stored: dict[tuple[bytes, bytes], list[Record]] = {}
    for record in sorted(store.unsealed(tables.records_of(tx, thread.number))):
        stored.setdefault(record[:2], []).append(record)
    namespaces: dict[bytes, Outlines] = {}
    codec = store.codec.without_classes()
    for (namespace, checkpoint), records in stored.items():
        if (outline := Outline.of(codec, records)) is not None:
            namespaces.setdefault(namespace, {})[checkpoint] = outline

    kept: dict[bytes, set[bytes]] = {}
    # A subgraph's namespace is longer than its parent's, so the parent is settled first.
    for namespace, outlines in sorted(namespaces.items(), key=lambda item: len(item[0])):
        is_orphan = _belongs_to_deleted_task(namespace, outlines, namespaces, kept)
        kept[namespace] = set() if is_orphan else _with_history(outlines, choose(outlines))

    newest = {namespace: max(outlines) for namespace, outlines in namespaces.items()}
    # Writes beyond the newest checkpoint are those of a run that has yet to store theirs.
    doomed = {
        key for key in stored if key[1] not in kept.get(key[0], ()) and key[1] <= newest.get(key[0], b"")
    }
    if len(doomed) == len(stored):
        delete_all(tx, thread)
    elif doomed:
        tables.delete_checkpoints(tx, (Address(thread.number, *key) for key in doomed))
        rest = (record for key, records in stored.items() if key not in doomed for record in records)
        needed = store.blobs_of(tx, thread.number, rest, store.cache.get(thread.name).blobs)
        tables.delete_blobs_but(tx, thread.number, needed or {})
    return sum(map(len, namespaces.values())) - sum(map(len, kept.values()))


def _belongs_to_deleted_task(
    namespace: bytes, outlines: Outlines, namespaces: dict[bytes, Outlines], kept: dict[bytes, set[bytes]]
) -> bool:
    """A subgraph that remembers is stored under no task's id, and belongs to the whole thread."""
    parents = outlines[max(outlines)].metadata.get("parents")
    if b":" not in namespace or not parents:
        return False
    # The namespace of a `@task` has no checkpoints of its own.
    known = [
        (as_key(name), as_key(checkpoint)) for name, checkpoint in parents.items() if as_key(name) in kept
    ]
    if not known:
        return False
    parent, checkpoint = max(known, key=lambda pair: len(pair[0]))
    # A migrated checkpoint has the tasks of the one that it was made from.
    is_kept = any(key.rstrip(b"-") == checkpoint.rstrip(b"-") for key in kept[parent])
    return not is_kept and (checkpoint in namespaces[parent] or checkpoint < max(namespaces[parent]))


def _with_history(outlines: Outlines, chosen: Collection[bytes]) -> set[bytes]:
    """A `DeltaChannel` is rebuilt from its writes since the nearest ancestor that has its value.

    So is a subgraph's journal, from its entries since the nearest head.
    """
    deltas = {name for outline in outlines.values() for name in outline.metadata.get(DELTA_COUNTERS, ())}
    kept = set(chosen)
    for key in reversed(outlines):
        outline = outlines[key]
        if (
            key in kept
            and outline.parent in outlines
            and (deltas.intersection(outline.versioned) - outline.valued or _continues_journal(outline))
        ):
            kept.add(outline.parent)
    return kept


def _continues_journal(outline: Outline) -> bool:
    has_journal = not {JOURNAL_HEAD, JOURNAL_TAIL}.isdisjoint(outline.versioned)
    return has_journal and JOURNAL_HEAD not in outline.valued
