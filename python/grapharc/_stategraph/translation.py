"""Reads a compiled `StateGraph` into the description that both engines run."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.channels import LastValueAfterFinish
from langgraph.constants import START
from langgraph.pregel import Pregel

from grapharc._graph.nodes import GraphNode
from grapharc._graph.spec import Edge, GraphSpec
from grapharc._langgraph.cache import cache_name_of
from grapharc._langgraph.checkpoints import edge_channel, join_channel
from grapharc._langgraph.pregel import (
    ROOT,
    Mapper,
    branch_of,
    channels_written,
    function_in,
    has_foreign_writers,
)
from grapharc._stategraph.bodies import body_of, steps_of
from grapharc._stategraph.branch import StateGraphBranch
from grapharc._stategraph.node import StateGraphNode
from grapharc._stategraph.schema import ChannelView, StateGraphSchema

# Gives what runs in place of a node's Runnable.
Adopt = Callable[[Runnable[Any, Any]], Runnable[Any, Any]]


class Translation:
    def __init__(
        self, graph: Any, writes: Mapping[str, frozenset[str]], adopt: Adopt, *, isolate: bool
    ) -> None:
        self._graph = graph
        self._views: dict[tuple[Any, ...], ChannelView] = {}
        checked = {name for names in writes.values() for name in names}
        self.spec = spec = GraphSpec(StateGraphSchema(graph, isolate=isolate, checked_fields=checked))
        for name, node in graph.nodes.items():
            if name != START:
                spec.nodes[name] = self._node(name, node, adopt(node.bound), writes.get(name))
            for place, parts in enumerate(map(branch_of, node.writers)):
                if parts is not None:
                    view = self._view(parts.channels, parts.mapper)
                    spec.branches[name, str(place)] = StateGraphBranch(name, parts, view)
        spec.edges += self._edges()
        spec.has_stray_routes = True
        # Why the direct engine can serve no run of it, if there is a reason.
        self.obstacle = next(self._obstacles(), None)

    def _view(self, channels: str | list[str], mapper: Mapper) -> ChannelView:
        if (key := (str(channels), mapper)) not in self._views:
            view = self._views[key] = ChannelView(self._graph, channels, mapper, self.spec.schema.isolation)
            self.spec.views[key] = view  # type: ignore[index]
        return self._views[key]

    def _node(self, name: str, node: Any, runnable: Runnable[Any, Any], writes: Any) -> GraphNode:
        described = GraphNode(
            name,
            body_of(runnable, is_subgraph=isinstance(runnable, Pregel)),
            writes=writes,
            input_schema=None,
            view=self._view(node.channels, node.mapper),
            timeout=node.timeout,
            defer=type(self._graph.channels.get(edge_channel(name))) is LastValueAfterFinish,
            cache_policy=node.cache_policy,
            cache_name=cache_name_of(node),
        )
        described.runner_class, described.metadata = StateGraphNode, node.metadata
        described.task_retries, described.body_steps = node.retry_policy or (), len(steps_of(runnable))
        described.trace_policy = node.trace_policy
        described.handler_node = node.error_handler_node
        if node.is_error_handler:
            function = function_in(runnable)
            described.handles_with = runnable.invoke if function is None else function.fn
        if node.subgraphs:
            described.inner = lambda: node.subgraphs[0]
        return described

    def _edges(self) -> Iterator[Edge]:
        builder = self._graph.builder
        written = {name: set(channels_written(node)) for name, node in self._graph.nodes.items()}
        by_channel = {edge_channel(name): name for name in written}
        for source, channels in written.items():
            yield from ((source, by_channel[channel]) for channel in sorted(channels & by_channel.keys()))
        # These write to no channel, but belong in a drawing.
        yield from sorted(edge for edge in builder.edges if edge[1] not in written and edge[0] in written)
        for sources, target in sorted(builder.waiting_edges):
            if join_channel(sources, target) in self._graph.channels:
                yield list(sources), target

    def _obstacles(self) -> Iterator[str]:
        if ROOT in self.spec.channels:
            yield "its state has no fields"
        for name, node in self._graph.nodes.items():
            if node.is_error_handler or node.error_handler_node:
                yield f"the node {name!r} has an error handler"
            if format(name) != name:
                yield f"the name of the node {name!r} does not print as itself"
            if has_foreign_writers(node) or (node.tags and name != START):
                yield f"the node {name!r} was changed by hand"
        for branch in self.spec.branches.values():
            if isinstance(branch, StateGraphBranch) and not branch.is_function:
                yield f"{branch.who} is a Runnable"
            if branch.is_async and branch.source != START and self.spec.nodes[branch.source].timeout:
                yield f"{branch.who} is async, and counts towards its node's timeout"
