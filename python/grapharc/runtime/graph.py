"""Everything needed to build and run a graph, under one import."""

from langgraph.constants import END, START
from langgraph.types import Command

import grapharc.runtime.budget  # noqa: F401 (the module that a run's budget and its errors name)
from grapharc._api.builder import GraphARC, topology_delta
from grapharc._api.compiled import CompiledGraphARC
from grapharc._callables import is_async as _is_async_callable
from grapharc._errors import (
    AsyncNodeError,
    GraphCycleError,
    GraphRoutingError,
    MissingRunContextError,
    StateTypeError,
    WritePermissionError,
)
from grapharc._execution.context import RunContext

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
