"""Turns what a child graph wrote into the writes of its node in the parent."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite
from pydantic import ValidationError

from grapharc._errors import StateTypeError
from grapharc._execution.write_series import WriteSeries
from grapharc._langgraph.config import read_state
from grapharc._langgraph.tasks import is_worker
from grapharc._state.reducers import EMPTY, is_add_messages, merge, overwritten
from grapharc._state.schema import StateSchema
from grapharc._subgraphs.channels import reducer_of, start_of
from grapharc._subgraphs.difference import less, writes_between
from grapharc._subgraphs.journal import Record
from grapharc._subgraphs.sameness import is_same

Values = Mapping[str, Any]


class Handover:
    def __init__(self, who: str, parent: StateSchema, writes: Collection[str], channels: Values) -> None:
        """`channels` are the child's."""
        self._who = who
        self._parent = parent
        self._channels = channels
        self.names = [name for name in parent.fields if name in writes]
        self._reducers = {
            name: reducer for name in self.names if (reducer := reducer_of(parent.view.channels.get(name)))
        }
        self._child_reducers = {
            name: reducer for name in self._reducers if (reducer := reducer_of(channels.get(name)))
        }

    def passed_in(self) -> list[str]:
        """From inside the node: the fields in which the child may write back the parent's own state."""
        names = [name for name in self._reducers if name not in self._child_reducers]
        return [] if not names or is_worker(get_config()) else names

    def inferred(self, before: Values, after: Values) -> Record:
        """The last resort, where no record was kept."""
        record = Record()
        for name in self.names:
            old = before[name] if name in before else start_of(self._channels.get(name))
            if name not in after or is_same(old, after[name]):
                continue
            if name not in self._child_reducers:
                record.add(name, ())
            elif before.get(name) is None:
                record.add(name, [after[name]])
            elif (writes := writes_between(self._child_reducers[name], old, after[name])) is not None:
                record.add(name, writes)
            else:
                raise StateTypeError(
                    f"{self._who} changed {name!r} in a way that no write to its reducer is known to give; "
                    "give add_subgraph an output="
                )
        return record

    def update(self, record: Record, given: Values, result: Values) -> WriteSeries:
        given, passed_in = {**given, **record.given}, self.passed_in()
        series: dict[str, list[Any]] = {}
        for name in self.names:
            if name not in record.writes:
                continue
            if name in self._child_reducers:
                series[name] = self._replayed(name, record.writes[name], result.get(name))
            elif name in passed_in and name in result and given.get(name) is not None:
                series[name] = [less(self._reducers[name], given[name], result[name])]
            elif name in result:
                series[name] = [result[name]]
        return WriteSeries({name: writes for name, writes in series.items() if writes})

    def _replayed(self, name: str, writes: list[Any], final: Any) -> list[Any]:
        reducer = self._reducers[name]
        value = overwritten(writes[0]) if writes else EMPTY
        if is_add_messages(reducer):
            writes = _without_idle_removals(name, writes)
        if value is EMPTY:
            return writes
        # In the parent's one step an `Overwrite` would void the writes after it, so it takes them in.
        if later := [self._typed(name, write, type(final)) for write in writes[1:]]:
            value = merge(reducer, self._typed(name, value, type(final)), later)
        return [Overwrite(value)]

    def _typed(self, name: str, write: Any, kind: type) -> Any:
        """A saver may have made a list of a tuple, and strict state records a write unconverted."""
        if not isinstance(write, kind):
            with suppress(ValidationError, TypeError):
                return self._parent.fields[name].validate_type(write)
        return write


def _without_idle_removals(name: str, writes: list[Any]) -> list[Any]:
    """`add_messages` refuses to remove a message that only the child's input had."""
    if not any(isinstance(one, RemoveMessage) for write in writes for one in _messages(write)):
        return writes
    present = _ids(read_state(get_config(), [name]).get(name))
    kept = []
    for write in writes:
        if (value := overwritten(write)) is not EMPTY:
            present = _ids(value)
            kept.append(write)
            continue
        present |= _ids(write)
        messages = [
            one
            for one in _messages(write)
            if not isinstance(one, RemoveMessage) or one.id in present or one.id == REMOVE_ALL_MESSAGES
        ]
        kept.append(messages)
    return kept


def _messages(write: Any) -> list[Any]:
    return write if isinstance(write, list) else [write]


def _ids(write: Any) -> set[str | None]:
    return {
        one.id if isinstance(one, BaseMessage) else one.get("id")
        for one in _messages(write)
        if isinstance(one, BaseMessage | dict) and not isinstance(one, RemoveMessage)
    }
