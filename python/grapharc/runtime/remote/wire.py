"""Values and exceptions as bytes.

An executor only ever carries bytes of ours. If it unpickled a user's object itself, a failure there
would break a whole process pool, and would name no node.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from multiprocessing.reduction import ForkingPickler
from pkgutil import resolve_name
from traceback import walk_tb
from types import TracebackType
from typing import Any

import cloudpickle
from tblib.pickling_support import pickle_exception, pickle_traceback

from grapharc.runtime.errors import safe_repr

Dumps = Callable[[Any], bytes]


def by_name(value: Any) -> bytes:
    """As a process pool does it: the worker imports functions and classes, with their globals."""
    return bytes(ForkingPickler.dumps(value, pickle.HIGHEST_PROTOCOL))


def by_value(value: Any) -> bytes:
    """As a cluster does it: closures and what `__main__` defines travel whole."""
    data: bytes = cloudpickle.dumps(value)
    return data


class _Homeward(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return pickle_exception(value)
        if isinstance(value, TracebackType):
            return _rebuilt_traceback, pickle_traceback(value)
        if _is_class_of_main(value):
            # Sent by value, it would overwrite the attributes of the class that it was made from.
            return resolve_name, (f"__main__:{value.__qualname__}",)
        return super().reducer_override(value)


def _rebuilt_traceback(
    rebuild: Callable[..., TracebackType], arguments: tuple[Any, ...]
) -> TracebackType | None:
    """Its frames are stand-ins, whose instructions would put the carets under the wrong columns."""
    bare = None
    for frame, line in reversed(list(walk_tb(rebuild(*arguments)))):
        bare = TracebackType(bare, frame, -1, line)
    return bare


def _is_class_of_main(value: Any) -> bool:
    return (
        isinstance(value, type)
        and value.__module__ == "__main__"
        and all(map(str.isidentifier, value.__qualname__.split(".")))
    )


def homeward(value: Any) -> bytes:
    """From a worker to the run. Exceptions keep their tracebacks, causes and notes."""
    buffer = BytesIO()
    _Homeward(buffer).dump(value)
    return buffer.getvalue()


def homeward_error(error: BaseException) -> bytes | None:
    """A part that cannot travel, such as an open connection, is replaced by its `repr`."""
    with suppress(Exception):
        return homeward(error)
    with suppress(Exception):
        _lighten(error, set())
        return homeward(error)
    return None


def _lighten(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for related in (error.__cause__, error.__context__, *members):
        _lighten(related, seen)
    error.args = tuple(map(_or_its_repr, error.args))
    vars(error).update({name: _or_its_repr(value) for name, value in vars(error).items()})


def _or_its_repr(value: object) -> object:
    try:
        homeward(value)
    except Exception:
        return safe_repr(value)
    return value
