"""Fixtures that let a test decide the order of events, however slow the machine is."""

import threading
import time
from itertools import count

import pytest

from grapharc._engines.langgraph import task_gate
from grapharc._limits import bounded, budget, deadline, interrupter, timeout
from grapharc._limits.cancellation import CancelScope
from tests.support.graphs import spin


class Clock:
    """It stands still until it is started. Timers stay real, but ask for the time left when they fire."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self._advanced = 0.0
        self._started = None

    def now(self):
        return self._advanced + (0 if self._started is None else time.monotonic() - self._started)

    def advance(self, seconds):
        self._advanced += seconds

    def overrun(self, seconds):
        """Use up `seconds`, and go on until interrupted."""
        self.advance(seconds)
        spin()

    def start(self):
        if self._started is None:
            self._started = time.monotonic()

    def start_on(self, owner, name, call=1):
        """Start when `owner.name` is called for the `call`th time."""
        original, calls = getattr(owner, name), count(1)

        def starting(*args, **kwargs):
            if next(calls) == call:
                self.start()
            return original(*args, **kwargs)

        self._monkeypatch.setattr(owner, name, starting)


@pytest.fixture
def clock(monkeypatch):
    """The clock of `max_seconds` and of a node's `timeout`, in this process."""
    clock = Clock(monkeypatch)
    for module in (budget, timeout):
        monkeypatch.setattr(module, "monotonic", clock.now)
    return clock


@pytest.fixture
def stopping(monkeypatch):
    """An event that is set once a run has taken note of a failure or a halt."""
    event = threading.Event()

    def announcing(method):
        def call(*args):
            method(*args)
            event.set()

        return call

    for name in ("fail", "halt"):
        monkeypatch.setattr(CancelScope, name, announcing(getattr(CancelScope, name)))
    return event


@pytest.fixture
def grace(monkeypatch):
    """Sets how long the clean-up of an interrupted node may take."""

    def set_to(seconds):
        for module in (interrupter, deadline, task_gate):
            monkeypatch.setattr(module, "REPEAT_SECONDS", seconds)
        monkeypatch.setattr(bounded, "CLEAN_UP_SECONDS", seconds)

    return set_to
