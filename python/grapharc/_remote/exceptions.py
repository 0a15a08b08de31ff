"""Pickles an exception whole: its traceback, cause and attributes, whatever its constructor takes."""

from collections.abc import Callable
from inspect import isfunction
from traceback import walk_tb
from types import TracebackType
from typing import Any

from tblib.pickling_support import pickle_traceback

from grapharc._errors import safe_repr

_LINKS = ("__cause__", "__context__", "__suppress_context__", "__traceback__")


def reduce_error(error: BaseException) -> tuple[Any, ...]:
    kind = type(error)
    reduced: Any = error.__reduce__()
    make, args, state = (*reduced, None)[:3]
    attributes = {name: getattr(error, name) for name in (*_LINKS, "__notes__") if hasattr(error, name)}
    if not isfunction(kind.__reduce__) and make is kind:
        make, args = _without_own_init, (kind, args)
        stock = object.__getstate__(error)
        slots = stock[1] if isinstance(stock, tuple) else {}
        attributes, state = (state or {}) | slots | attributes, None
    return make, args, (state, attributes), None, None, _restore


def _without_own_init(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    """A class's `__init__` often takes other arguments than it passes on to its base."""
    error = kind.__new__(kind, *args)
    bases: list[Any] = [base for base in kind.__mro__ if issubclass(base, BaseException)]
    next(base for base in bases if not isfunction(base.__init__)).__init__(error, *args)
    return error


def _restore(error: BaseException, parts: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = parts
    if state:
        error.__setstate__(state)
    for name, value in attributes.items():
        object.__setattr__(error, name, value)


def reduce_traceback(traceback: TracebackType) -> tuple[Any, ...]:
    return _rebuilt_traceback, pickle_traceback(traceback)


def _rebuilt_traceback(rebuild: Callable[..., TracebackType], args: tuple[Any, ...]) -> TracebackType | None:
    """Its frames are stand-ins, whose instructions would put the carets under the wrong columns."""
    bare = None
    for frame, line in reversed(list(walk_tb(rebuild(*args)))):
        bare = TracebackType(bare, frame, -1, line)
    return bare


def lighten(error: BaseException, can_travel: Callable[[object], bool], seen: set[int]) -> None:
    """Replace each part that cannot travel, such as an open connection, by its `repr`."""
    if id(error) in seen:
        return
    seen.add(id(error))
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        lighten(member, can_travel, seen)
    for link in ("__cause__", "__context__"):
        if (related := getattr(error, link)) is not None:
            lighten(related, can_travel, seen)
            if not can_travel(related):
                object.__setattr__(error, link, RuntimeError(safe_repr(related)))

    def light(value: object) -> object:
        return value if can_travel(value) else safe_repr(value)

    object.__setattr__(error, "args", tuple(map(light, error.args)))
    vars(error).update({name: light(value) for name, value in vars(error).items()})
