"""The scheduler's state as a checkpoint, and back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointTuple
from langgraph.constants import START
from langgraph.types import Send

from grapharc._core import timestamp
from grapharc._engines.direct.channels import LiveChannels
from grapharc._engines.direct.plan import ExecutionPlan, Join
from grapharc._engines.direct.scheduler import SchedulerState
from grapharc._engines.direct.task import Task
from grapharc._engines.outdated import gone_fields
from grapharc._execution.node import Outcome
from grapharc._execution.returned import Returned
from grapharc._graph.routes import as_send
from grapharc._langgraph.checkpoints import (
    FORMAT_VERSION,
    INPUT,
    INTERRUPT,
    TASKS,
    edge_channel,
    edge_target,
    is_deferred,
    is_field,
    is_reference,
    join_parts,
)
from grapharc._langgraph.deltas import as_snapshot, is_snapshot, with_bumps_seen
from grapharc._subgraphs.journal import Journal, with_entries_seen


def obstacle_in(plan: ExecutionPlan, checkpoint: Checkpoint) -> str | None:
    """Why only LangGraph can go on from this checkpoint, if there is a reason."""
    values = checkpoint["channel_values"]
    if checkpoint["v"] != FORMAT_VERSION:
        return f"the thread's checkpoint has the format version {checkpoint['v']}"
    for name in checkpoint["channel_versions"]:
        if name in plan.deltas and (name not in values or is_snapshot(values[name])):
            continue
        if is_reference(values.get(name)) or (name in plan.reducers and name not in values):
            return f"the field {name!r} was stored by a channel that keeps its history"
    for name, value in values.items():
        if (
            not is_field(name)
            and _is_trigger(plan, name)
            and is_deferred(value) != (name in plan.deferred_triggers)
        ):
            return f"the channel {name!r} was stored when its node had another `defer`"
    if not isinstance(values.get(START, {}), dict | list):
        return "the thread's pending input is a model or a Command"
    if not all(isinstance(send, Send) for send in values.get(TASKS, ())):
        return "the thread has a pending worker in a form that only LangGraph reads"
    return None


def _is_trigger(plan: ExecutionPlan, channel: str) -> bool:
    return channel in plan.joins or channel in plan.deferred_triggers or edge_target(channel) in plan.nodes


def state_of(
    plan: ExecutionPlan, saved: CheckpointTuple | None, replayed: Mapping[str, Any]
) -> SchedulerState:
    if saved is None:
        return SchedulerState(plan.start_values(), step=-1)
    checkpoint = saved.checkpoint
    stored, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
    values = {name: stored[name] for name in plan.channels if name in stored}
    values |= replayed
    if plan.stored_form is not None and values:
        values |= plan.stored_form.restore(values)
    state = SchedulerState(
        plan.start_values() | values, saved.metadata["step"] + 1, checkpoint_id=checkpoint["id"]
    )

    if plan.live_channels:
        state.channels = LiveChannels.restore(plan.live_channels, stored)
        state.values = state.channels.shown_in(state.values, plan.live_fields)

    def is_due(channel: str, node: str) -> bool:
        seen: Any = checkpoint["versions_seen"].get(node, {}).get(channel)
        return seen is None or bool(versions[channel] > seen)

    for channel, value in stored.items():
        if (target := edge_target(channel)) is not None and target in plan.nodes and is_due(channel, target):
            state.triggered.add(target)
        elif (join := plan.joins.get(channel)) and value:
            state.arrivals[join] = set(value)
    state.triggered -= plan.deferred
    state.joined = [join for join, arrived in state.arrivals.items() if arrived == join.sources]
    state.sends = plan.decode(TASKS, [send for send in stored.get(TASKS, ()) if send.node in plan.nodes])
    if START in stored:
        update, routes = input_outcome(plan, stored[START])
        known = {
            name: plan.decode(name, value) for name, value in (update or {}).items() if name in plan.channels
        }
        state.input = Returned(known.items(), update.value) if type(update) is Returned else known, routes
    return state


def input_outcome(plan: ExecutionPlan, given: Any) -> Outcome:
    if isinstance(given, list):
        return given[0].update, given[0].goto
    return plan.schema.input_writes(given), ()


class CheckpointBuilder:
    """Keeps the version that LangGraph would have for each channel, which the state itself lacks."""

    def __init__(
        self,
        plan: ExecutionPlan,
        saver: Any,
        saved: CheckpointTuple | None,
        state: SchedulerState,
        journal: Journal | None = None,
    ) -> None:
        self._journal = journal
        self._plan = plan
        self._next_version = saver.get_next_version
        self._versions: ChannelVersions = dict(saved.checkpoint["channel_versions"]) if saved else {}
        self._seen: dict[str, ChannelVersions] = dict(saved.checkpoint["versions_seen"]) if saved else {}
        self._latest: Any = max(self._versions.values(), default=None)
        self._unsaved: ChannelVersions = {}
        self._updated: list[str] | None = None
        stored = saved.checkpoint["channel_values"] if saved else {}
        # The channels that hold what is due. Each is emptied by the next step.
        self._due = {
            name: value
            for name, value in stored.items()
            if name == START or (edge_target(name) and name not in plan.live_channels)
        }
        self._due |= {TASKS: stored[TASKS]} if stored.get(TASKS) else {}
        self._barriers = {name: set(stored[name]) for name in plan.joins if name in stored} if stored else {}
        # Under its version, some savers would find the last value of a dropped join again.
        for name in stored:
            if name not in plan.channels and not _is_trigger(plan, name) and join_parts(name):
                self._versions.pop(name, None)
        self._joined: Sequence[Join] = state.joined
        self._values = state.values
        self._channels = state.channels
        self._snapshots: Collection[str] = ()
        self._carried = gone_fields(plan.channels, saved)
        # Strict state has gained their defaults.
        self._added = [name for name in state.values if name not in stored] if plan.schema.is_strict else []

    @property
    def has_versions(self) -> bool:
        return bool(self._versions)

    @property
    def versioned(self) -> Collection[str]:
        """The channels that were ever written."""
        return self._versions.keys()

    def payload(self, position: int) -> Any:
        return self._due[TASKS][position].arg

    def note_command(self, state: SchedulerState, fields: Iterable[str], routes: Sequence[Any]) -> None:
        """A caller's writes, which add to what is due."""
        due: dict[str, Any] = {
            edge_channel(route): START
            for route in routes
            if isinstance(route, str) and route not in self._plan.deferred
        }
        due |= (
            {TASKS: self._plan.encode(TASKS, list(state.sends))}
            if any(isinstance(r, Send) for r in routes)
            else {}
        )
        self._due |= due
        self._seen.setdefault(INPUT, {})
        self._bump([*self._changed(state, fields), *due, *self._changed_channels(state)])

    def note_resume(self) -> None:
        """LangGraph pauses before a node only if something was written since this."""
        self._seen[INTERRUPT] = {**self._seen.get(INTERRUPT, {}), **self._versions}

    def note_input(
        self, state: SchedulerState, given: Any, dropped: Iterable[tuple[str, Sequence[str]]]
    ) -> None:
        """New input. The tasks that were due are `dropped`, each a name with its triggers."""
        for name, triggers in (*dropped, (INPUT, ())):
            self._see(name, triggers)
        self._advance(state, [], {START: self._plan.encode(START, given)}, ())

    def note_step(self, state: SchedulerState, tasks: Sequence[Task], fields: Iterable[str]) -> None:
        reached: list[Join] = []
        for task in tasks:
            node = task.node
            self._see(node.name, node.triggers if task.position is None else ())
            reached += node.joins
        due: dict[str, Any] = {edge_channel(name): None for name in state.triggered}
        if state.sends:
            due[TASKS] = self._plan.encode(TASKS, list(map(as_send, state.sends)))
        written = self._changed(state, fields)
        if self._added:
            written, self._added = list({*written, *self._added}), []
        if self._journal is not None:
            written.append(self._journal.channel)
        self._advance(state, written, due, reached)

    def note_snapshots(self, names: Collection[str]) -> None:
        """The `DeltaChannel`s that the next checkpoint holds. Each needs a new version to be stored."""
        self._snapshots, bumps = names, {}
        for name in names:
            if name not in self._unsaved:
                old = self._versions.get(name)
                self._versions[name] = self._unsaved[name] = new = self._next_version(old, None)
                self._latest, bumps[name] = max(self._latest, new), (old, new)
        self._seen = with_bumps_seen(self._seen, bumps)

    def _changed(self, state: SchedulerState, written: Iterable[str]) -> list[str]:
        before, self._values = self._values, state.values
        if live := self._plan.live_fields:
            return [name for name in written if name not in live]
        if not self._plan.schema.is_strict:
            return list(written)
        # A default or a model validator can change a field that nothing wrote.
        changed = (
            name for name, value in state.values.items() if name not in before or before[name] is not value
        )
        return list({*written, *changed})

    def _changed_channels(self, state: SchedulerState) -> frozenset[str]:
        before, self._channels = self._channels, state.channels
        return frozenset() if state.channels is None or state.channels is before else state.channels.changed

    def _see(self, name: str, triggers: Sequence[str]) -> None:
        if triggers or name not in self._seen:
            # Replaced, since a checkpoint that waits to be stored shares the old one.
            seen = self._seen[name] = self._seen.get(name, {}).copy()
            for channel in triggers:
                if channel in self._versions:
                    seen[channel] = self._versions[channel]

    def _advance(
        self, state: SchedulerState, written: list[str], due: dict[str, Any], reached: Iterable[Join]
    ) -> None:
        updated = [*written, *due]
        changed = [*updated, *self._due]
        if state.channels is not None:
            changed += (live := self._changed_channels(state))
            updated += state.channels.available(live)
        for join in {*self._joined, *reached} if self._joined or reached else ():
            arrived = state.arrivals.get(join, set())
            if join in self._joined or len(arrived) != len(self._barriers.get(join.channel, ())):
                self._barriers[join.channel] = set(arrived)
                changed.append(join.channel)
                updated += [join.channel] * (arrived == join.sources)
        self._due, self._joined, self._updated = due, state.joined, updated
        self._bump(changed)

    def _bump(self, channels: Iterable[str]) -> None:
        self._latest = self._next_version(self._latest, None)
        bumped = dict.fromkeys(channels, self._latest)
        self._versions |= bumped
        self._unsaved |= bumped

    def build(self, checkpoint_id: str) -> tuple[Checkpoint, ChannelVersions]:
        """The checkpoint, and the versions that no earlier one has."""
        versions, plan = self._versions, self._plan
        values = {name: value for name, value in self._values.items() if name in versions}
        if plan.stored_form is not None:
            values = {
                name: plan.stored_form.encode(name, value, plan.keeps) for name, value in values.items()
            }
        if plan.deltas:
            values = {name: value for name, value in values.items() if name not in plan.deltas}
            values |= {name: as_snapshot(self._values[name]) for name in self._snapshots}
        due = self._due
        if self._channels is not None:
            values = {name: value for name, value in values.items() if name not in plan.live_fields}
            values |= {name: value for name, value in self._channels.stored().items() if name in versions}
            if plan.untracked and TASKS in due:
                due = due | {TASKS: list(map(plan.tracked_send, due[TASKS]))}
        if TASKS in versions:
            values[TASKS] = []
        if (journal := self._journal) is not None and (channel := journal.channel) in versions:
            values[channel] = journal.take_entry(plan.keeps)
        checkpoint: Checkpoint = {
            "v": FORMAT_VERSION,
            "ts": timestamp(),
            "id": checkpoint_id,
            "channel_values": {**values, **self._carried, **self._barriers, **due},
            "channel_versions": versions.copy(),
            "versions_seen": self._seen.copy(),
            "updated_channels": None if self._updated is None else sorted(self._updated),
        }
        unsaved, self._unsaved = self._unsaved, {}
        return checkpoint if journal is None else with_entries_seen(checkpoint), unsaved
