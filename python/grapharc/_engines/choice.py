"""Picks a run's engine, before it starts and from an allowlist."""

import os
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, get_args

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.config import get_config, get_store
from langgraph.types import Command

from grapharc._engines.base import Engine, RunOptions
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._engines.direct import DirectEngine, InheritedConfig
from grapharc._engines.langgraph import LangGraphEngine
from grapharc._execution.context import RunContext
from grapharc._execution.inputs import Input
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph import version
from grapharc._langgraph.config import callers_part

EngineName = Literal["auto", "direct", "langgraph"]

_NAMES = get_args(EngineName)
_DIRECT_MODES = ("updates", "values", "custom")


class EngineChoice:
    def __init__(self, graph: CompiledSpec, compiled_with: str) -> None:
        self._graph = graph
        self.compiled_with = _checked_name(compiled_with, "engine")
        self._obstacle = None if compiled_with == "langgraph" else _obstacle_in_graph(graph.spec)

    def for_call(self, name: str, options: RunOptions, thread_id: str | None, given: Input) -> Engine:
        graph = self._graph
        config = callers_part(options.config) if options.config else None
        if (requested := self._requested()) != "langgraph":
            inherited = InheritedConfig(config, graph.options.get("store"))
            obstacle = "the graph has a checkpointer" if graph.options.get("checkpointer") else None
            if not (obstacle := obstacle or self._obstacle_in(options, inherited, given)):
                return DirectEngine(graph.plan, inherited, options)
            if requested == "direct":
                raise ValueError(
                    f"the direct engine cannot serve {options.entry}() on graph {name!r}: {obstacle}"
                )
        return LangGraphEngine(graph.inner_for(thread_id), config, options)

    def for_subgraph(self, parent: RunContext, given: Input) -> Engine:
        """From inside the parent's node."""
        options = RunOptions("invoke")
        # The parent's saver, streams and callbacks reach the child only through LangGraph.
        if parent.engine == "direct" and self.compiled_with != "langgraph":
            inherited = InheritedConfig(callers_part(get_config()), get_store())
            if not self._obstacle_in(options, inherited, given):
                return DirectEngine(self._graph.plan, inherited, options)
        return LangGraphEngine(self._graph.inner, None, options, nested=True)

    def _requested(self) -> str:
        """The argument of `compile` wins over the environment."""
        if self.compiled_with != "auto":
            return self.compiled_with
        return _checked_name(os.environ.get("GRAPHARC_ENGINE") or "auto", "GRAPHARC_ENGINE")

    def _obstacle_in(self, options: RunOptions, inherited: InheritedConfig, given: Input) -> str | None:
        if self._graph.options.get("interrupt_before") or self._graph.options.get("interrupt_after"):
            return "the graph pauses before or after some nodes"
        if self._graph.is_changed_by_hand():
            return "`inner` was changed by hand"
        return (
            self._obstacle
            or _obstacle_in_call(options.entry, given, options.streaming)
            or inherited.obstacle()
        )


def _checked_name(name: str, source: str) -> str:
    if name not in _NAMES:
        raise ValueError(f"{source} must be 'auto', 'direct' or 'langgraph', got {name!r}")
    return name


@cache
def _untested(installed: str) -> str:
    """Cached, so that a process is warned once."""
    series = " and ".join(version.TESTED_SERIES)
    warnings.warn(
        f"GraphARC's direct engine was tested with LangGraph {series}, and this is {installed}. "
        "Graphs will run on LangGraph's own, slower scheduler.",
        stacklevel=1,
    )
    return f"it was not tested with LangGraph {installed}"


def _obstacle_in_graph(spec: GraphSpec) -> str | None:
    """Why the direct engine can serve no run of this graph, if there is a reason."""
    if not version.is_tested_series():
        return _untested(version.LANGGRAPH_VERSION)
    for name, channel in spec.channels.items():
        if type(channel) not in (LastValue, BinaryOperatorAggregate):
            return f"the field {name!r} has a custom channel"
    for view in spec.views.values():
        for name in view.managed:
            return f"LangGraph manages the field {name!r}"
    return None


def _obstacle_in_call(entry: str, given: object, options: Mapping[str, Any]) -> str | None:
    if entry == "astream_events":
        return "astream_events needs LangGraph's callbacks"
    if isinstance(given, Command):
        return "the input is a Command with a goto"
    for name, value in options.items():
        if name != "stream_mode":
            return f"it has no {name!r} argument"
        for mode in value if isinstance(value, list | tuple) else [value or "updates"]:
            if mode not in _DIRECT_MODES:
                return f"it has no stream mode {mode!r}"
    return None
