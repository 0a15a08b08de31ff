"""Stops a run whose checkpointer has lost its database.

Saves are made in the background. Unwatched, the rest of a fan-out would run unsaved, and then wait out
a pool's timeout once for each worker's writes.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.constants import START
from langgraph.errors import GraphInterrupt

from grapharc._execution.run import Run
from grapharc._savers import outages

# Calls that fail quickly are still made: a pool may have a new connection for the next one.
_PATIENCE_SECONDS = 1.0


class SaverWatch:
    """What one run has seen of its checkpointer."""

    def __init__(self, run: Run, *, nested: bool) -> None:
        self.outage: Exception | None = None
        self._run = run
        self._nested = nested
        self._has_checkpoint = False
        self._seconds_lost = 0.0

    @contextmanager
    def calling(self, method: str) -> Iterator[None]:
        if self.outage is not None and self._seconds_lost > _PATIENCE_SECONDS:
            raise self.outage.with_traceback(None)
        if (holder := self._run.holder) is not None and holder.is_shut_out and holder.error is not None:
            raise holder.error
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            if outages.is_outage(error):
                self.outage = self.outage or error
                self._seconds_lost += time.monotonic() - started
                self._run.stop(error)
            raise
        if method in ("put", "aput"):
            self._has_checkpoint = True

    def __enter__(self) -> SaverWatch:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Around the whole run."""
        if self.outage is None:
            return
        # To LangGraph, the tasks that were turned away look like a pause.
        if error is None or isinstance(error, GraphInterrupt):
            self._report(self.outage, on=self.outage)
            raise self.outage from None
        if isinstance(error, Exception):
            self._report(self.outage, on=error)

    def _report(self, outage: Exception, *, on: Exception) -> None:
        run, thread_id = self._run, self._run.ctx.thread_id
        # A subgraph's failure is that of a node in its parent, and is traced as such.
        if not self._nested:
            run.trace_error(START, outages.describe(outage, thread_id))
        on.add_note(outages.advice(outage, thread_id, can_resume=self._nested or self._has_checkpoint))
