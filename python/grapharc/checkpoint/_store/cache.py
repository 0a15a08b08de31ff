"""The blobs of recent threads, which spares both reading them and sending them again."""

from collections import OrderedDict
from dataclasses import dataclass, field
from threading import RLock

from grapharc.checkpoint._store.reentry import is_owned

Blobs = dict[bytes, bytes]

MAX_BYTES = 64 << 20
# What Python needs for an entry, besides its bytes.
_OVERHEAD = 160


@dataclass(slots=True)
class CachedThread:
    """A blob is right for its hash at any time. It is sure to be stored only at `revision`."""

    revision: int = -1
    blobs: Blobs = field(default_factory=dict)
    size: int = _OVERHEAD


_NOTHING = CachedThread()


class BlobCache:
    def __init__(self) -> None:
        self._threads: OrderedDict[bytes, CachedThread] = OrderedDict()
        self._size = 0
        self._lock = RLock()

    def is_held_here(self) -> bool:
        return is_owned(self._lock)

    def get(self, thread: bytes) -> CachedThread:
        return self._threads.get(thread, _NOTHING)

    def add(self, thread: bytes, blobs: Blobs, *, since: int, revision: int) -> None:
        """`blobs` are stored at `revision`, and nothing was deleted between `since` and that."""
        if self.is_held_here():
            return
        with self._lock:
            cached = self._threads.pop(thread, None)
            self._size -= cached.size if cached else 0
            if cached is None or cached.revision != since:
                cached = CachedThread()
            added = [blob for name, blob in blobs.items() if name not in cached.blobs]
            cached.size += sum(map(len, added)) + _OVERHEAD * len(added)
            cached.blobs.update(blobs)
            cached.revision = revision
            if cached.size <= MAX_BYTES:
                self._threads[thread] = cached
                self._size += cached.size
            while self._size > MAX_BYTES and self._threads:
                self._size -= self._threads.popitem(last=False)[1].size

    def forget(self, thread: bytes) -> None:
        self.add(thread, {}, since=-2, revision=-1)
