"""A graph, laid out for running."""

from copy import copy
from typing import Any, NamedTuple, Self

from langgraph.channels import BinaryOperatorAggregate
from langgraph.constants import END, START

from grapharc._engines.exact_saver import kept_by
from grapharc._engines.runners import runner_for
from grapharc._execution.node import NodeRunner
from grapharc._graph.branches import Branch
from grapharc._graph.nodes import GraphNode
from grapharc._graph.spec import GRAPH_NAME, GraphSpec
from grapharc._langgraph.checkpoints import Write, edge_channel, join_channel, path_text, task_path
from grapharc._state.stored_form import Keeps
from grapharc._state.strict import StrictSchema
from grapharc._state.views import Reads, View


class Join(NamedTuple):
    channel: str
    sources: frozenset[str]
    target: str


class PlanBranch(NamedTuple):
    spec: Branch
    view: View
    # The keywords that it takes from its task's config.
    extras: list[str]
    # Among its node's branches.
    place: int
    reads: Reads | None
    # The reduced fields that it does not read, and that no write can make invalid but by its own items.
    unmerged: frozenset[str]


class PlanNode:
    """A node with all that leaves it. That of `START` has no `spec` and no `runner`."""

    __slots__ = (
        "branches",
        "edge_writes",
        "is_sync",
        "joins",
        "name",
        "path_text",
        "runner",
        "spec",
        "successors",
        "triggers",
    )

    def __init__(self, name: str, spec: GraphNode | None, runner: NodeRunner | None) -> None:
        self.name = name
        self.spec = spec
        self.runner = runner
        self.successors: list[str] = []
        self.joins: list[Join] = []
        # What LangGraph would store for these two.
        self.edge_writes: list[Write] = []
        self.path_text = path_text(task_path(name, None))
        self.branches: list[PlanBranch] = []
        # The channels that start it, sorted.
        self.triggers: tuple[str, ...] = (START if spec is None else edge_channel(name),)
        # Whether a thread can perform the node and its branches with no event loop.
        self.is_sync = spec is not None and not spec.can_await


class ExecutionPlan:
    keeps: Keeps = None
    # As callbacks know it.
    name = GRAPH_NAME

    def __init__(self, spec: GraphSpec) -> None:
        self.schema = spec.schema
        self.channels = spec.channels
        # That of the state class, unless a node or a router has added channels of its own.
        self.whole_view = spec.schema.view if len(spec.channels) == len(spec.schema.view.channels) else None
        self.stored_form = spec.schema.stored_form if isinstance(spec.schema, StrictSchema) else None
        self.reducers = {
            name: spec.schema.merger(name, channel.operator)
            for name, channel in spec.channels.items()
            if isinstance(channel, BinaryOperatorAggregate)
        }
        starts = {name: self.channels[name] for name in self.reducers if not spec.schema.is_strict}
        self._start_types = [(name, type(each.get())) for name, each in starts.items() if each.is_available()]
        self.nodes = {START: PlanNode(START, None, None)}
        for name, node in spec.nodes.items():
            self.nodes[name] = PlanNode(name, node, runner_for(node, spec.schema))
        self.joins: dict[str, Join] = {}
        for sources, target in spec.edges:
            if target != END:
                self._add_edge(sources, target)
        for branch in spec.branches.values():
            source = self.nodes[branch.source]
            source.branches.append(self._plan_branch(branch, spec.view_for(branch), len(source.branches)))
            source.is_sync &= not branch.is_async

    def _plan_branch(self, branch: Branch, view: View, place: int) -> PlanBranch:
        reads = view.reads_of(branch.fn)
        rules = view.rules or {}
        unread = self.reducers.keys() - reads.names if reads else ()
        unmerged = (
            name
            for name in unread
            if name not in rules or (rules[name].is_itemwise and not rules[name].is_watched)
        )
        return PlanBranch(branch, view, branch.extras(), place, reads, frozenset(unmerged))

    def _add_edge(self, sources: str | list[str], target: str) -> None:
        if isinstance(sources, str):
            self.nodes[sources].successors.append(target)
            self.nodes[sources].edge_writes.append((edge_channel(target), None))
        elif (channel := join_channel(sources, target)) not in self.joins:
            join = self.joins[channel] = Join(channel, frozenset(sources), target)
            self.nodes[target].triggers = tuple(sorted((*self.nodes[target].triggers, channel)))
            for source in join.sources:
                self.nodes[source].joins.append(join)
                self.nodes[source].edge_writes.append((channel, source))

    def storing_in(self, saver: Any) -> Self:
        if self.stored_form is None or (keeps := kept_by(saver)) is None:
            return self
        twin = copy(self)
        twin.keeps = keeps
        return twin

    def encode(self, channel: str, value: Any) -> Any:
        """A value or a write as it is stored."""
        return (
            value if self.stored_form is None else self.stored_form.encode_write(channel, value, self.keeps)
        )

    def decode(self, name: str, write: Any) -> Any:
        return write if self.stored_form is None else self.stored_form.decode(name, write)

    def start_values(self) -> dict[str, Any]:
        """Made anew, since a run's result hands them out."""
        return {name: kind() for name, kind in self._start_types}
