"""Fields in a `DeltaChannel`, which most checkpoints leave out.

A reader takes the nearest snapshot, and replays every write that is stored on the checkpoints since.
So a checkpoint needs a snapshot whenever its parent holds a write that did not go into it.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple

from grapharc._langgraph.checkpoints import DELTA_COUNTERS
from grapharc._langgraph.deltas import max_steps_between_snapshots
from grapharc._state.reducers import EMPTY, overwritten


class SnapshotSchedule:
    """Which fields each checkpoint of a run stores whole."""

    def __init__(self, channels: Mapping[str, DeltaChannel[Any]], saved: CheckpointTuple | None) -> None:
        self._channels = channels
        # By field, the steps since its last snapshot: those that wrote it, and all.
        self.counters: dict[str, tuple[int, int]] = (saved and saved.metadata.get(DELTA_COUNTERS)) or {}
        self._written: Collection[str] = ()
        self._demanded: set[str] = set()

    def demand(self, names: Iterable[str]) -> None:
        """The next checkpoint cannot rely on the stored writes to these channels."""
        self._demanded.update(self._channels.keys() & names)

    def note_step(self, writes: Mapping[str, Sequence[Any]]) -> None:
        self._written = self._channels.keys() & writes
        self.demand(
            name for name in self._written if any(overwritten(write) is not EMPTY for write in writes[name])
        )

    def advance(self, ever_written: Container[str]) -> set[str]:
        """Count a checkpoint, and give the fields that it has a snapshot of."""
        due, counters = self._demanded, {}
        for name, channel in self._channels.items():
            updates, steps = self.counters.get(name, (0, 0))
            updates, steps = updates + (name in self._written), steps + 1
            is_old = updates >= channel.snapshot_frequency or steps >= max_steps_between_snapshots()
            if is_old and name in ever_written:
                due.add(name)
            elif name not in due:
                counters[name] = updates, steps
        self.counters, self._written, self._demanded = counters, (), set()
        return due
