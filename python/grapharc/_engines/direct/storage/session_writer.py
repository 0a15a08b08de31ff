"""Makes a run's writes through a session of our own saver, which has its own queue and thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from grapharc._savers.writer import InlineWriter, Operation, Patience, Watch, awaited_mark, blocking_mark
from grapharc._waits import Signal
from grapharc.checkpoint._session import Session


class SessionWriter(InlineWriter):
    _has_checkpoint = False

    def __init__(self, session: Session, watch: Watch, loop: asyncio.AbstractEventLoop | None) -> None:
        super().__init__(session, watch)
        self._loop = loop
        session.on_error(self._note_failed_commit)

    def _notify(self, callback: Callable[[], object], *, is_urgent: bool = True) -> None:
        self._saver.committer.notify(callback, self._loop, is_urgent=is_urgent)

    def submit(self, operation: Operation) -> None:
        if not isinstance(operation, tuple):
            self._saver.sync()
            self._notify(operation)
            return
        super().submit(operation)
        if not self._has_checkpoint and operation[0] == "put":
            self._has_checkpoint = True
            self._saver.committer.notify(self._note_first_commit, is_urgent=False)

    def _note_first_commit(self) -> None:
        if self.error is None:
            with self._watch("put"):
                pass

    def _note_failed_commit(self, error: Exception) -> None:
        self._note("put", error)
        with suppress(Exception), self._watch("put"):
            raise error

    def mark(self) -> Callable[..., Any]:
        if self._loop is not None:
            return awaited_mark(self._loop, self._notify)
        reached = Signal()
        self._notify(reached.set, is_urgent=False)

        def wait(patience: Patience) -> bool:
            if patience is not None and self._saver.committer.may_be_waited_for():
                return reached.is_set or blocking_mark(self._notify)(patience)
            if not reached.is_set:
                self._saver.committer.commit_here()
            return True

        return wait

    def finish(self, *, has_failed: bool) -> None:
        self._saver.finish(has_failed=has_failed or self.error is not None)

    def close(self) -> None:
        self._saver.on_error(None)
