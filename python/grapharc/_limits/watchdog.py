"""One thread that times the deadlines of all others. It ends when there are none.

It is a real thread under gevent too, since a greenlet would get no turn while a node computes.
"""

import math
import os
from _queue import Empty, SimpleQueue
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from time import monotonic

from grapharc._limits.greenlets import are_threads_patched, unpatched

_LONGEST_SLEEP_SECONDS = 1.0

# Called when due. It returns the seconds until it is due again, or None.
Alarm = Callable[[], float | None]


class Watchdog:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._due: dict[Alarm, float] = {}
        self._wakes_at = math.inf
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._lock = unpatched("_thread", "allocate_lock")()
        self._running = False

    def watch(self, alarm: Alarm, seconds: float) -> None:
        due = self._due[alarm] = monotonic() + seconds
        if due < self._wakes_at:
            with self._lock:
                if self._running:
                    self._nudges.put(None)
                else:
                    self._start()
                    self._running = True

    def _start(self) -> None:
        if are_threads_patched():
            unpatched("_thread", "start_new_thread")(self._serve, ())
        else:
            Thread(target=self._serve, name="grapharc-watchdog", daemon=True).start()

    def forget(self, alarm: Alarm) -> None:
        self._due.pop(alarm, None)

    def _serve(self) -> None:
        while True:
            # Until the next time is known, every new alarm nudges.
            self._wakes_at = math.inf
            self._ring()
            self._wakes_at = min([monotonic() + _LONGEST_SLEEP_SECONDS, *self._due.copy().values()])
            with suppress(Empty):
                self._nudges.get(timeout=max(0.0, self._wakes_at - monotonic()))
                continue
            with self._lock:
                self._wakes_at = math.inf
                if not self._due:
                    self._running = False
                    return

    def _ring(self) -> None:
        now = monotonic()
        for alarm, due in self._due.copy().items():
            if due <= now:
                if (seconds := alarm()) is None:
                    self.forget(alarm)
                else:
                    self._due[alarm] = now + seconds


watchdog = Watchdog()
