"""What an executor is handed, and what it hands back. Nothing is pickled unless the executor pickles."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from grapharc._errors import RemoteNodeError, safe_repr
from grapharc._remote.budget import Usage
from grapharc._remote.request import RemoteRequest, RemoteResult
from grapharc._remote.serializer import Serializer


class PickledResult(NamedTuple):
    """The spend and what was observed travel apart, so they arrive even when the rest cannot."""

    node: str
    usage: Usage
    # The result and the chunks.
    product: bytes
    error: bytes | None
    # The error as Python prints it.
    printed: str | None
    observed: Any

    @classmethod
    def of(cls, node: str, result: RemoteResult, serializer: Serializer) -> "PickledResult":
        error = result.error
        try:
            product = serializer.reply((result.returned, result.chunks))
        except Exception as cause:
            product = serializer.reply((None, ()))
            error = error or _failure(f"the result of node {node!r} cannot be sent back", cause)
        if error is None:
            return cls(node, result.usage, product, None, None, result.observed)
        printed = "".join(traceback.format_exception(error))
        return cls(node, result.usage, product, serializer.reply_error(error), printed, result.observed)

    def open(self, serializer: Serializer) -> RemoteResult:
        error = None if self.printed is None else self._open_error(serializer)
        try:
            returned, chunks = serializer.read_reply(self.product)
        except Exception as cause:
            error = error or _failure(f"the result of node {self.node!r} cannot be unpickled", cause)
            returned, chunks = None, ()
        return RemoteResult(self.usage, returned, error, chunks)

    def _open_error(self, serializer: Serializer) -> BaseException:
        try:
            error: BaseException = serializer.read_reply(self.error or b"")
        except Exception:
            return RuntimeError(f"node {self.node!r} raised an error that cannot be rebuilt:\n{self.printed}")
        return error


class PickledCall:
    def __init__(self, request: RemoteRequest, serializer: Serializer) -> None:
        # Dask names the task after it.
        self.__name__ = request.node
        self.serializer = serializer
        self._request = request
        self._reduced: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
        self._refusal: RemoteNodeError | None = None

    def __call__(self) -> RemoteResult:
        return self._request.perform()

    def __dask_tokenize__(self) -> str:
        """Dask would run equal calls only once, and answer a retry with the first attempt's result."""
        return uuid4().hex

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self._reduced is None:
            try:
                payload = self.serializer.send(self._request)
                self._reduced = (
                    partial,
                    (_perform_pickled, self._request.node, type(self.serializer), payload),
                )
            except Exception as cause:
                # Each executor has its own way of wrapping or logging an error here, so it gets a no-op.
                self._refusal = _failure(f"{self._culprit()} cannot be sent to its executor", cause)
                self._refusal.add_note(self.serializer.advice)
                self._reduced = partial, (bool,)
        return self._reduced

    def check(self) -> None:
        """Raise if the executor has asked for a pickle, and there is none."""
        if self._refusal is not None:
            raise self._refusal

    def _culprit(self) -> str:
        try:
            self.serializer.send(self._request.body)
        except Exception:
            return f"the body of node {self._request.node!r}"
        return f"the input of node {self._request.node!r}"


def _perform_pickled(node: str, kind: type[Serializer], payload: bytes) -> PickledResult:
    serializer = kind()
    try:
        request: RemoteRequest = serializer.receive(payload)
    except Exception as cause:
        error = _failure(f"the body or input of node {node!r} cannot be unpickled on the worker", cause)
        return PickledResult.of(node, RemoteResult(Usage(), error=error), serializer)
    return PickledResult.of(node, request.perform(), serializer)


def _failure(what: str, cause: Exception) -> RemoteNodeError:
    error = RemoteNodeError(f"{what}: {safe_repr(cause)}")
    error.__cause__ = cause
    return error
