"""A graph, laid out for running."""

from copy import copy
from typing import Any, NamedTuple, Self

from langgraph.cache.base import BaseCache
from langgraph.channels import (
    BinaryOperatorAggregate,
    DeltaChannel,
    LastValueAfterFinish,
    NamedBarrierValueAfterFinish,
    UntrackedValue,
)
from langgraph.constants import END, START
from langgraph.types import Send

from grapharc._engines.direct.channels import LIVE_CLASSES
from grapharc._engines.exact_saver import kept_by
from grapharc._engines.runners import runner_for
from grapharc._execution.node import NodeRunner
from grapharc._graph.branches import Branch
from grapharc._graph.nodes import GraphNode
from grapharc._graph.spec import GRAPH_NAME, GraphSpec
from grapharc._langgraph.checkpoints import TASKS, Write, edge_channel, join_channel, path_text, task_path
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
    # The reduced fields outside its view, if a merge that is made for it may edit the state in place.
    unseen: frozenset[str]


class PlanNode:
    """A node with all that leaves it. That of `START` has no `spec` and no `runner`."""

    __slots__ = (
        "branches",
        "deferred_joins",
        "edge_writes",
        "is_sync",
        "joins",
        "name",
        "path_text",
        "runner",
        "spec",
        "successors",
        "task_retries",
        "triggers",
    )

    def __init__(self, name: str, spec: GraphNode | None, runner: NodeRunner | None) -> None:
        self.name = name
        self.spec = spec
        self.runner = runner
        self.task_retries = spec.task_retries if spec else ()
        self.successors: list[str] = []
        self.joins: list[Join] = []
        # The channels of those that lead to a deferred node, which are not among `joins`.
        self.deferred_joins: list[str] = []
        # What LangGraph would store for these three.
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

    def __init__(self, spec: GraphSpec, cache: BaseCache[Any] | None = None) -> None:
        self.cache = cache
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
        self._plan_deltas(spec)
        self._plan_channels(spec)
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

    def _plan_deltas(self, spec: GraphSpec) -> None:
        """To the scheduler they are reduced fields. They differ in how they are stored."""
        self.deltas = {name: one for name, one in spec.channels.items() if type(one) is DeltaChannel}
        for name, channel in self.deltas.items():
            self.reducers[name] = spec.schema.delta_merger(name, channel)
            # A copy has a concrete type in place of an abstract one.
            self._start_types.append((name, channel.copy().typ))

    def _plan_channels(self, spec: GraphSpec) -> None:
        self.managed = {name: one for view in spec.views.values() for name, one in view.managed.items()}
        self.live_channels = {name: one for name, one in spec.channels.items() if type(one) in LIVE_CLASSES}
        self.live_fields = frozenset(self.live_channels)
        self.untracked = {name for name, one in spec.channels.items() if type(one) is UntrackedValue}
        self.deferred = frozenset(name for name, node in spec.nodes.items() if node.defer)
        # A route to one of these starts nothing in the next step.
        self.untriggered = self.deferred | {END}
        # The node that each of these live channels starts.
        self.deferred_triggers = {edge_channel(name): name for name in self.deferred}
        self.live_channels |= {name: LastValueAfterFinish(Any) for name in self.deferred_triggers}
        self.needs_channel_scheduler = bool(self.live_channels or self.managed)

    def _plan_branch(self, branch: Branch, view: View, place: int) -> PlanBranch:
        reads = view.reads_of(branch.fn)
        rules = view.rules or {}
        unread = self.reducers.keys() - reads.names if reads else ()
        unmerged = (
            name
            for name in unread
            if name not in rules or (rules[name].is_itemwise and not rules[name].is_watched)
        )
        unseen = () if self.schema.merges_once else self.reducers.keys() - view.channels.keys()
        return PlanBranch(branch, view, branch.extras(), place, reads, frozenset(unmerged), frozenset(unseen))

    def _add_edge(self, sources: str | list[str], target: str) -> None:
        if isinstance(sources, str):
            self.nodes[sources].successors.append(target)
            self.nodes[sources].edge_writes.append((edge_channel(target), None))
        elif (channel := join_channel(sources, target)) not in self.nodes[target].triggers:
            self._add_join(Join(channel, frozenset(sources), target))

    def _add_join(self, join: Join) -> None:
        channel, sources, target = join
        self.nodes[target].triggers = tuple(sorted((*self.nodes[target].triggers, channel)))
        if target in self.deferred:
            self.deferred_triggers[channel] = target
            self.live_channels[channel] = NamedBarrierValueAfterFinish(str, set(sources))
        else:
            self.joins[channel] = join
        for source in sources:
            node = self.nodes[source]
            node.edge_writes.append((channel, source))
            if target in self.deferred:
                node.deferred_joins.append(channel)
            else:
                node.joins.append(join)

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

    def tracked(self, writes: list[Write]) -> list[Write]:
        """What may be stored of `writes`."""
        if not self.untracked:
            return writes
        return [
            (name, self.tracked_send(value) if name == TASKS else value)
            for name, value in writes
            if name not in self.untracked
        ]

    def tracked_send(self, send: Send) -> Send:
        if not isinstance(send.arg, dict):
            return send
        payload = {name: value for name, value in send.arg.items() if name not in self.untracked}
        return Send(send.node, payload, timeout=send.timeout)

    def decode(self, name: str, write: Any) -> Any:
        return write if self.stored_form is None else self.stored_form.decode(name, write)

    def start_values(self) -> dict[str, Any]:
        """Made anew, since a run's result hands them out."""
        return {name: kind() for name, kind in self._start_types}
