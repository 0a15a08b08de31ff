"""Agent graphs with typed state, declared writes, budgets and an audit trail."""

from typing import TYPE_CHECKING

from grapharc._lazy import lazy_exports

__version__ = "0.2.0"
__all__ = ["Budget", "BudgetExceeded", "BudgetMeter", "GraphARC", "GraphARCState", "WritePermissionError"]

if TYPE_CHECKING:
    from grapharc.runtime import (
        Budget,
        BudgetExceeded,
        BudgetMeter,
        GraphARC,
        GraphARCState,
        WritePermissionError,
    )
else:
    __getattr__ = lazy_exports(__name__, dict.fromkeys(__all__, "grapharc.runtime"))
