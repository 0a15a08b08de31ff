"""Agent graphs with typed state, declared writes, budgets and an audit trail."""

from typing import TYPE_CHECKING

from grapharc._errors import (
    AsyncNodeError,
    BudgetExceeded,
    CheckpointCollisionError,
    GraphARCError,
    GraphCycleError,
    GraphRoutingError,
    MissingRunContextError,
    NodeDeadlineExceeded,
    RemoteNodeError,
    StaleResumeError,
    StateTypeError,
    ThreadBusyError,
    ThreadLostError,
    ThreadVersionError,
    UnknownCheckpointError,
    WritePermissionError,
)
from grapharc._lazy import ToolkitFinder as _ToolkitFinder
from grapharc._lazy import lazy_exports

_ToolkitFinder.install()

__version__ = "0.2.0"
__all__ = [
    "END",
    "START",
    "AsyncNodeError",
    "Budget",
    "BudgetExceeded",
    "BudgetMeter",
    "CheckpointCollisionError",
    "Command",
    "CompiledGraphARC",
    "GraphARC",
    "GraphARCError",
    "GraphARCState",
    "GraphCycleError",
    "GraphRoutingError",
    "MissingRunContextError",
    "NodeDeadlineExceeded",
    "Overwrite",
    "RateCard",
    "Redacted",
    "RemoteNodeError",
    "RetryPolicy",
    "RunContext",
    "Send",
    "StaleResumeError",
    "StateTypeError",
    "ThreadBusyError",
    "ThreadLostError",
    "ThreadVersionError",
    "TokenRates",
    "TraceRecorder",
    "UnknownCheckpointError",
    "WorkerDied",
    "WritePermissionError",
    "engine_counts",
    "interrupt",
    "isolated",
]

if TYPE_CHECKING:
    from langgraph.constants import END, START
    from langgraph.types import Command, Overwrite, RetryPolicy, Send, interrupt

    from grapharc._api.builder import GraphARC
    from grapharc._api.compile import compile as compile
    from grapharc._api.compiled import CompiledGraphARC
    from grapharc._api.isolated import isolated
    from grapharc._engines.counts import engine_counts
    from grapharc._execution.context import RunContext
    from grapharc._limits.budget import Budget, BudgetMeter
    from grapharc._redaction.marker import Redacted
    from grapharc._remote.pools import WorkerDied
    from grapharc.observe._rates import RateCard, TokenRates
    from grapharc.observe.trace import TraceRecorder
    from grapharc.runtime.state import GraphARCState
else:
    # A class comes from the module that it names. cloudpickle copies one whose module is not imported.
    __getattr__ = lazy_exports(
        __name__,
        {
            **dict.fromkeys(("GraphARC", "CompiledGraphARC", "RunContext"), "grapharc.runtime.graph"),
            **dict.fromkeys(("Budget", "BudgetMeter"), "grapharc.runtime.budget"),
            **dict.fromkeys(("RateCard", "TokenRates"), "grapharc.observe.cost"),
            "GraphARCState": "grapharc.runtime.state",
            "TraceRecorder": "grapharc.observe.trace",
            "WorkerDied": "grapharc.runtime",
            # Not in `__all__`, where it would shadow the builtin.
            "compile": "grapharc._api.compile",
            "engine_counts": "grapharc._engines.counts",
            "isolated": "grapharc._api.isolated",
            "Redacted": "grapharc._redaction.marker",
            **dict.fromkeys(("END", "START"), "langgraph.constants"),
            **dict.fromkeys(("Command", "Overwrite", "RetryPolicy", "Send", "interrupt"), "langgraph.types"),
        },
    )
