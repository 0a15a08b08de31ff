"""Whether a task that has not started may still do so. Both engines ask here."""

import os
from asyncio import CancelledError
from collections.abc import Callable

from langgraph.errors import GraphInterrupt

# How often a thread that waits for something else looks whether the run has stopped.
NAP_SECONDS = 0.02
_DEFAULT_THREADS = min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)


def thread_width(max_concurrency: int | None) -> int:
    """How many sync tasks run at once. The default is that of Python's thread pools."""
    return max_concurrency or _DEFAULT_THREADS


class TaskSkipped(GraphInterrupt):
    """A task steps back because its run is stopping. In a checkpoint it stays pending, for a resume.

    To LangGraph it is an interrupt with nothing in it, which stores nothing and any real error outranks.
    """


class CancelScope:
    __slots__ = ("error", "halted", "listeners", "outer", "subgraphs")

    def __init__(self) -> None:
        # The first failure, which is the one that the caller gets.
        self.error: BaseException | None = None
        # Set when the caller is leaving: Ctrl-C, a cancellation, a closed stream.
        self.halted = False
        self.subgraphs: set[CancelScope] = set()
        # That of the run which this one is a subgraph of.
        self.outer: CancelScope | None = None
        # Each is called, on any thread, when the run is halted.
        self.listeners: set[Callable[[], object]] = set()

    def fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
        if not isinstance(error, Exception):
            self.halt()

    def halt(self) -> None:
        self.halted = True
        # A subgraph on another thread would not hear of it otherwise.
        for subgraph in self.subgraphs.copy():
            subgraph.fail(CancelledError())
        for listener in self.listeners.copy():
            listener()

    def go_on(self) -> None:
        """Undo a halt for Ctrl-C, here and further out: the code that it was raised in has caught it."""
        self.halted = False
        if self.outer is not None:
            self.outer.go_on()
            if isinstance(self.error, CancelledError):
                self.error = None

    def is_stopping(self) -> bool:
        """A subgraph that is asked learns of its parent's failure, and from then on fails too."""
        if self.outer is not None and not self.halted and self.outer.is_stopping():
            self.fail(CancelledError())
        return self.halted or self.error is not None

    def lets_start(self, position: int, width: float) -> bool:
        """The first `width` tasks of a step were never queued, so a quick failure does not race them."""
        return not self.halted and (self.error is None or position < width)
