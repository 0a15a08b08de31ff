"""Changes to whole threads. Each takes its thread as a run would, and is one transaction."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from grapharc._errors import quote
from grapharc._locks.acquisition import Acquisition, check_keywords
from grapharc._locks.holder import Holder
from grapharc._waits import Waits, on_thread
from grapharc.checkpoint import _pruning
from grapharc.checkpoint._records import as_key, as_text
from grapharc.checkpoint._store import tables
from grapharc.checkpoint._store.database import Transaction
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._store.tables import ThreadRow
from grapharc.checkpoint._threads import ThreadInfo, updated_at

_T = TypeVar("_T")
Work = Callable[[Transaction, ThreadRow], _T]


class Maintenance:
    def __init__(self, saver: Any, store: Store, busy_timeout: float, *, is_async: bool) -> None:
        check_keywords("wait", busy_timeout)
        self._saver = saver
        self._store = store
        self._busy_timeout = busy_timeout
        self._is_async = is_async

    def alone(self, thread_id: str, work: Work[_T], *read: bytes) -> Waits[_T]:
        holder = Holder(self._saver, thread_id, is_async=self._is_async)
        try:
            yield from Acquisition(holder, "wait", self._busy_timeout).acquire("maintenance")
            result: _T = yield on_thread(self._store.change, holder.lease, work, *read)
            yield from holder.release(has_failed=False)
        finally:
            holder.leave()
        return result

    def prune(self, thread_ids: Sequence[str | ThreadInfo], strategy: str, keep: int) -> Waits[None]:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"strategy must be 'keep_latest' or 'delete', got {quote(strategy)}")
        if not isinstance(keep, int) or keep < 1:
            raise ValueError(f"keep must be at least 1, got {quote(keep)}")
        keeping = partial(_pruning.keep_only, self._store, _pruning.latest(keep))
        return self._deleting(_listed(thread_ids), _pruning.delete_all if strategy == "delete" else keeping)

    def delete_runs(self, run_ids: Sequence[str]) -> Waits[None]:
        runs = set(map(str, _listed(run_ids)))
        found = yield on_thread(
            self._store.database.transact, "read", lambda tx: tables.threads_of_runs(tx, map(as_key, runs))
        )
        threads = map(as_text, found)
        keeping = partial(_pruning.keep_only, self._store, _pruning.of_other_runs(runs))
        yield from self._deleting(threads, keeping)

    def _deleting(self, threads: Iterable[str | ThreadInfo], work: Work[Any]) -> Waits[None]:
        for thread in threads:
            if isinstance(thread, ThreadInfo):
                yield from self.alone(thread.thread_id, partial(_if_unchanged, thread, work))
            else:
                yield from self.alone(thread, work)
        yield on_thread(self._store.database.release_space)

    def copy(self, source_id: str, target_id: str) -> Waits[None]:
        def work(tx: Transaction, target: ThreadRow) -> None:
            source = tables.find_thread(tx, as_key(source_id))
            if source is None or not source.updated:
                raise ValueError(f"there is no thread {quote(source_id)} to copy")
            if target.updated:
                raise ValueError(f"the thread {quote(target_id)} exists already")
            tables.copy_contents(tx, source.number, target.number)
            target.revision = max(target.revision, source.revision)
            target.updated, target.head, target.status = target.now, source.head, source.status

        return self.alone(target_id, work, as_key(source_id))


def _if_unchanged(listed: ThreadInfo, work: Work[Any], tx: Transaction, row: ThreadRow) -> None:
    if updated_at(row) == listed.updated_at:
        work(tx, row)


def _listed(ids: Sequence[_T]) -> Sequence[_T]:
    if isinstance(ids, str):
        raise TypeError(f"expected a list of ids, got the string {quote(ids)}")
    return ids
