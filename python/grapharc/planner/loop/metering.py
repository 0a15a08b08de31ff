"""Charges the planner's own model calls to the loop's meter."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from langchain_core.tracers.context import register_configure_hook

from grapharc._limits.budget import BudgetMeter
from grapharc._limits.metering import MeterCallbackHandler, handling
from grapharc._limits.open_call import OpenCall
from grapharc._waits import Wait

# Not the variable of a node's handler: a loop that runs inside a node is charged to that run too.
_planning: ContextVar[MeterCallbackHandler | None] = ContextVar("grapharc_planning", default=None)
register_configure_hook(_planning, inheritable=True)


class _PlanningHandler(MeterCallbackHandler):
    def _may_stop(self, call: OpenCall) -> bool:
        """The loop checks its budget once it has recorded the plan that was paid for."""
        return False


def metered(wait: Wait, meter: BudgetMeter) -> Wait:
    """With no limit to hold and nothing to price, the planner's own charge is all that counts."""
    if not (meter.limits_spend or meter.prices_calls()):
        return wait

    @contextmanager
    def charging() -> Iterator[None]:
        with handling(_PlanningHandler(meter), _planning):
            yield

    async def awaitable() -> object:
        with charging():
            return await wait.awaitable()

    return Wait(charging()(wait.blocking), awaitable)
