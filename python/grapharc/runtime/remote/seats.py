"""A run hands a pool no more calls than it has workers free, and the others wait here for a seat.

A process pool cannot cancel the calls at the head of its queue. And a call that waited there would
use up its timeout, know an old budget, and fail along with any worker that dies.
"""

from collections import deque
from concurrent.futures import Future
from threading import Lock


class Seats:
    """A semaphore that serves in order, and that threads and event loops can wait for alike."""

    def __init__(self, count: float) -> None:
        self._free = count
        self._line: deque[Future[None]] = deque()
        self._lock = Lock()

    def ask(self) -> Future[None]:
        """A ticket, which is done once it has a seat."""
        ticket: Future[None] = Future()
        with self._lock:
            if self._free:
                self._free -= 1
                ticket.set_result(None)
            else:
                self._line.append(ticket)
        return ticket

    def leave(self, ticket: Future[None]) -> None:
        if ticket.cancel():
            return
        with self._lock:
            while self._line:
                if (following := self._line.popleft()).set_running_or_notify_cancel():
                    following.set_result(None)
                    return
            self._free += 1
