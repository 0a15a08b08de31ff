"""Turns a spec into a LangGraph graph, with the channel names that 0.1.7's checkpoints have."""

from collections.abc import Callable
from typing import Any

from langgraph.constants import END
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from grapharc._engines.langgraph.channel import with_native_merge
from grapharc._engines.langgraph.node_cache import NodeCache
from grapharc._engines.langgraph.strict_channels import Group, StrictChannel
from grapharc._engines.langgraph.tasks import Tasks
from grapharc._graph.branches import Router
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import admit_synonyms
from grapharc._langgraph.drawing import with_drawn_edges
from grapharc._langgraph.streams import set_state_mapper
from grapharc._state.strict import StrictSchema
from grapharc.observe.trace import TraceRecorder


def build_inner(
    spec: GraphSpec, options: dict[str, Any], recorder: Callable[[], TraceRecorder | None]
) -> CompiledStateGraph[Any, Any, Any, Any]:
    tasks = Tasks(spec, recorder)
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(spec.schema.model)
    for name, node in spec.nodes.items():
        # They are only drawn, so one that is no node must not fail the build.
        drawn = tuple(target for target in node.annotated_targets() if target in spec.nodes or target == END)
        graph.add_node(
            name,
            tasks.for_node(node),
            input_schema=node.view.schema,
            destinations=drawn,
            defer=node.defer,
            cache_policy=node.cache_policy,
        )
    for start, end in spec.edges:
        graph.add_edge(start, end)

    for branch in spec.branches.values():
        view = spec.view_for(branch)
        # LangGraph hands a plain dict to a function annotated with a class that is not a model.
        # The contract then copies it before it builds the model that the router sees.
        raw = type(view.schema.__name__, (), {"__annotations__": {"values": Any}})
        graph.schemas[raw] = {**view.channels, **view.managed}
        graph.managed.update(view.managed)
        route = tasks.for_branch(branch, view)
        # LangGraph calls the branch of a lambda "condition" by itself.
        route.__name__ = "<lambda>" if branch.name == "condition" else branch.name
        route.__annotations__ = {"values": raw}
        graph.add_conditional_edges(
            branch.source, route, branch.mapping if isinstance(branch, Router) else None
        )

    fields = spec.schema.fields
    graph.channels.update(
        {name: with_native_merge(one, fields.get(name)) for name, one in spec.channels.items()}
    )
    if isinstance(schema := spec.schema, StrictSchema):
        graph.channels.update({name: StrictChannel(Group(schema, None), name) for name in schema.fields})
    if (cache := options.get("cache")) is not None:
        options = options | {"cache": NodeCache(cache, spec.nodes)}
    inner = graph.compile(**options)
    admit_synonyms(inner)
    inner.nodes.update(with_drawn_edges(inner.nodes, spec.failure_targets()))
    # For `version="v2"`. LangGraph's own would validate strict state again.
    set_state_mapper(inner, spec.schema.view.build)
    for name, node in spec.nodes.items():
        inner.nodes[name].mapper = node.view.build
        if node.inner is not None:
            inner.nodes[name].subgraphs = [node.inner()]
    return inner
