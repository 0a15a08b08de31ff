"""An update that has several writes to a field, as that of a subgraph may."""

import operator
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from grapharc._langgraph.config import CheckedWrites, send_writes
from grapharc._state.fields import Field, ReducedField, Stored
from grapharc._state.reducers import EMPTY, merge, overwritten
from grapharc._state.schema import StateSchema
from grapharc.observe._values import OVERWRITE_KEY, SERIES_KEY


class WriteSeries:
    def __init__(self, writes: dict[str, list[Any]]) -> None:
        self._writes = writes

    def check(self, schema: StateSchema, who: str, allowed: frozenset[str], stored: Stored) -> dict[str, Any]:
        """Check each write, and give all of them as the trace shows them."""
        for name, writes in self._writes.items():
            field = schema.fields[name]
            state = _StateSoFar(field, stored)
            for write in writes:
                state.writes.append(schema.checked({name: write}, who, allowed, state)[name])
            self._writes[name] = _joined(field, state.writes)
        return {name: traced(writes) for name, writes in self._writes.items()}

    def send(self, schema: StateSchema) -> dict[str, Any]:
        """An update has one write for a field, so the others are pushed ahead of the one that this gives."""
        ahead = CheckedWrites(
            (name, schema.storable({name: write})[name])
            for name, writes in self._writes.items()
            for write in writes[:-1]
        )
        update = schema.storable({name: writes[-1] for name, writes in self._writes.items()})
        if ahead:
            send_writes(ahead)
        return update


class _StateSoFar:
    """The stored state after the earlier writes. Few checks ask for it."""

    def __init__(self, field: Field, stored: Stored) -> None:
        self.writes: list[Any] = []
        self._field = field
        self._stored = stored
        self._values: Mapping[str, Any] | None = None
        self._merged = 0

    def __call__(self) -> Mapping[str, Any]:
        field, values = self._field, self._stored() if self._values is None else self._values
        if isinstance(field, ReducedField) and (writes := self.writes[self._merged :]):
            values = {**values, field.name: merge(field.reducer, values.get(field.name, EMPTY), writes)}
        self._values, self._merged = values, len(self.writes)
        return values


def _joined(field: Field, writes: list[Any]) -> list[Any]:
    """As one write, where that is known to have the effect of all of them."""
    kind = type(writes[0])
    if (
        len(writes) == 1
        or not isinstance(field, ReducedField)
        or any(type(one) is not kind for one in writes)
    ):
        return writes
    if field.reducer is add_messages and kind is list:
        messages = [message for write in writes for message in write]
        return [messages] if _are_independent(messages) else writes
    is_associative = field.reducer in (operator.add, operator.iadd, operator.or_, operator.ior) and (
        kind in (list, tuple, dict, set) or (kind in (str, int) and field.annotation is kind)
    )
    return [merge(field.reducer, writes[0], writes[1:])] if is_associative else writes


def _are_independent(messages: list[Any]) -> bool:
    """Within one write, `add_messages` treats a repeated id and what follows a wipe in ways of its own."""
    if not all(isinstance(message, BaseMessage) for message in messages):
        return False
    ids = [message.id for message in messages if message.id is not None]
    removed = [message.id for message in messages if isinstance(message, RemoveMessage)]
    return len(set(ids)) == len(ids) and REMOVE_ALL_MESSAGES not in removed[:-1]


def traced(writes: list[Any]) -> Any:
    if len(writes) > 1:
        return {SERIES_KEY: writes}
    return writes[0] if (value := overwritten(writes[0])) is EMPTY else {OVERWRITE_KEY: value}
