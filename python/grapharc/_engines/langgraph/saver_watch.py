"""Stops a run whose checkpointer has lost its database.

LangGraph saves in the background, and looks at the outcome only between steps. By itself it would run
the rest of a fan-out unsaved, and then wait out a pool's timeout once for each worker's writes.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

from langgraph.constants import START
from langgraph.errors import GraphInterrupt

from grapharc._execution.run import Run
from grapharc._savers import outages

# FunctionalTasks that fail quickly are still made: a pool may have a new connection for the next one.
_PATIENCE_SECONDS = 1.0
_SYNC_CALLS = frozenset({"get_tuple", "put", "put_writes"})
_ASYNC_CALLS = frozenset({"aget_tuple", "aput", "aput_writes"})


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
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            if outages.is_outage(error):
                self.outage = self.outage or error
                self._seconds_lost += time.monotonic() - started
                self._run.cancel_scope.halt()
            raise
        if method in ("put", "aput"):
            self._has_checkpoint = True

    def __enter__(self) -> None:
        pass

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


class WatchedSaver:
    """Stands in for a saver. It is no subclass, so that it hides none of the saver's own methods."""

    def __init__(self, saver: Any, watch: SaverWatch) -> None:
        self.__wrapped__ = saver
        self._watch = watch
        # A saver with a lock takes one call at a time. Those that queue here instead can be turned back.
        takes_turns = hasattr(saver, "lock")
        self._turn = threading.Lock() if takes_turns else nullcontext()
        self._async_turn = asyncio.Lock() if takes_turns else nullcontext()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name in _SYNC_CALLS:
            return self._watching(name, found)
        return self._awatching(name, found) if name in _ASYNC_CALLS else found

    def with_allowlist(self, allowlist: Any) -> WatchedSaver:
        return WatchedSaver(self.__wrapped__.with_allowlist(allowlist), self._watch)

    def _watching(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._turn, self._watch.calling(name):
                return method(*args, **kwargs)

        return call

    def _awatching(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        async def call(*args: Any, **kwargs: Any) -> Any:
            async with self._async_turn:
                with self._watch.calling(name):
                    return await method(*args, **kwargs)

        return call


def unwatched(saver: Any) -> Any:
    return saver.__wrapped__ if type(saver) is WatchedSaver else saver
