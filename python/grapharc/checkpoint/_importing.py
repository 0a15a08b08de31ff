"""Copies the threads of one of LangGraph's own savers, each in one transaction."""

from collections.abc import Callable
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from langgraph.checkpoint.serde.base import CipherProtocol
from tqdm import tqdm

from grapharc._core import BlobMemo
from grapharc._errors import StoreUnavailableError
from grapharc._waits import drive
from grapharc.checkpoint._maintenance import Maintenance
from grapharc.checkpoint._records import Encoder, as_key
from grapharc.checkpoint._stock import StockStore, StockValues, open_stock
from grapharc.checkpoint._store import operations, tables
from grapharc.checkpoint._store.database import Transaction
from grapharc.checkpoint._store.operations import Change, Write, WriteOrder
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._store.tables import ThreadRow
from grapharc.checkpoint._targets import Target
from grapharc.checkpoint._threads import ImportReport


def import_threads(
    source: Target, cipher: CipherProtocol | None, store: Store, maintenance: Maintenance, progress: bool
) -> ImportReport:
    present = {row.name for row in store.database.transact("read", tables.all_threads) if row.updated}
    report = ImportReport([], [], {})
    with open_stock(source) as stock:
        sizes = stock.sizes()
        with tqdm(total=sum(sizes.values()), unit="checkpoint", disable=not progress) as bar:
            for thread, size in sizes.items():
                end = bar.n + size
                try:
                    is_new = as_key(thread) not in present and _copy(
                        _Conversion(stock, thread, cipher, store), maintenance, bar.update
                    )
                    (report.imported if is_new else report.skipped).append(thread)
                except StoreUnavailableError:
                    raise
                except Exception as error:
                    # One thread that cannot be read must not keep the others back.
                    report.failed[thread] = str(error.__context__ or error) or repr(error)
                bar.update(end - bar.n)
    return report


class _Conversion:
    # When the thread was last written, in microseconds.
    updated = 0

    def __init__(self, stock: StockStore, thread: str, cipher: CipherProtocol | None, store: Store) -> None:
        self.thread = thread
        self._stock = stock
        self._store = store
        self._values = StockValues(cipher)
        self._encoder = Encoder(store.codec, {}, BlobMemo())
        self._write = Write(as_key(thread), WriteOrder(None), self._encoder.blobs)

    def read(self, advance: Callable[[], object]) -> None:
        encoder, records = self._encoder, self._write.records
        for namespace, identity, parent in self._stock.addresses(self.thread):
            checkpoint, metadata = self._stock.checkpoint(self._values, self.thread, namespace, identity)
            self.updated = max(
                self.updated, round(datetime.fromisoformat(checkpoint["ts"]).timestamp() * 1e6)
            )
            records += encoder.checkpoint(as_key(namespace), parent, _with_numbers(checkpoint), metadata)
            stored = sorted(self._stock.writes(self.thread, namespace, identity), key=itemgetter(0, 1, 2))
            for (task, path), rows in groupby(stored, itemgetter(0, 1)):
                writes = [(row[2], row[3], self._values.loads_typed(row[4:])) for row in rows]
                records += encoder.writes(as_key(namespace), identity, task, path, writes)
            assert encoder.memo is not None
            encoder.memo.forget_unused()
            advance()

    def store(self, tx: Transaction, row: ThreadRow) -> bool:
        if row.updated:
            return False
        change = Change(row, {}, row.revision)
        self._write.apply(change)
        operations.insert(tx, [change], self._store.codec.seal)
        row.updated = max(1, self.updated)
        return True


def _copy(conversion: _Conversion, maintenance: Maintenance, advance: Callable[[], object]) -> bool:
    conversion.read(advance)
    return drive(maintenance.alone(conversion.thread, conversion.store))


def _with_numbers(checkpoint: Any) -> Any:
    """A stock version is a padded number and a random part, which only keeps the values of forks apart."""

    def numbers(versions: dict[str, Any]) -> dict[str, Any]:
        return {
            name: int(version.partition(".")[0]) if isinstance(version, str) else version
            for name, version in versions.items()
        }

    seen = {node: numbers(versions) for node, versions in checkpoint["versions_seen"].items()}
    return checkpoint | {"channel_versions": numbers(checkpoint["channel_versions"]), "versions_seen": seen}
