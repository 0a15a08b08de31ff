"""Whether one value is a copy of another, also where `==` cannot say."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_SCALARS = frozenset({str, bytes, int, bool, type(None)})


def is_same(first: Any, second: Any) -> bool:
    try:
        return _is_same(first, second, {})
    except RecursionError:
        return False


def _is_same(first: Any, second: Any, met: dict[tuple[int, int], object]) -> bool:
    if first is second or _is_equal(first, second):
        return True
    # A saver may give a tuple back as a list.
    are_sequences = isinstance(first, list | tuple) and isinstance(second, list | tuple)
    if not are_sequences and (type(first) is not type(second) or type(first) in _SCALARS):
        return False
    if isinstance(first, float):
        return first != first and second != second
    if (id(first), id(second)) in met:
        return True
    # The entry keeps both alive, and so their ids taken.
    met[id(first), id(second)] = first, second
    if are_sequences:
        return len(first) == len(second) and all(
            _is_same(one, other, met) for one, other in zip(first, second, strict=True)
        )
    if type(first) is dict:
        return first.keys() == second.keys() and all(_is_same(first[key], second[key], met) for key in first)
    parts, others = _parts(first), _parts(second)
    return parts is not None and _is_same(parts, others, met)


def _is_equal(first: Any, second: Any) -> bool:
    # An array has no single truth value.
    with suppress(TypeError, ValueError, RuntimeError):
        return bool(first == second)
    return False


def _parts(value: Any) -> list[Any] | None:
    """What a copy of it is made from."""
    with suppress(TypeError, AttributeError):
        if isinstance(parts := value.__reduce_ex__(4), tuple):
            return [list(part) if isinstance(part, Iterator) else part for part in parts]
    return None
