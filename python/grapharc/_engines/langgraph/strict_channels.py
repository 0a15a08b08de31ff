"""Strict state on LangGraph, which hands each channel its writes alone.

The channels of one state therefore collect their writes in a shared `Group`, which validates them
together when a value is first asked for. That is before the step's checkpoint is made.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import local
from typing import Any, Self

from langgraph.channels import BaseChannel, LastValue
from langgraph.errors import EmptyChannelError

from grapharc._engines.langgraph.run_state import RunState
from grapharc._execution.refusal import refuse_step
from grapharc._state.stored_form import Keeps
from grapharc._state.strict import InvalidState, StrictSchema

# The run that LangGraph is advancing. Without one it is only reading or editing a thread.
current_run: ContextVar[RunState | None] = ContextVar("grapharc_strict_run", default=None)
# What the saver of an edit keeps exactly. A run has its own.
_edit_keeps: ContextVar[Keeps] = ContextVar("grapharc_strict_edit", default=None)
# LangGraph makes a state's channels one after the other, with no pause between them.
_making = local()


@contextmanager
def advancing(run: RunState | None) -> Iterator[None]:
    previous = current_run.get()
    current_run.set(run)
    try:
        yield
    finally:
        current_run.set(previous)


@contextmanager
def editing(keeps: Keeps) -> Iterator[None]:
    token = _edit_keeps.set(keeps)
    try:
        yield
    finally:
        _edit_keeps.reset(token)


class Group:
    def __init__(self, schema: StrictSchema, run: RunState | None, *, is_preview: bool = False) -> None:
        self.schema = schema
        self.run = run
        self.is_preview = is_preview
        self.values: dict[str, Any] = {}
        self.writes: dict[str, Sequence[Any]] = {}
        # Fields that changed without a write, by a default or a model validator.
        self.changed: set[str] = set()
        self.failure: Exception | None = None
        # Fields that the class has gained since the thread was stored.
        self.added: set[str] = set()

    def restore(self) -> None:
        """Once every channel has put in what was stored for it."""
        self.added = self.schema.fields.keys() - self.values.keys()
        self.values = self.schema.stored_form.restore(self.values)
        if self.run is not None:
            self.run.settled = self.values

    def settle(self, *, even_without_writes: bool = False) -> dict[str, Any]:
        if self.failure is not None:
            raise self.failure
        if not self.writes and not (even_without_writes and len(self.values) < len(self.schema.fields)):
            return self.values
        run, before, (writes, self.writes) = self.run, self.values, (self.writes, {})
        try:
            self.values = self.schema.settle(before, writes, run.trusted if run else None)
        except InvalidState as invalid:
            if self.is_preview:
                self.values = self.schema.unvalidated(before, writes)
            elif run is not None:
                self.failure = refuse_step(run.run, invalid, run.writers)
                raise self.failure from invalid.__cause__
            # A reader sees the thread as it was before the step that was refused.
            return self.values
        self.changed = {
            name for name, value in self.values.items() if name not in before or before[name] is not value
        }
        if run is not None and not self.is_preview:
            run.writers.clear()
            run.settled = self.values
            if writes:
                # The input is the first thing that a run applies.
                run.trusted = None
        return self.values


class StrictChannel(BaseChannel[Any, Any, Any]):
    __slots__ = ("_group", "_is_first")

    def __init__(self, group: Group, name: str) -> None:
        super().__init__(group.schema.fields[name].annotation, name)
        self._group = group
        self._is_first = name == next(iter(group.schema.fields))

    @property
    def ValueType(self) -> Any:
        return self.typ

    UpdateType = ValueType

    def from_checkpoint(self, checkpoint: Any) -> Self:
        if self._is_first:
            _making.group = Group(self._group.schema, current_run.get())
        # The stock channel knows how LangGraph says 'nothing stored'.
        stock: LastValue[Any] = LastValue(Any).from_checkpoint(checkpoint)
        if stock.is_available():
            _making.group.values[self.key] = stock.get()
        return self._in_new_group()

    def copy(self) -> Self:
        if self._is_first:
            _making.group = Group(self._group.schema, self._group.run, is_preview=True)
            _making.group.values = self._group.settle()
        return self._in_new_group()

    def _in_new_group(self) -> Self:
        group: Group = _making.group
        if self.key == next(reversed(group.schema.fields)):
            del _making.group
            if group.values and not group.is_preview:
                group.restore()
        return type(self)(group, self.key)

    def update(self, values: Sequence[Any]) -> bool:
        group = self._group
        if values:
            if self.key in group.writes:
                group.settle()
            group.writes[self.key] = values
            if len(group.writes) == len(group.schema.fields) and not group.is_preview:
                # No channel is left to be told that the step did not write it.
                group.settle()
            return True
        if group.is_preview:
            return False
        # LangGraph tells the channels that a step did not write last, so every write is in by now.
        group.settle(even_without_writes=True)
        was_changed = self.key in group.changed or self.key in group.added
        group.changed.discard(self.key)
        group.added.discard(self.key)
        return was_changed

    def checkpoint(self) -> Any:
        group, value = self._group, super().checkpoint()
        keeps = _edit_keeps.get() if group.run is None else group.run.keeps
        return group.schema.stored_form.encode(self.key, value, keeps)

    def is_available(self) -> bool:
        """Only a stored thread can lack a field: a required one that the class has gained since."""
        group = self._group
        return self.key in group.values or self.key in group.writes or not group.values

    def get(self) -> Any:
        try:
            return self._group.settle(even_without_writes=self._group.is_preview)[self.key]
        except KeyError:
            raise EmptyChannelError from None
