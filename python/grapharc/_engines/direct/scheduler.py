"""Supersteps: which tasks run next, and what their writes make of the state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from langgraph.channels import BinaryOperatorAggregate
from langgraph.constants import END, START
from langgraph.errors import ErrorCode, GraphRecursionError, create_error_message

from grapharc._core import unshared_items
from grapharc._execution.branch import Branch
from grapharc._execution.node import Node
from grapharc._graph.routes import Route
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph import extras_for, task_path
from grapharc._state.reducers import EMPTY, merge, only_write
from grapharc._state.revalidation import Revalidator
from grapharc._state.views import View
from grapharc._stopwatch import timed

Join = tuple[frozenset[str], str]


class PlanNode:
    """A node with all that leaves it. That of `START` has no node."""

    __slots__ = ("branches", "is_sync", "joins", "name", "node", "successors")

    def __init__(self, name: str, node: Node | None) -> None:
        self.name = name
        self.node = node
        self.successors: list[str] = []
        self.joins: set[Join] = set()
        self.branches: list[tuple[Branch, View, list[str]]] = []
        # Whether a thread can perform the node and its branches with no event loop.
        self.is_sync = node is not None and not node.can_await


class ExecutionPlan:
    """A spec, laid out for running."""

    def __init__(self, spec: GraphSpec) -> None:
        self.schema = spec.schema
        self.channels = spec.channels
        self.reducers = {
            name: channel.operator
            for name, channel in spec.channels.items()
            if isinstance(channel, BinaryOperatorAggregate)
        }
        self.stations = {name: PlanNode(name, node) for name, node in {START: None, **spec.nodes}.items()}
        for sources, target in spec.edges:
            if target == END:
                continue
            if isinstance(sources, str):
                self.stations[sources].successors.append(target)
                continue
            join = frozenset(sources), target
            for source in join[0]:
                self.stations[source].joins.add(join)
        for branch in spec.branches.values():
            station = self.stations[branch.source]
            station.branches.append((branch, spec.view_for(branch), extras_for(branch.fn)))
            station.is_sync &= not branch.is_async

    def start_values(self) -> dict[str, Any]:
        """Made anew, since a run's result hands them out."""
        fresh = {name: self.channels[name] for name in self.reducers if self.channels[name].is_available()}
        return {name: type(channel.get())() for name, channel in fresh.items()}


class Task:
    __slots__ = (
        "busy",
        "given",
        "id",
        "position",
        "preview",
        "pushed",
        "routes",
        "station",
        "timeout",
        "unshared",
        "update",
    )

    def __init__(self, station: PlanNode, given: Any, position: int | None, unshared: bool = False) -> None:
        self.station = station
        self.given = given
        self.unshared = unshared
        # Its place among the step's `Send`s, if it is one.
        self.position = position
        self.update: dict[str, Any] | None = None
        self.routes: Sequence[Route] = ()
        # What the body wrote through its config, ahead of its update.
        self.pushed: Sequence[tuple[str, Any]] = ()
        # The state with this task's writes alone, as its branches saw it.
        self.preview: dict[str, Any] | None = None
        self.timeout: Any = None
        self.id: str | None = None
        # Who is running, for a deadline that has to give up on the thread.
        self.busy: str | None = None


class Scheduler:
    """The state of one run, and its way through the network."""

    def __init__(self, network: ExecutionPlan, given: dict[str, Any], limit: int) -> None:
        self.network = network
        self.values = network.start_values()
        self.number = 0
        self.limit = limit
        self.was_written = False
        start = Task(network.stations[START], None, None)
        start.update = given
        # In the order in which their writes land.
        self.tasks = [start]
        self._arrivals: dict[Join, set[str]] = {}
        self._revalidator = Revalidator()

    def stored(self) -> dict[str, Any]:
        return self.values

    def select(self, names: Iterable[str], values: dict[str, Any] | None = None) -> dict[str, Any]:
        values = self.values if values is None else values
        return {name: values[name] for name in names if name in values}

    def state_for(self, view: View, values: dict[str, Any]) -> Any:
        """What a node or a branch is to get a copy of."""
        return self._revalidator.build(view, self.select(view.channels, values))

    def preview(self, task: Task) -> dict[str, Any]:
        if task.preview is None:
            task.preview = self.merged((task,))
        return task.preview

    def commit(self) -> bool:
        """Apply the step's writes, and say whether there were any."""
        tasks, before = self.tasks, self.values
        self.values = self.preview(tasks[0]) if len(tasks) == 1 else self.merged(tasks)
        written = self.values is not before
        self.was_written |= written
        return written

    def _writes(self, tasks: Sequence[Task]) -> dict[str, list[Any]]:
        writes: dict[str, list[Any]] = {}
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

    def merged(self, tasks: Sequence[Task]) -> dict[str, Any]:
        if not (writes := self._writes(tasks)):
            return self.values
        values, reducers = self.values.copy(), self.network.reducers
        for name, written in writes.items():
            if name in reducers:
                values[name] = merge(reducers[name], values.get(name, EMPTY), written)
            else:
                values[name] = written[0] if len(written) == 1 else only_write(name, written)
        return values

    def advance(self) -> list[Task]:
        """The next step's tasks, in the order in which they start: `Send`s, then nodes by name."""
        names: set[str] = set()
        full: set[Join] = set()
        sent: list[Task] = []
        for task in self.tasks:
            station = task.station
            if station.successors:
                names.update(station.successors)
            if routes := task.routes:
                if len(routes) == 1 and type(routes[0]) is str:
                    names.add(routes[0])
                else:
                    self._sort_routes(task, names, sent)
            for join in station.joins:
                (arrived := self._arrivals.setdefault(join, set())).add(station.name)
                if len(arrived) == len(join[0]):
                    full.add(join)
        for join in full:
            del self._arrivals[join]
            names.add(join[1])
        names.discard(END)

        named = self._named_tasks(names) if names else []
        if self.number >= self.limit:
            raise _out_of_steps(self.limit)
        self.number += 1
        self.tasks = named + sent if sent else named
        return sent + named if sent else named

    def _sort_routes(self, task: Task, names: set[str], sent: list[Task]) -> None:
        stations, routes = self.network.stations, cast("list[Route]", task.routes)
        for route, unshared in zip(routes, timed("copying", unshared_items)(routes), strict=True):
            if isinstance(route, tuple):
                sent.append(Task(stations[route[0]], route[1], len(sent), unshared))
            elif isinstance(route, str):
                names.add(route)
            else:
                sent.append(worker := Task(stations[route.node], route.arg, len(sent), unshared))
                worker.timeout = route.timeout

    def _named_tasks(self, names: set[str]) -> list[Task]:
        states: dict[View, Any] = {}
        tasks = []
        for name in sorted(names):
            station = self.network.stations[name]
            assert station.node is not None
            view = station.node.view
            if view not in states:
                try:
                    states[view] = self.state_for(view, self.values)
                except Exception as error:
                    error.add_note(f"Before task with name '{name}' and path '{task_path(name, None)}'")
                    raise
            tasks.append(Task(station, states[view], None))
        return tasks


def _out_of_steps(limit: int) -> GraphRecursionError:
    message = (
        f"Recursion limit of {limit} reached without hitting a stop condition. "
        "You can increase the limit by setting the `recursion_limit` config key."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )
