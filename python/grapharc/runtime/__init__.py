"""Building and running graphs."""

from typing import TYPE_CHECKING

from grapharc._lazy import lazy_exports
from grapharc.runtime.errors import (
    AsyncNodeError,
    BudgetExceeded,
    GraphRoutingError,
    MissingRunContextError,
    NodeDeadlineExceeded,
    RemoteNodeError,
    StateTypeError,
    WritePermissionError,
)

__all__ = [
    "AsyncNodeError",
    "Budget",
    "BudgetExceeded",
    "BudgetMeter",
    "Command",
    "CompiledGraphARC",
    "GraphARC",
    "GraphARCState",
    "GraphRoutingError",
    "MeterCallbackHandler",
    "MissingRunContextError",
    "NodeDeadlineExceeded",
    "RemoteNodeError",
    "RunContext",
    "StateTypeError",
    "StopReason",
    "WorkerDied",
    "WritePermissionError",
    "charging",
    "deadline_guard",
    "isolated",
]

if TYPE_CHECKING:
    from langgraph.types import Command

    from grapharc.runtime.builder import GraphARC
    from grapharc.runtime.compiled import CompiledGraphARC
    from grapharc.runtime.context import RunContext
    from grapharc.runtime.convergence import StopReason
    from grapharc.runtime.deadline import deadline_guard
    from grapharc.runtime.meter import Budget, BudgetMeter
    from grapharc.runtime.remote.pools import WorkerDied
    from grapharc.runtime.state import GraphARCState
    from grapharc.runtime.subagents.isolated import isolated
    from grapharc.runtime.usage import MeterCallbackHandler, charging
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Budget": "grapharc.runtime.meter",
            "BudgetMeter": "grapharc.runtime.meter",
            "Command": "langgraph.types",
            "CompiledGraphARC": "grapharc.runtime.compiled",
            "GraphARC": "grapharc.runtime.builder",
            "GraphARCState": "grapharc.runtime.state",
            "MeterCallbackHandler": "grapharc.runtime.usage",
            "RunContext": "grapharc.runtime.context",
            "StopReason": "grapharc.runtime.convergence",
            "WorkerDied": "grapharc.runtime.remote.pools",
            "charging": "grapharc.runtime.usage",
            "deadline_guard": "grapharc.runtime.deadline",
            "isolated": "grapharc.runtime.subagents.isolated",
        },
    )
