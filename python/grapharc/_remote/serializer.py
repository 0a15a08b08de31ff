"""One call's values as bytes, to a worker and back.

An executor only ever carries bytes of ours. If it unpickled a user's object itself, a failure there
would break a whole process pool, and would name no node.
"""

import importlib
import pickle
from contextlib import suppress
from io import BytesIO
from multiprocessing.reduction import ForkingPickler
from types import TracebackType
from typing import Any, NoReturn

import cloudpickle

from grapharc._remote.exceptions import lighten, reduce_error, reduce_traceback


class Serializer:
    """Pickles by name, as a process pool does: the worker imports functions and classes."""

    # What to try when something cannot be pickled.
    advice = "A process pool needs functions and classes that are defined at the top of a module"

    def __init__(self) -> None:
        # Those that went out by value. Returned by value too, they would overwrite the originals' attributes.
        self._classes: list[type] = []

    def send(self, value: Any) -> bytes:
        buffer = BytesIO()
        pickler = self._request_pickler(buffer)
        pickler.dump(value)
        pickler.dump(tuple(self._classes))
        return buffer.getvalue()

    def receive(self, data: bytes) -> Any:
        unpickler = pickle.Unpickler(BytesIO(data))
        value = unpickler.load()
        self._classes = list(unpickler.load())
        return value

    def reply(self, value: Any) -> bytes:
        buffer = BytesIO()
        self._reply_pickler(buffer).dump(value)
        return buffer.getvalue()

    def reply_error(self, error: BaseException) -> bytes | None:
        with suppress(Exception):
            if not self._can_reply(error):
                lighten(error, self._can_reply, set())
            return self.reply(error)
        return None

    def read_reply(self, data: bytes) -> Any:
        return _ReplyReader(data, self._classes).load()

    def _can_reply(self, value: object) -> bool:
        try:
            self.reply(value)
        except Exception:
            return False
        return True

    def _request_pickler(self, buffer: BytesIO) -> pickle.Pickler:
        return ForkingPickler(buffer, pickle.HIGHEST_PROTOCOL)

    def _reply_pickler(self, buffer: BytesIO) -> pickle.Pickler:
        return _ReplyByName(buffer, pickle.HIGHEST_PROTOCOL)


class CloudSerializer(Serializer):
    """Pickles as a cluster does: closures and what `__main__` defines travel whole."""

    advice = "Open connections, locks and the like must be made inside the body"

    def _request_pickler(self, buffer: BytesIO) -> pickle.Pickler:
        return _RequestByValue(buffer, self._classes)

    def _reply_pickler(self, buffer: BytesIO) -> pickle.Pickler:
        return _ReplyByValue(buffer, self._classes)


def _reduce_failure(value: Any) -> Any:
    if isinstance(value, BaseException):
        return reduce_error(value)
    return reduce_traceback(value) if isinstance(value, TracebackType) else NotImplemented


class _ReplyByName(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        return _reduce_failure(value)


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would copy a class of ours if the public module that it names is not imported.
        if isinstance(value, type) and str(value.__module__).startswith("grapharc."):
            importlib.import_module(value.__module__)
        return super().reducer_override(value)


class _RequestByValue(_ByValue):
    def __init__(self, buffer: BytesIO, classes: list[type]) -> None:
        super().__init__(buffer)
        self._classes = classes

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            self._classes.append(value)
        return reduced


class _ReplyByValue(_ByValue):
    def __init__(self, buffer: BytesIO, classes: list[type]) -> None:
        super().__init__(buffer)
        self._places = {id(kind): place for place, kind in enumerate(classes)}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._places:
            return _class_sent, (self._places[id(value)],)
        reduced = _reduce_failure(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _class_sent(place: int) -> NoReturn:
    """Only a name in a pickle, which `_ReplyReader` resolves."""
    raise pickle.UnpicklingError("a reply can only be read by the serializer that sent its call")


class _ReplyReader(pickle.Unpickler):
    def __init__(self, data: bytes, classes: list[type]) -> None:
        super().__init__(BytesIO(data))
        self._classes = classes

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._classes.__getitem__ if found is _class_sent else found
