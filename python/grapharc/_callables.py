"""What the runtime reads off a user's function."""

import inspect
import typing
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def is_async(fn: object) -> bool:
    """Whether `fn` is an `async def` function, or an object with an `async def __call__`."""
    while isinstance(fn, partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or (
        callable(fn) and inspect.iscoroutinefunction(type(fn).__call__)
    )


def parameters(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return []


def leaves_open(fn: Callable[..., Any], keyword: str) -> bool:
    """Whether no partial around `fn` binds `keyword`, and every decorator accepts it."""
    while True:
        if isinstance(fn, partial):
            if keyword in fn.keywords:
                return False
            fn = fn.func
        elif not hasattr(fn, "__wrapped__"):
            return True
        elif _accepts(fn, keyword):
            fn = fn.__wrapped__
        else:
            return False


def _accepts(wrapper: Callable[..., Any], keyword: str) -> bool:
    try:
        inspect.signature(wrapper, follow_wrapped=False).bind_partial(**{keyword: None})
    except TypeError:
        return False
    except ValueError:
        # One that is written in C has no signature, and passes everything on.
        pass
    return True


def takes_two_arguments(fn: Callable[..., Any]) -> bool:
    """Whether `fn` names a second positional parameter, or a first one and then `*args`."""
    kinds = [parameter.kind for parameter in parameters(fn)]
    return len(kinds) >= 2 and kinds[1] in (*_POSITIONAL, inspect.Parameter.VAR_POSITIONAL)


def looks_like_reducer(item: Any) -> bool:
    """Of an item in `Annotated`. A constraint or a validator is an object, even if it is callable."""
    return (inspect.isroutine(item) or isinstance(item, partial)) and takes_two_arguments(item)


def first_annotation(fn: Callable[..., Any]) -> object:
    first = parameters(fn)[:1]
    return annotation_of(fn, first[0].name) if first else None


def return_annotation(fn: Callable[..., Any]) -> object:
    return annotation_of(fn, "return")


def annotation_of(fn: Callable[..., Any], name: str) -> object:
    """One annotation, or None. It is resolved alone, so that a broken neighbour does not hide it."""
    while isinstance(fn, partial):
        fn = fn.func
    function = inspect.unwrap(fn if inspect.isroutine(fn) else type(fn).__call__)
    try:
        holder = SimpleNamespace(__annotations__={name: function.__annotations__[name]})
        return typing.get_type_hints(holder, function.__globals__)[name]
    except Exception:
        return None
