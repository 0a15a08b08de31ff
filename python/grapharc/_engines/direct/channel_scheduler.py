"""Supersteps of a graph that has live channels, deferred nodes or managed values."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langgraph.constants import START

from grapharc._engines.direct.channels import LiveChannels
from grapharc._engines.direct.plan import ExecutionPlan, Join
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState, Writes, writes_of
from grapharc._engines.direct.strict_scheduler import StrictScheduler
from grapharc._engines.direct.task import Task
from grapharc._graph.routes import Route
from grapharc._langgraph.checkpoints import edge_channel
from grapharc._langgraph.managed import managed_value
from grapharc._state.revalidation import StateReader
from grapharc._state.views import View


class ChannelScheduler(Scheduler):
    def __init__(self, plan: ExecutionPlan, state: SchedulerState, *arguments: Any) -> None:
        super().__init__(plan, state, *arguments)
        if state.channels is None:
            state.channels = LiveChannels.restore(plan.live_channels, {})
        self._result = state.values

    @property
    def _channels(self) -> LiveChannels:
        assert self.state.channels is not None
        return self.state.channels

    def result(self) -> dict[str, Any]:
        """As in LangGraph it is the last `values` chunk, which may hold what has expired since."""
        return self._result

    def select(self, names: Iterable[str], values: dict[str, Any] | None = None) -> dict[str, Any]:
        if not (managed := self.plan.managed):
            return super().select(names, values)
        selected = super().select(names := list(names), values)
        for name in names:
            if name in managed:
                selected[name] = managed_value(managed[name], self.state.step, self.last_step)
        return selected

    def _reading(self, view: View, values: dict[str, Any]) -> tuple[StateReader, dict[str, Any]]:
        reader, values = super()._reading(view, values)
        return reader, values | self.select(view.managed) if view.managed else values

    def due_nodes(self) -> set[str]:
        targets = self.plan.deferred_triggers
        return super().due_nodes().union(targets[name] for name in self._channels.available(targets))

    def merged(self, tasks: Sequence[Task]) -> dict[str, Any]:
        """A task that reads its own writes no longer sees what is about to expire."""
        if not (fields := self.plan.live_fields):
            return super().merged(tasks)
        channels = self._channels.after(writes := writes_of(tasks))
        if not fields.isdisjoint(writes):
            tasks = [task.without(fields) for task in tasks]
        return channels.shown_in(super().merged(tasks), channels.changed)

    def apply_writes(self, tasks: Sequence[Task]) -> bool:
        plan, state, writes = self.plan, self.state, writes_of(tasks)
        if is_pausing := not all(task.has_outcome for task in tasks):
            # The questions came with the state before the step.
            self._result = state.values
            # As in LangGraph, where taking an answer is a write too.
            if not any(
                task.has_outcome or task.pushed or getattr(task.counters, "answers", ()) for task in tasks
            ):
                return False
        ended = [task for task in tasks if task.has_outcome] if is_pausing else tasks
        channels = self._channels.after(
            writes | self._deferred_writes(ended),
            consumed=[name for task in tasks for name in task.triggers] if plan.deferred else (),
            is_finished=not self._trigger_a_node(ended),
        )
        was_written = super().apply_writes(tasks)
        self._take(channels)
        if plan.live_fields:
            was_written = bool(writes) and bool(
                writes.keys() - plan.live_fields or channels.available(channels.changed & plan.live_fields)
            )
        if was_written or not plan.live_fields:
            self._result = state.values
        return was_written

    def _take(self, channels: LiveChannels) -> None:
        state = self.state
        state.channels = channels
        state.values = channels.shown_in(state.values, channels.changed & self.plan.live_fields)

    def _deferred_writes(self, tasks: Sequence[Task]) -> Writes:
        writes: Writes = {}
        for task in tasks if self.plan.deferred else ():
            for name in self.plan.deferred.intersection(_targets(task)):
                writes[edge_channel(name)] = [None]
            for channel in task.node.deferred_joins:
                writes.setdefault(channel, []).append(task.node.name)
        return writes

    def _trigger_a_node(self, tasks: Sequence[Task]) -> bool:
        """As in LangGraph, a `Send` does not count."""
        state = self.state
        arrivals: dict[Join, set[str]] = {}
        for task in tasks:
            if not self.plan.untriggered.issuperset(_targets(task)):
                return True
            for join in task.node.joins:
                earlier = () if join in state.joined else state.arrivals.get(join, ())
                arrivals.setdefault(join, set(earlier)).add(task.node.name)
        return any(arrived == join.sources for join, arrived in arrivals.items())

    def apply_command(self, task: Task, routes: Sequence[Route]) -> None:
        plan = self.plan
        marks = {edge_channel(name): [START] for name in plan.deferred if name in routes}
        channels = self._channels.after(writes_of([task]) | marks, ends_step=False)
        before = self.state.values
        if (rest := task.without(plan.live_fields)).pushed:
            super().apply_writes([rest])
        # A command ends no step, so nothing has expired.
        self.state.values = self.state.values | self.select(plan.live_fields, before)
        self._take(channels)
        self._add_routes(routes)
        self._result = self.state.values

    def drop(self, tasks: Sequence[Task]) -> None:
        super().drop(tasks)
        if tasks:
            self._take(self._channels.after({}, consumed=[name for task in tasks for name in task.triggers]))


class StrictChannelScheduler(ChannelScheduler, StrictScheduler):
    """Strict state has no live fields, but its graph may have the rest."""


def _targets(task: Task) -> Iterator[str]:
    yield from task.node.successors
    yield from (route for route in task.routes if isinstance(route, str))
