"""What an operator sees of a thread."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, get_args

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from grapharc._errors import quote
from grapharc._langgraph.checkpoints import ERROR, INTERRUPT, RESUME, VERSION_KEY, due_nodes, is_field
from grapharc._names import public_module
from grapharc._savers import spend
from grapharc.checkpoint._records import as_key, as_text, decode_checkpoint
from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.database import Transaction
from grapharc.checkpoint._store.operations import Head
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._store.tables import ThreadRow

Status = Literal["paused", "failed", "running", "done"]


@public_module("grapharc.checkpoint")
@dataclass(frozen=True)
class ThreadInfo:
    """A thread's status, and the time of its last write.

    It is `running` while a run has it, and `done` when nothing is due. Otherwise it is `paused`, or `failed`
    if its last run raised or was killed. A plain LangGraph run takes no lease, so it never shows as
    `running`.
    """

    thread_id: str
    status: Status
    updated_at: datetime


@public_module("grapharc.checkpoint")
@dataclass(frozen=True)
class ThreadDetails(ThreadInfo):
    """A thread's latest checkpoint. In `values`, an object is a dict with its class under `__class__`.

    `spend` is what the thread's runs under a `thread_budget` have used, or `None` if there were none. It has
    their `tokens`, `cost_usd`, `estimated_tokens`, `iterations` and `seconds`. If only that is left of a
    thread, `checkpoints` is 0 and `checkpoint_id` is empty.
    """

    checkpoint_id: str
    checkpoints: int
    version: int | None
    values: dict[str, Any]
    next: list[str]
    interrupts: list[Interrupt]
    errors: list[str]
    spend: dict[str, Any] | None = None


@public_module("grapharc.checkpoint")
@dataclass(frozen=True)
class ImportReport:
    """The threads that were copied, those whose id was taken, and those that failed, with the reason."""

    imported: list[str]
    skipped: list[str]
    failed: dict[str, str]


def list_threads(store: Store, status: Status | None, older_than: timedelta | None) -> list[ThreadInfo]:
    if status not in (None, *get_args(Status)):
        raise ValueError(f"status must be 'paused', 'failed', 'running' or 'done', got {quote(status)}")
    if not isinstance(older_than, timedelta | None):
        raise TypeError(f"older_than must be a timedelta, got {quote(older_than)}")
    rows = store.database.transact("read", tables.all_threads)
    least_age = 0 if older_than is None else older_than // timedelta(microseconds=1)
    return [
        ThreadInfo(*_summary(row))
        for row in rows
        if (row.updated or row.is_leased)
        and status in (None, _status(row))
        and (not least_age or row.now - (row.updated or row.now) >= least_age)
    ]


def _status(row: ThreadRow) -> Status:
    return "running" if row.is_leased else row.status


def _summary(row: ThreadRow) -> tuple[str, Status, datetime]:
    return as_text(row.name), _status(row), updated_at(row)


def updated_at(row: ThreadRow) -> datetime:
    return datetime.fromtimestamp((row.updated or row.now) / 1e6, UTC)


def describe_thread(store: Store, thread: bytes) -> ThreadDetails | None:
    with store.naming(thread):
        return store.database.transact("read", partial(_describe, store, thread))


def _describe(store: Store, thread: bytes, tx: Transaction) -> ThreadDetails | None:
    if (row := tables.find_thread(tx, thread)) is None:
        return None
    spent = _latest(store, row, as_key(spend.NAMESPACE), tx)
    total = None if spent is None else spend.total_of(spent)._asdict()
    if (saved := _latest(store, row, b"", tx)) is None:
        return None if total is None else ThreadDetails(*_summary(row), "", 0, None, {}, [], [], [], total)
    count = len(tables.addresses(tx, {"name =": thread, "namespace =": b""}, None))
    values, unfinished = saved.checkpoint["channel_values"], _of_unfinished_tasks(saved)
    return ThreadDetails(
        *_summary(row),
        checkpoint_id=saved.checkpoint["id"],
        checkpoints=count,
        version=saved.metadata.get(VERSION_KEY),  # type: ignore[arg-type]
        values={name: value for name, value in values.items() if is_field(name)},
        next=due_nodes(values),
        # A question that stands alone, outside a list, has been answered.
        interrupts=[
            question
            for channel, value in unfinished
            if channel == INTERRUPT and isinstance(value, list | tuple)
            for question in value
        ],
        errors=[str(value) for channel, value in unfinished if channel == ERROR],
        spend=total,
    )


def _latest(store: Store, row: ThreadRow, namespace: bytes, tx: Transaction) -> CheckpointTuple | None:
    records = tables.latest_records(tx, [(row.number, namespace)]).get(row.number, [])
    loaded = store.load(Head(row.name, row.number, row.revision, records), tx)
    return decode_checkpoint(store.codec.without_classes(), None, loaded)


def _of_unfinished_tasks(saved: CheckpointTuple) -> list[tuple[str, Any]]:
    writes = saved.pending_writes or []
    finished = {task for task, channel, _ in writes if channel not in (ERROR, INTERRUPT, RESUME)}
    return [(channel, value) for task, channel, value in writes if task not in finished]
