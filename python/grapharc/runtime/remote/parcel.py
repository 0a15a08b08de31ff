"""What an executor is handed, and what it hands back. Nothing is pickled unless the executor pickles."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from grapharc.runtime.errors import RemoteNodeError, safe_repr
from grapharc.runtime.remote.allowance import Spend
from grapharc.runtime.remote.visit import Report, Visit
from grapharc.runtime.remote.wire import Wire


class SealedReport(NamedTuple):
    """The spend travels apart, so it arrives even when the rest cannot."""

    node: str
    spend: Spend
    # The result and the chunks.
    product: bytes
    error: bytes | None
    # The error as Python prints it.
    printed: str | None

    @classmethod
    def of(cls, node: str, report: Report, wire: Wire) -> "SealedReport":
        error = report.error
        try:
            product = wire.reply((report.returned, report.chunks))
        except Exception as cause:
            product = wire.reply((None, ()))
            error = error or _failure(f"the result of node {node!r} cannot be sent back", cause)
        if error is None:
            return cls(node, report.spend, product, None, None)
        printed = "".join(traceback.format_exception(error))
        return cls(node, report.spend, product, wire.reply_error(error), printed)

    def open(self, wire: Wire) -> Report:
        error = None if self.printed is None else self._open_error(wire)
        try:
            returned, chunks = wire.read_reply(self.product)
        except Exception as cause:
            error = error or _failure(f"the result of node {self.node!r} cannot be unpickled", cause)
            returned, chunks = None, ()
        return Report(self.spend, returned, error, chunks)

    def _open_error(self, wire: Wire) -> BaseException:
        try:
            error: BaseException = wire.read_reply(self.error or b"")
        except Exception:
            return RuntimeError(f"node {self.node!r} raised an error that cannot be rebuilt:\n{self.printed}")
        return error


class Parcel:
    def __init__(self, visit: Visit, wire: Wire) -> None:
        # Dask names the task after it.
        self.__name__ = visit.node
        self.wire = wire
        self._visit = visit
        self._sealed: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
        self._refusal: RemoteNodeError | None = None

    def __call__(self) -> Report:
        return self._visit.perform()

    def __dask_tokenize__(self) -> str:
        """Dask would run equal calls only once, and answer a retry with the first attempt's result."""
        return uuid4().hex

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self._sealed is None:
            try:
                sealed = self.wire.send(self._visit)
                self._sealed = partial, (_perform_sealed, self._visit.node, type(self.wire), sealed)
            except Exception as cause:
                # Each executor has its own way of wrapping or logging an error here, so it gets a no-op.
                self._refusal = _failure(f"{self._culprit()} cannot be sent to its executor", cause)
                self._refusal.add_note(self.wire.advice)
                self._sealed = partial, (bool,)
        return self._sealed

    def check(self) -> None:
        """Raise if the executor has asked for a pickle, and there is none."""
        if self._refusal is not None:
            raise self._refusal

    def _culprit(self) -> str:
        try:
            self.wire.send(self._visit.body)
        except Exception:
            return f"the body of node {self._visit.node!r}"
        return f"the input of node {self._visit.node!r}"


def _perform_sealed(node: str, kind: type[Wire], sealed: bytes) -> SealedReport:
    wire = kind()
    try:
        visit: Visit = wire.receive(sealed)
    except Exception as cause:
        error = _failure(f"the body or input of node {node!r} cannot be unpickled on the worker", cause)
        return SealedReport.of(node, Report(Spend(), error=error), wire)
    return SealedReport.of(node, visit.perform(), wire)


def _failure(what: str, cause: Exception) -> RemoteNodeError:
    error = RemoteNodeError(f"{what}: {safe_repr(cause)}")
    error.__cause__ = cause
    return error
