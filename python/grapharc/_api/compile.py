"""`grapharc.compile`: one changed line for a LangGraph program."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.types import ensure_valid_checkpointer

from grapharc._api.adopted import CompiledLangGraph
from grapharc._api.adopted_launch import Settings
from grapharc._engines.choice import EngineName
from grapharc._errors import WritePermissionError, listing
from grapharc._langgraph.pregel import ROOT
from grapharc._limits.budget import Budget
from grapharc._locks.acquisition import BUSY_TIMEOUT, OnBusy, check_keywords
from grapharc._state.views import displaced_reducers
from grapharc._stategraph.engines import Forms
from grapharc._stategraph.translation import Translation
from grapharc._threads.access import ThreadAccess
from grapharc._threads.thread_budget import checked_thread_budget
from grapharc.observe.trace import TraceRecorder

# The options of LangGraph's `compile`, and the attributes in which a compiled graph keeps them.
_ATTRIBUTES = {
    **{name: name for name in ("checkpointer", "cache", "store", "debug", "name")},
    "interrupt_before": "interrupt_before_nodes",
    "interrupt_after": "interrupt_after_nodes",
    "transformers": "stream_transformers",
}


def compile(
    builder: StateGraph[Any, Any, Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
    /,
    checkpointer: Any = None,
    *,
    budget: Budget | None = None,
    thread_budget: Budget | None = None,
    trace: TraceRecorder | str | Path | None = None,
    isolate: bool = False,
    writes: Mapping[str, Iterable[str]] | None = None,
    engine: EngineName = "auto",
    on_busy: OnBusy = "wait",
    busy_timeout: float = BUSY_TIMEOUT,
    **options: Any,
) -> CompiledLangGraph:
    """Compile a `StateGraph`, or take a compiled one, to run under LangGraph's rules on our engines.

    With `isolate`, nodes, routers and readers get copies of the state. `writes` names the fields that some
    nodes may write, and has those writes checked. `budget`, `thread_budget`, `trace`, `engine`, `on_busy` and
    `busy_timeout` are as for a `GraphARC`. The other options are those of `StateGraph.compile`. A compiled
    graph keeps those that it has, unless they are given here, and is itself left as it is.

    The result is used like any compiled `StateGraph`, and has `last_run`. Its runs also take `budget`,
    `run_id`, `on_start`, `on_busy`, `busy_timeout` and `actor`, as those of a `CompiledGraphARC` do. An edit
    takes `actor` too, and so does the config, among its `configurable` keys.
    """
    check_keywords(on_busy, busy_timeout)
    if checkpointer is not None:
        options["checkpointer"] = ensure_valid_checkpointer(checkpointer)
    graph = _compiled(builder, options)
    recorder = TraceRecorder(trace) if isinstance(trace, str | Path) else trace
    access = ThreadAccess(on_busy, busy_timeout, checked_thread_budget(thread_budget, graph.checkpointer))
    settings = Settings(graph.get_name(), budget, recorder, graph.context_schema, engine, access)
    return _adopted(graph, settings, _declared(graph, writes or {}), isolate=isolate)


def _compiled(builder: object, options: dict[str, Any]) -> Any:
    if isinstance(builder, StateGraph):
        return builder.compile(**options)
    if not isinstance(builder, CompiledStateGraph):
        raise TypeError(f"compile takes a StateGraph, or one that is compiled; got {type(builder).__name__}")
    if unknown := options.keys() - _ATTRIBUTES.keys():
        raise TypeError(f"compile got unexpected keyword arguments: {listing(unknown)}")
    changes = {_ATTRIBUTES[name]: value for name, value in options.items() if value is not None}
    return builder.copy(changes).validate() if changes else builder


def _declared(graph: Any, writes: Mapping[str, Iterable[str]]) -> dict[str, frozenset[str]]:
    if unknown := writes.keys() - graph.builder.nodes.keys():
        raise ValueError(f"writes names unknown nodes: {listing(unknown)}")
    declared = {node: frozenset(fields) for node, fields in writes.items()}
    for node, fields in declared.items():
        if ROOT in graph.channels:
            raise ValueError("writes cannot be declared for a state that has no fields")
        if unknown := fields - graph.builder.channels.keys():
            hint = f"; for one field, use {{{writes[node]!r}}}" if isinstance(writes[node], str) else ""
            raise WritePermissionError(
                f"node {node!r} declares unknown state fields: {listing(unknown)}{hint}"
            )
    return declared


def _adopted(
    graph: Any, settings: Settings, writes: Mapping[str, frozenset[str]], *, isolate: bool
) -> CompiledLangGraph:
    def adopt(runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
        """A compiled graph that is a node runs as a part of its parent's run."""
        if type(runnable) is not CompiledStateGraph:
            return runnable
        access = settings.access._replace(thread_budget=None)
        own = Settings(runnable.get_name(), None, None, runnable.context_schema, settings.engine, access)
        return _adopted(runnable, own, {}, isolate=isolate)

    if restored := displaced_reducers(graph.channels):
        graph = graph.copy({"channels": graph.channels | restored})
    forms = Forms(graph, Translation(graph, writes, adopt, isolate=isolate))
    adopted = CompiledLangGraph._of(vars(graph), settings, forms)
    # A wrong option should fail now, and not at the first run.
    _ = adopted._launcher
    return adopted
