"""Everything needed to build and run a graph, under one import."""

from langgraph.constants import END, START
from langgraph.types import Command

from grapharc.runtime.builder import GraphARC, topology_delta
from grapharc.runtime.callables import is_async as _is_async_callable
from grapharc.runtime.compiled import CompiledGraphARC
from grapharc.runtime.context import RunContext
from grapharc.runtime.errors import (
    AsyncNodeError,
    GraphCycleError,
    GraphRoutingError,
    MissingRunContextError,
    StateTypeError,
    WritePermissionError,
)

__all__ = [
    "END",
    "START",
    "AsyncNodeError",
    "Command",
    "CompiledGraphARC",
    "GraphARC",
    "GraphCycleError",
    "GraphRoutingError",
    "MissingRunContextError",
    "RunContext",
    "StateTypeError",
    "WritePermissionError",
    "_is_async_callable",
    "topology_delta",
]
