"""Writes the checkpoint with which an older thread goes on under today's graph."""

from collections.abc import Callable, Iterable
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from pydantic import ValidationError

from grapharc._core import timestamp
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._errors import ThreadVersionError, quote
from grapharc._langgraph.checkpoints import DELTA_COUNTERS, NO_WRITES, Write, is_field, live_channels
from grapharc._savers.annex import annex, read_annex
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.writer import takes_path
from grapharc._state.isolation import detach, detach_fields
from grapharc._state.strict import StrictSchema
from grapharc._waits import Waits, either

Values = dict[str, Any]


def migrated_id(saved: CheckpointTuple) -> str:
    """It sorts just after the old one, and has the same bytes as a UUID.

    The ids of tasks, of their questions and of their subgraphs are made from those bytes, so they all stay.
    """
    return saved.checkpoint["id"] + "-"


class Migration:
    def __init__(self, graph: CompiledSpec, saver: Any, saved: CheckpointTuple) -> None:
        self._spec, self._plan = graph.spec, graph.plan.storing_in(saver)
        self._saver, self._threaded = saver, ThreadedSaver(saver)
        self._saved = saved
        self._thread_id = saved.config["configurable"]["thread_id"]
        self._tasks: dict[str, list[Write]] = {}
        for task_id, channel, value in saved.pending_writes or ():
            self._tasks.setdefault(str(task_id), []).append((channel, value))

    def store(self, migrate: Callable[[Values], Values] | None) -> Waits[None]:
        values = yield from self._values(self._take_field_writes() if migrate else [])
        if migrate is not None:
            values = self._checked(migrate(values))
        saver, threaded, saved = self._saver, self._threaded, self._saved
        address = {"thread_id": self._thread_id, "checkpoint_ns": "", "checkpoint_id": migrated_id(saved)}
        # The checkpoint comes last, so that a crash leaves the thread as it was.
        for position, (task_id, writes) in enumerate(self._tasks.items()):
            # Their order is what a path is stored for.
            path = [f"{position:010d}"] if takes_path(saver.put_writes) else []
            for replaceable in (False, True):
                if part := [write for write in writes if (write[0] in WRITES_IDX_MAP) is replaceable]:
                    yield either(
                        saver.put_writes,
                        threaded.aput_writes,
                        {"configurable": address},
                        part,
                        task_id,
                        *path,
                    )
        metadata = {key: value for key, value in saved.metadata.items() if key != DELTA_COUNTERS}
        metadata |= {"source": "update", **self._spec.stamp}
        checkpoint, changed = self._checkpoint(values)
        parent = {"configurable": address | {"checkpoint_id": saved.checkpoint["id"]}}
        yield either(saver.put, threaded.aput, parent, checkpoint, metadata, changed)

    def _take_field_writes(self) -> list[Write]:
        """Those of finished tasks are in the old schema too, so `migrate` has to see them."""
        taken: list[Write] = []

        def rest_of(writes: Iterable[Write]) -> list[Write]:
            rest: list[Write] = []
            for channel, value in writes:
                if (found := read_annex(channel, value)) and found[1] == "unrouted":
                    is_superseded = any(name not in WRITES_IDX_MAP for name, _ in stored.get(found[0], ()))
                    rest += [] if is_superseded else annex(found[0], "unrouted", rest_of(found[2]))[1]
                elif is_field(channel):
                    taken.append((channel, value))
                    rest.append((NO_WRITES, None))
                else:
                    rest.append((channel, value))
            return rest

        stored = self._tasks
        self._tasks = {task_id: rest_of(writes) for task_id, writes in stored.items()}
        return taken

    def _values(self, writes: list[Write]) -> Waits[Values]:
        """The fields as plain values, which for a `DeltaChannel` takes its history."""
        plan, checkpoint = self._plan, self._saved.checkpoint
        stored = {
            name: plan.decode(name, value)
            for name, value in checkpoint["channel_values"].items()
            if is_field(name)
        }
        values = detach_fields(stored)
        channels = yield live_channels(
            self._spec.channels,
            {**checkpoint, "channel_values": values},
            self._saver,
            self._threaded,
            self._saved.config,
        )
        by_field: dict[str, list[Any]] = {}
        for name, value in writes:
            by_field.setdefault(name, []).append(detach(plan.decode(name, value)))
        for name, written in by_field.items():
            if name in channels:
                channels[name].update(written)
            # Nobody knows its reducer any more. On an empty value, it makes no difference.
            elif values.get(name) or len(written) > 1:
                raise ThreadVersionError(
                    f"thread {quote(self._thread_id)} has a pending write to the field {name!r}, "
                    "which cannot be applied since that field is gone; "
                    "keep it in the state for one more version"
                )
            else:
                values[name] = written[0]
        return values | {name: one.get() for name, one in channels.items() if one.is_available()}

    def _checked(self, values: object) -> Values:
        if not isinstance(values, dict) or not all(
            isinstance(name, str) and is_field(name) for name in values
        ):
            shown = self._spec.secrets.quote(values)
            raise TypeError(f"migrate must return a dict of the state's fields, got {shown}")
        schema = self._spec.schema
        if isinstance(schema, StrictSchema):
            schema.check_stored(schema.stored_form.restore(values), self._thread_id, {})
            return values
        checked = dict(values)
        for name in values.keys() & schema.names:
            try:
                checked[name] = schema.fields[name].validate(values[name])
            except ValidationError as error:
                schema.fields[name].refuse("migrate", values[name], error)
        return checked

    def _checkpoint(self, values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
        """With the versions that are new."""
        old = self._saved.checkpoint
        others = {name: value for name, value in old["channel_values"].items() if not is_field(name)}
        versions = {name: version for name, version in old["channel_versions"].items() if not is_field(name)}
        latest = max(old["channel_versions"].values(), default=None)
        # Some savers would find an old value under the old version of a channel that is now empty.
        changed = dict.fromkeys([*values, *others, *versions], self._saver.get_next_version(latest, None))
        return {
            **old,
            "id": migrated_id(self._saved),
            "ts": timestamp(),
            "channel_values": {name: self._plan.encode(name, value) for name, value in values.items()}
            | others,
            "channel_versions": changed,
        }, changed
