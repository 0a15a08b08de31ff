"""Building and running graphs."""

from typing import TYPE_CHECKING

from grapharc._errors import (
    AsyncNodeError,
    BudgetExceeded,
    GraphRoutingError,
    MissingRunContextError,
    NodeDeadlineExceeded,
    RemoteNodeError,
    StateTypeError,
    WritePermissionError,
)
from grapharc._lazy import lazy_exports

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

    from grapharc._api.builder import GraphARC
    from grapharc._api.compiled import CompiledGraphARC
    from grapharc._api.isolated import isolated
    from grapharc._execution.context import RunContext
    from grapharc._limits.budget import Budget, BudgetMeter
    from grapharc._limits.deadline import deadline_guard
    from grapharc._limits.metering import MeterCallbackHandler, charging
    from grapharc._remote.pools import WorkerDied
    from grapharc.runtime.convergence import StopReason
    from grapharc.runtime.state import GraphARCState
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Budget": "grapharc._limits.budget",
            "BudgetMeter": "grapharc._limits.budget",
            "Command": "langgraph.types",
            "CompiledGraphARC": "grapharc._api.compiled",
            "GraphARC": "grapharc._api.builder",
            "GraphARCState": "grapharc.runtime.state",
            "MeterCallbackHandler": "grapharc._limits.metering",
            "RunContext": "grapharc._execution.context",
            "StopReason": "grapharc.runtime.convergence",
            "WorkerDied": "grapharc._remote.pools",
            "charging": "grapharc._limits.metering",
            "deadline_guard": "grapharc._limits.deadline",
            "isolated": "grapharc._api.isolated",
        },
    )
