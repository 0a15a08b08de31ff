"""Works out writes from two values of a field."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import RemoveMessage

from grapharc._errors import BudgetExceeded
from grapharc._state.reducers import EMPTY, Reducer, is_add_messages, merge
from grapharc._subgraphs.sameness import is_same


def writes_between(reducer: Reducer, before: Any, after: Any) -> list[Any] | None:
    """Writes that `reducer` turns `before` into `after` with, if any are found."""
    if is_add_messages(reducer):
        return _message_writes(merge(reducer, [], [before]), merge(reducer, [], [after]))
    write = _write_between(reducer, before, after)
    return None if write is EMPTY else [write]


def less(reducer: Reducer, given: Any, written: Any) -> Any:
    """`written` without the part that was `given`, which the field that `reducer` reduces has already."""
    if is_add_messages(reducer):
        return _new_items(*(one if isinstance(one, list) else [one] for one in (given, written)))
    if (write := _write_between(reducer, given, written)) is not EMPTY:
        return write
    return next(_additions(given, written), written)


def _write_between(reducer: Reducer, before: Any, after: Any) -> Any:
    for candidate in _candidates(before, after):
        try:
            merged = merge(reducer, before, [candidate])
            if is_same(merged, after) or (candidate is not after and _is_about(merged, after)):
                return candidate
        except BudgetExceeded:
            raise
        except Exception:
            # The reducer has no use for it.
            continue
    return EMPTY


def _candidates(before: Any, after: Any) -> Iterator[Any]:
    """The smallest first, since a write that repeats an old item could undo a sibling's change to it."""
    yield from _additions(before, after)
    if isinstance(before, dict) and isinstance(after, dict):
        with suppress(TypeError):
            yield {key: value - before.get(key, 0) for key, value in _new_entries(before, after).items()}
    if isinstance(before, list | tuple) and isinstance(after, list | tuple):
        # A reducer that keeps a window may have been given an item that it had already.
        yield after[_overlap(before, after) :]
    yield after
    with suppress(TypeError, ValueError):
        yield after - before


def _additions(before: Any, after: Any) -> Iterator[Any]:
    if isinstance(before, list | tuple) and isinstance(after, list | tuple):
        items = _new_items(before, after)
        yield tuple(items) if isinstance(after, tuple) else items
    elif isinstance(before, dict) and isinstance(after, dict):
        yield _new_entries(before, after)
    elif isinstance(before, set | frozenset) and isinstance(after, set | frozenset):
        yield after - before
    elif isinstance(after, str | bytes) and type(before) is type(after) and after[: len(before)] == before:
        yield after[len(before) :]


def _new_items(before: Sequence[Any], after: Sequence[Any]) -> list[Any]:
    if is_same(before, after[: len(before)]):
        return list(after[len(before) :])
    unmatched, new = list(before), []
    for item in after:
        place = next((place for place, old in enumerate(unmatched) if is_same(old, item)), None)
        if place is None:
            new.append(item)
        else:
            del unmatched[place]
    return new


def _new_entries(before: dict[Any, Any], after: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in after.items() if not is_same(before.get(key, EMPTY), value)}


def _overlap(before: Sequence[Any], after: Sequence[Any]) -> int:
    """The length of the longest end of `before` that `after` begins with."""
    sizes = range(min(len(before), len(after)), 0, -1)
    return next((size for size in sizes if is_same(before[-size:], after[:size])), 0)


def _is_about(merged: Any, after: Any) -> bool:
    """Adding back a difference of floats may round."""
    return isinstance(after, float) and math.isclose(merged, after)


def _message_writes(before: list[Any], after: list[Any]) -> list[Any]:
    """A message that has moved is removed and then added again, which spares those that a sibling adds."""
    places, last = {message.id: place for place, message in enumerate(before)}, -1
    staying = {}
    for message in after:
        if (place := places.get(message.id, -1)) <= last:
            break
        staying[message.id], last = before[place], place
    removed = [RemoveMessage(id=name) for name in places if name not in staying]
    changed = [message for message in after if not is_same(staying.get(message.id), message)]
    return [write for write in (removed, changed) if write]
