"""Charges a planning call that is made outside any node, where nothing else would."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.tracers.context import register_configure_hook

from grapharc._limits.budget import BudgetMeter, UsageScope
from grapharc._limits.metering import MeterCallbackHandler, handling
from grapharc._limits.open_call import OpenCall

# Not the variable of a node's handler: a loop that runs inside a node is charged to that run too.
_planning: ContextVar[MeterCallbackHandler | None] = ContextVar("grapharc_planning", default=None)
register_configure_hook(_planning, inheritable=True)


class _PlanningHandler(MeterCallbackHandler):
    def _may_stop(self, call: OpenCall) -> bool:
        """The loop checks its budget once it has recorded the plan that was paid for."""
        return False


@contextmanager
def metering(meter: BudgetMeter) -> Iterator[UsageScope | None]:
    """Yields the scope of the call, unless it is a part of another's, as of a node's."""
    if meter.innermost_scope() is not None:
        yield None
        return
    with handling(_PlanningHandler(meter), _planning):
        yield meter.innermost_scope()


def traced_spend(scope: UsageScope | None) -> dict[str, Any]:
    """The fields of the event that accounts for `scope`, besides its tokens."""
    calls = scope.entries() if scope else None
    return {"cost_usd": scope.cost_usd, "calls": calls} if scope and calls else {}
