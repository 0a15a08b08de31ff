"""The record of what a child graph's nodes write. Either engine keeps it as the writes land.

A checkpoint stores only the part since the checkpoint before it, so a step costs what it wrote.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple

from grapharc._langgraph.checkpoints import (
    INTERRUPT,
    JOURNAL_HEAD,
    JOURNAL_TAIL,
    OVERWRITE,
    Write,
    with_message_ids,
)
from grapharc._state.reducers import EMPTY, overwritten
from grapharc._state.schema import StateSchema
from grapharc._state.stored_form import Keeps
from grapharc._state.strict import StrictSchema
from grapharc._subgraphs.channels import reducer_of


@dataclass(slots=True)
class Record:
    """What was written over some steps."""

    # By field, in the order in which they landed. Only the first can be an `Overwrite`.
    # A field without a reducer has an empty list, since the state holds its last write.
    writes: dict[str, list[Any]] = field(default_factory=dict)
    # Some fields as the child's input left them, with None for one that it did not have.
    given: dict[str, Any] = field(default_factory=dict)

    def add(self, name: str, writes: Sequence[Any]) -> None:
        if writes and overwritten(writes[0]) is not EMPTY:
            self.writes[name] = list(writes)
        else:
            self.writes.setdefault(name, []).extend(writes)

    def extend(self, later: "Record") -> None:
        self.given |= later.given
        for name, writes in later.writes.items():
            self.add(name, writes)


class Journal:
    # The checkpoint that the run loaded, if there was one.
    loaded: RunnableConfig | None = None

    def __init__(self, schema: StateSchema, kept_inputs: Collection[str] = ()) -> None:
        """`kept_inputs` are the fields whose input the parent will need, maybe in another process."""
        self.schema = schema
        self.kept_inputs = kept_inputs
        # Of this run alone, which is all there is if the run began with the input.
        self.record = Record()
        self.has_input = False
        # The channel that the next checkpoint has its entry in.
        self.channel = JOURNAL_TAIL
        self._unsaved = Record()
        self._reduced = {name for name, channel in schema.view.channels.items() if reducer_of(channel)}
        self._form = schema.stored_form if isinstance(schema, StrictSchema) else None

    def note_loaded(self, saved: CheckpointTuple | None) -> None:
        if saved is not None and self.loaded is None:
            self.loaded = saved.config

    def named(self, writes: Sequence[Write]) -> list[Write]:
        """With an id on each message, or the child's reducer and the parent's would each make one up."""
        return with_message_ids(self.schema.view.channels, writes)

    def note_input(self, given: dict[str, Any]) -> None:
        """The child begins, with these values in those of `kept_inputs` that its input had."""
        given = dict.fromkeys(self.kept_inputs) | given
        self.record, self._unsaved = Record(given=given), Record(given=given)
        self.has_input, self.channel = True, JOURNAL_HEAD

    def note_step(self, writes: Mapping[str, Sequence[Any]]) -> None:
        for name, written in writes.items():
            landed = _effective(written) if name in self._reduced else ()
            self.record.add(name, landed)
            self._unsaved.add(name, landed)

    def take_entry(self, keeps: Keeps) -> dict[str, Any]:
        """What the checkpoint that is being made stores in `channel`."""
        unsaved, form = self._unsaved, self._form

        def encode(name: str, value: Any) -> Any:
            return value if form is None else form.encode(name, value, keeps)

        entry = {
            "writes": {name: [encode(name, one) for one in ones] for name, ones in unsaved.writes.items()},
            "given": {name: encode(name, value) for name, value in unsaved.given.items()},
        }
        # Mere names are cheap to repeat, and a checkpoint that has the head needs no earlier one.
        if self.channel == JOURNAL_TAIL or unsaved.given or any(unsaved.writes.values()):
            self._unsaved, self.channel = Record(), JOURNAL_TAIL
        return entry

    def read_entry(self, entry: Mapping[str, Any]) -> Record:
        form = self._form
        if form is None:
            return Record(entry["writes"], entry["given"])
        return Record(
            {name: [form.decode(name, one) for one in ones] for name, ones in entry["writes"].items()},
            {name: form.decode(name, value) for name, value in entry["given"].items()},
        )

    def read_values(self, saved: CheckpointTuple) -> dict[str, Any]:
        values = saved.checkpoint["channel_values"]
        return values if self._form is None else self._form.restore(values)


def with_entries_seen(checkpoint: Checkpoint) -> Checkpoint:
    """A graph that lacks these channels never marks them as seen, and would stay at a breakpoint for ever."""
    versions, seen = checkpoint["channel_versions"], checkpoint["versions_seen"]
    if not (entries := {name: versions[name] for name in (JOURNAL_HEAD, JOURNAL_TAIL) if name in versions}):
        return checkpoint
    return {**checkpoint, "versions_seen": seen | {INTERRUPT: seen.get(INTERRUPT, {}) | entries}}


def _effective(writes: Sequence[Any]) -> Sequence[Any]:
    """An `Overwrite` voids the other writes of its step."""
    for write in writes:
        if (value := overwritten(write)) is not EMPTY:
            # In the form that every serializer gives back.
            return [{OVERWRITE: value}]
    return writes
