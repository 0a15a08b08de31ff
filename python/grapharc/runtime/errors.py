"""Checkpoints that version 0.2.0 wrote with a pickling serializer name this module."""

from grapharc._errors import (
    AsyncNodeError,
    BudgetExceeded,
    GraphCycleError,
    GraphRoutingError,
    MissingRunContextError,
    NodeDeadlineExceeded,
    RemoteNodeError,
    StateTypeError,
    WritePermissionError,
)

__all__ = [
    "AsyncNodeError",
    "BudgetExceeded",
    "GraphCycleError",
    "GraphRoutingError",
    "MissingRunContextError",
    "NodeDeadlineExceeded",
    "RemoteNodeError",
    "StateTypeError",
    "WritePermissionError",
]
