"""Supersteps: which tasks run next, and what their writes make of the state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from langgraph.constants import START
from langgraph.types import Send

from grapharc._core import new_checkpoint_id, unshared_items
from grapharc._engines.direct.channels import LiveChannels
from grapharc._engines.direct.plan import ExecutionPlan, Join, PlanBranch
from grapharc._engines.direct.task import Task
from grapharc._execution.branch import BranchInput
from grapharc._execution.node import Outcome
from grapharc._graph.routes import Route
from grapharc._langgraph.checkpoints import task_id, task_path
from grapharc._state.reducers import EMPTY, only_write
from grapharc._state.revalidation import Snapshot, StateReader
from grapharc._state.views import Reads, View
from grapharc._stopwatch import timed

Writes = dict[str, list[Any]]


@dataclass(slots=True)
class SchedulerState:
    """All that a run needs to go on from between two steps. It is what a checkpoint holds."""

    values: dict[str, Any]
    # The number of the next step.
    step: int = 0
    # The input, until the step that applies it.
    input: Outcome | None = None
    # The nodes that an edge or a route has led to.
    triggered: set[str] = field(default_factory=set)
    sends: list[Send | tuple[str, Any]] = field(default_factory=list)
    # The sources that have reached each join, and the joins that have all of theirs.
    arrivals: dict[Join, set[str]] = field(default_factory=dict)
    joined: Sequence[Join] = ()
    # Made when first asked for.
    checkpoint_id: str | None = None
    # Only a `ChannelScheduler` has any. `values` shows what those of fields hold.
    channels: LiveChannels | None = None


class Scheduler:
    # By their ids, the former places of tasks whose nodes were renamed. What they called is stored there.
    former: Mapping[str, Mapping[str, str]] = {}
    # The number of the last step that the recursion limit allows.
    last_step: int

    def __init__(self, plan: ExecutionPlan, state: SchedulerState, namespace: str) -> None:
        self.plan = plan
        self.state = state
        self.namespace = namespace
        # Those of the current step, in the order in which their writes land.
        self.tasks: list[Task] = []
        # A thread's latest checkpoint is that with the highest id, whichever machine's clock made it.
        self.latest_id: str | None = None
        self._readers: dict[View, StateReader] = {}

    def stored(self) -> dict[str, Any]:
        return self.state.values

    def result(self) -> dict[str, Any]:
        return self.state.values

    def due_nodes(self) -> set[str]:
        return self.state.triggered.union(join.target for join in self.state.joined)

    def select(self, names: Iterable[str], values: dict[str, Any] | None = None) -> dict[str, Any]:
        values = self.state.values if values is None else values
        return {name: values[name] for name in names if name in values}

    def _reading(self, view: View, values: dict[str, Any]) -> tuple[StateReader, dict[str, Any]]:
        reader = self._readers.get(view) or self._readers.setdefault(view, StateReader(view))
        return reader, values if view is self.plan.whole_view else self.select(view.channels, values)

    def branch_input(self, task: Task, branch: PlanBranch) -> BranchInput:
        if task.preview is None and branch.unmerged and len(self.tasks) > 1:
            # Each worker of a fan-out would merge its write into the whole field, for nobody to read.
            values = self.merged((task.without(branch.unmerged.intersection(self.state.values)),))
        else:
            values = self.preview(task, branch)
        reader, values = self._reading(branch.view, values)
        if branch.spec.sees_returned:
            values = branch.spec.with_returned(task.update, values)
        return reader, values, branch.reads

    def checkpoint_id(self) -> str:
        state = self.state
        if state.checkpoint_id is None:
            state.checkpoint_id = self.latest_id = new_checkpoint_id(self.latest_id)
        return state.checkpoint_id

    def id_of(self, task: Task) -> str:
        if task.id is None:
            task.id = task_id(
                self.checkpoint_id(),
                self.namespace_around(task),
                self.state.step,
                task.node.name,
                self._former_address(task) if self.former else task.address,
            )
        return task.id

    def _former_address(self, task: Task) -> str:
        owner = task
        while owner.caller is not None:
            owner = owner.caller
        former = None if owner is task else self.former.get(self.id_of(owner))
        return task.address if former is None else task.address.replace(owner.path_text, former["path"], 1)

    def namespace_around(self, task: Task) -> str:
        return self.namespace if task.caller is None else self.namespace_of(task.caller)

    def namespace_of(self, task: Task) -> str:
        """Where the graphs that it calls are stored."""
        if self.former and (former := self.former.get(self.id_of(task))):
            return former["namespace"]
        outer, own = self.namespace_around(task), f"{task.node.name}:{self.id_of(task)}"
        return f"{outer}|{own}" if outer else own

    def take_tasks(self) -> list[Task]:
        """Turn what is due into tasks, in the order in which they start: `Send`s, then nodes by name."""
        state = self.state
        names = self.due_nodes() if state.joined or state.channels else state.triggered
        self.tasks = named = self._named_tasks(names) if names else []
        if state.input is not None:
            named.append(start := Task(self.plan.nodes[START], None, None))
            (start.update, start.routes), start.has_outcome = state.input, True
        if not state.sends:
            return named
        sent = self._sent_tasks(state.sends)
        # A wide step then frees its payloads as it goes.
        state.sends = []
        self.tasks = named + sent
        return sent + named

    def _sent_tasks(self, sends: list[Send | tuple[str, Any]]) -> list[Task]:
        nodes = self.plan.nodes
        # A payload that a checkpoint has yet to encode counts as shared.
        numbered = zip(count(), sends, timed("copying", unshared_items)(sends))
        return [
            Task(nodes[send[0]], send[1], position, unshared)
            if type(send) is tuple
            else self._sent_task(send, position, unshared)
            for position, send, unshared in numbered
        ]

    def _sent_task(self, send: Any, position: int, unshared: bool) -> Task:
        task = Task(self.plan.nodes[send.node], send.arg, position, unshared)
        task.timeout = send.timeout
        return task

    def _named_tasks(self, names: set[str]) -> list[Task]:
        snapshots: dict[View | Reads, Snapshot] = {}
        tasks = []
        for name in sorted(names) if len(names) > 1 else names:
            node = self.plan.nodes[name]
            assert node.spec is not None
            view, reads = node.spec.view, node.spec.reads
            if (snapshot := snapshots.get(reads or view)) is None:
                reader, values = self._reading(view, self.state.values)
                try:
                    snapshot = snapshots[reads or view] = reader.snapshot(values, reads)
                except Exception as error:
                    error.add_note(f"Before task with name '{name}' and path '{task_path(name, None)}'")
                    raise
            tasks.append(Task(node, snapshot, None))
        return tasks

    def preview(self, task: Task, branch: PlanBranch) -> dict[str, Any]:
        if task.preview is None:
            task.preview = self.merged((task.without(branch.unseen) if branch.unseen else task,))
        return task.preview

    def merged(self, tasks: Sequence[Task]) -> dict[str, Any]:
        reducers = self.plan.reducers
        if len(tasks) == 1 and (update := tasks[0].update) and not tasks[0].pushed:
            # The usual step, by the shortest way.
            before = self.state.values
            values = before | update
            for name in update:
                if name in reducers:
                    values[name] = reducers[name](before.get(name, EMPTY), [update[name]])
            return values
        if not (writes := writes_of(tasks)):
            return self.state.values
        values = self.state.values.copy()
        for name, written in writes.items():
            if name in reducers:
                values[name] = reducers[name](values.get(name, EMPTY), written)
            else:
                values[name] = written[0] if len(written) == 1 else only_write(name, written)
        return values

    def apply_writes(self, tasks: Sequence[Task]) -> bool:
        """Say whether there were any."""
        state = self.state
        before = state.values
        preview = tasks[0].preview if len(tasks) == 1 else None
        state.values = self.merged(tasks) if preview is None else preview
        return state.values is not before

    def apply_command(self, task: Task, routes: Sequence[Route]) -> None:
        """A caller's writes and routes, which add to what is due."""
        if task.pushed:
            self.apply_writes([task])
        self._add_routes(routes)

    def _add_routes(self, routes: Sequence[Route]) -> None:
        state = self.state
        state.triggered |= {route for route in routes if isinstance(route, str)} - self.plan.deferred
        # As in LangGraph, they take the place of the `Send`s that were due.
        state.sends = [route for route in routes if isinstance(route, Send)] or state.sends

    def drop(self, tasks: Sequence[Task]) -> None:
        """New input takes the place of these, which are all that were due."""
        state = self.state
        for join in state.joined:
            del state.arrivals[join]
        state.triggered, state.sends, state.joined = set(), [], ()

    def advance(self) -> None:
        """Follow the edges and routes of the current tasks, which ends their step."""
        state = self.state
        triggered: set[str] = set()
        sends = []
        if state.joined:
            for join in state.joined:
                del state.arrivals[join]
            state.joined = ()
        for task in self.tasks:
            node = task.node
            if node.successors:
                triggered.update(node.successors)
            if task.routes:
                for route in task.routes:
                    if type(route) is not tuple and isinstance(route, str):
                        triggered.add(route)
                    else:
                        sends.append(route)
                # Only a payload that nothing else refers to is handed over without a copy.
                task.routes = ()
            for join in node.joins:
                self._arrive(join, node.name)
        triggered -= self.plan.untriggered
        state.triggered, state.sends, state.input, state.checkpoint_id = triggered, sends, None, None
        state.step += 1

    def _arrive(self, join: Join, source: str) -> None:
        state = self.state
        if source not in (arrived := state.arrivals.setdefault(join, set())):
            arrived.add(source)
            if len(arrived) == len(join.sources):
                state.joined = [*state.joined, join]


def writes_of(tasks: Sequence[Task]) -> Writes:
    writes: Writes = {}
    for task in tasks:
        for name, value in task.pushed:
            writes.setdefault(name, []).append(value)
        if task.update:
            for name, value in task.update.items():
                if name in writes:
                    writes[name].append(value)
                else:
                    writes[name] = [value]
    return writes
