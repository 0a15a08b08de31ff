"""A run hands a pool no more calls than it has workers free, and the others wait here for a permit.

A process pool cannot cancel the calls at the head of its queue. And a call that waited there would
use up its timeout, know an old budget, and fail along with any worker that dies.
"""

from collections import deque
from concurrent.futures import Future
from threading import Lock


class FifoSemaphore:
    """A semaphore that serves in order, and that threads and event loops can wait for alike."""

    def __init__(self, count: float) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = Lock()

    def acquire(self) -> Future[None]:
        """A permit, which is done once it is granted."""
        permit: Future[None] = Future()
        with self._lock:
            if self._free:
                self._free -= 1
                permit.set_result(None)
            else:
                self._waiting.append(permit)
        return permit

    def release(self, permit: Future[None]) -> None:
        if permit.cancel():
            return
        with self._lock:
            while self._waiting:
                if (following := self._waiting.popleft()).set_running_or_notify_cancel():
                    following.set_result(None)
                    return
            self._free += 1
