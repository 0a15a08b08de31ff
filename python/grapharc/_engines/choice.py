"""Picks a run's engine, before it starts and from an allowlist."""

import os
from collections.abc import Mapping
from typing import Any, Literal, get_args

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.types import Command

from grapharc import _langgraph
from grapharc._graph.spec import GraphSpec

EngineName = Literal["auto", "direct", "langgraph"]

_NAMES = get_args(EngineName)
_DIRECT_MODES = ("updates", "values", "custom")


def checked_name(name: str, source: str) -> str:
    if name not in _NAMES:
        raise ValueError(f"{source} must be 'auto', 'direct' or 'langgraph', got {name!r}")
    return name


def requested(compiled_with: str) -> str:
    """The argument of `compile` wins over the environment."""
    if compiled_with != "auto":
        return compiled_with
    return checked_name(os.environ.get("GRAPHARC_ENGINE") or "auto", "GRAPHARC_ENGINE")


def obstacle_in_graph(spec: GraphSpec) -> str | None:
    """Why the direct engine can serve no run of this graph, if there is a reason."""
    if not _langgraph.is_tested_series():
        return f"it was not tested with LangGraph {_langgraph.LANGGRAPH_VERSION}"
    for name, channel in spec.channels.items():
        if type(channel) not in (LastValue, BinaryOperatorAggregate):
            return f"the field {name!r} has a custom channel"
    for view in spec.views.values():
        for name in view.managed:
            return f"LangGraph manages the field {name!r}"
    return None


def obstacle_in_call(entry: str, given: object, options: Mapping[str, Any]) -> str | None:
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
