"""Reads back what a resumed child wrote in its earlier runs, from one checkpoint to the one before."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from grapharc._langgraph.checkpoints import JOURNAL_HEAD, JOURNAL_TAIL
from grapharc._limits.budget import BudgetMeter
from grapharc._savers.outages import explaining_outage
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.reading import within_budget
from grapharc._subgraphs.journal import Journal, Record
from grapharc._waits import Waits, either

# Works out the record between two states. With no first state it starts from the child's input.
Infer = Callable[[Mapping[str, Any] | None, Mapping[str, Any]], Record]


class History:
    def __init__(self, journal: Journal, saver: Any, meter: BudgetMeter, infer: Infer) -> None:
        """`infer` stands in for entries that an older release never made, or that were deleted."""
        self._journal = journal
        self._saver = saver
        self._meter = meter
        self._infer = infer

    def whole_record(self, result: Mapping[str, Any]) -> Waits[Record]:
        journal = self._journal
        if (saved := (yield from self._read(journal.loaded))) is None:
            return self._infer(None, result)
        parts = [journal.record]
        while saved is not None:
            before = yield from self._read(saved.parent_config)
            part, is_first = self._between(before, saved)
            parts.append(part)
            saved = None if is_first else before
        whole = Record()
        for part in reversed(parts):
            whole.extend(part)
        return whole

    def _read(self, config: RunnableConfig | None) -> Waits[CheckpointTuple | None]:
        if config is None:
            return None
        saver, found = self._saver, config["configurable"]
        address = {key: found[key] for key in ("thread_id", "checkpoint_ns", "checkpoint_id")}
        wait = either(saver.get_tuple, ThreadedSaver(saver).aget_tuple, {"configurable": address})
        with explaining_outage(address["thread_id"]):
            saved: CheckpointTuple | None = yield within_budget(wait, saver, self._meter)
        # A saver that keeps no history gives its latest.
        return saved if saved and saved.checkpoint["id"] == address["checkpoint_id"] else None

    def _between(self, before: CheckpointTuple | None, saved: CheckpointTuple) -> tuple[Record, bool]:
        """The record from one checkpoint to the next, and whether it goes back to the input."""
        journal, stored = self._journal, saved.checkpoint["channel_values"]
        if START in stored:
            return Record(), True
        # Some savers show a channel's last value for as long as its version stays.
        changed = _changed_channels(before, saved)
        if JOURNAL_HEAD in changed and JOURNAL_HEAD in stored:
            return journal.read_entry(stored[JOURNAL_HEAD]), True
        if before is not None and JOURNAL_TAIL in changed and JOURNAL_TAIL in stored:
            return journal.read_entry(stored[JOURNAL_TAIL]), False
        values = journal.read_values(saved)
        if before is None:
            return self._infer(None, values), True
        if (given := before.checkpoint["channel_values"].get(START)) is not None:
            if isinstance(given, dict) and saved.metadata["step"] == before.metadata["step"] + 1:
                return Record(given={name: values[name] for name in given if name in values}), True
            return self._infer(None, values), True
        later = {name: value for name, value in values.items() if name in changed}
        record = self._infer(journal.read_values(before), later)
        if not journal.schema.is_strict:
            # There, only a write moves a version. That shows one which left the value as it was.
            for name in changed:
                record.add(name, ())
        return record, False


def _changed_channels(before: CheckpointTuple | None, saved: CheckpointTuple) -> Collection[str]:
    earlier = before.checkpoint["channel_versions"] if before else {}
    return {name for name, one in saved.checkpoint["channel_versions"].items() if earlier.get(name) != one}
