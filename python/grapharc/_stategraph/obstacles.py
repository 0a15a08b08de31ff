"""What in a call, or in a compiled graph's attributes, only LangGraph's own scheduler can serve."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from grapharc._langgraph import keys
from grapharc._langgraph.pregel import has_fields

_ATTRIBUTES = ("debug", "step_timeout", "retry_policy", "cache_policy")
# LangGraph's server sets these, and LangGraph acts on them.
_OF_A_SERVER = frozenset({"assistant_id", "graph_id", "langgraph_auth_user", "run_id"})
_SERVED = (keys.DURABILITY, keys.RUNTIME)


def obstacles(
    graph: Any, given: Any, configurable: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Iterator[str]:
    for name in _ATTRIBUTES:
        if getattr(graph, name):
            yield f"the graph has a {name!r}"
    if graph.stream_channels != list(graph.builder.channels):
        yield "the graph's `stream_channels` were changed"
    yield from _in_input(graph, given, configurable)
    if not _OF_A_SERVER.isdisjoint(configurable):
        yield "its config has the keys of LangGraph's server"
    if keys.TASK_ID in configurable:
        if keywords.get("subgraphs"):
            yield "a subgraph is asked to stream its own subgraphs"
        if graph.checkpointer is False and any(node.subgraphs for node in graph.nodes.values()):
            yield "it is not stored, but its subgraphs are"
        return
    if configurable.get("checkpoint_ns") or configurable.get("checkpoint_map"):
        yield "its config names a checkpoint of a subgraph"
    runtime = configurable.get(keys.RUNTIME)
    if runtime is not None and (not isinstance(runtime, Runtime) or runtime.server_info or runtime.control):
        yield "its config has the runtime of a host"
    for key in configurable:
        if key.startswith("__pregel") and key not in _SERVED:
            yield f"its config has {key!r}"
    if graph.checkpointer and not configurable.get("thread_id"):
        yield "its config names no thread"


def _in_input(graph: Any, given: Any, configurable: Mapping[str, Any]) -> Iterator[str]:
    if not isinstance(given, Command):
        if not (given is None or isinstance(given, dict) or has_fields(given)):
            yield f"its input is a {type(given).__name__}"
        return
    if keys.TASK_ID in configurable or not graph.checkpointer or given.graph is not None:
        yield "its input is a Command for no thread of its own"
    if not (
        given.update is None
        or (isinstance(given.update, dict) and given.update.keys() <= graph.builder.channels.keys())
    ):
        yield "its input is a Command whose update is no dict of fields"
    routes = given.goto if isinstance(given.goto, list | tuple) else [given.goto]
    if not all((route.node if isinstance(route, Send) else route) in graph.builder.nodes for route in routes):
        yield "its input is a Command that leads to no node"
