"""Works out what a child graph wrote to a field, from what it was given and what it ended with."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import RemoveMessage

from grapharc._state.reducers import EMPTY, Reducer, is_add_messages, merge


def write_between(reducer: Reducer, before: Any, after: Any) -> Any:
    """A write that `reducer` turns `before` into `after` with, or `EMPTY` if none is found."""
    if is_add_messages(reducer):
        return _message_changes(merge(reducer, [], [before]), merge(reducer, [], [after]))
    for candidate in _candidates(before, after):
        with suppress(Exception):
            if _is_about(merge(reducer, before, [candidate]), after):
                return candidate
    return EMPTY


def is_same(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except ValueError:
        # An array has no single truth value.
        return False


def _message_changes(before: list[Any], after: list[Any]) -> list[Any]:
    given, kept = {message.id: message for message in before}, {message.id for message in after}
    changed = [message for message in after if given.get(message.id) != message]
    return [*(RemoveMessage(id=name) for name in given if name not in kept), *changed]


def _candidates(before: Any, after: Any) -> Iterator[Any]:
    if isinstance(after, list | tuple | str):
        yield after[len(before) :]
    if isinstance(after, dict):
        changed = [key for key in after if key not in before or not is_same(before[key], after[key])]
        yield {key: after[key] for key in changed}
        with suppress(TypeError):
            yield {key: after[key] - before.get(key, 0) for key in changed}
    with suppress(TypeError):
        yield after - before
    yield after


def _is_about(merged: Any, after: Any) -> bool:
    return math.isclose(merged, after) if isinstance(after, float) else is_same(merged, after)
