"""Reads one checkpoint from any saver, for either driver and within the run's time."""

import asyncio
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._limits.bounded import bounded
from grapharc._limits.budget import BudgetMeter
from grapharc._limits.deadline import Deadline
from grapharc._savers.outages import explaining_outage
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.stock import never_waits
from grapharc._waits import Wait, Waits, either

WHO = "the checkpointer"


def is_on_savers_loop(saver: Any) -> bool:
    loop = asyncio._get_running_loop()
    return loop is not None and getattr(saver, "loop", None) is loop


def within_budget(wait: Wait, saver: Any, meter: BudgetMeter | None) -> Wait:
    if meter is None or meter.remaining_seconds() is None or never_waits(saver):
        return wait
    limited = bounded(wait, Deadline(meter, WHO))
    # An async saver refuses a sync call on its own loop. From another thread it would wait for that loop.
    return Wait(wait.blocking, limited.awaitable) if is_on_savers_loop(saver) else limited


def read_checkpoint(
    saver: Any, thread_id: str, checkpoint_id: str | None, meter: BudgetMeter | None
) -> Waits[CheckpointTuple | None]:
    """The thread's latest, if none is named."""
    address = {"thread_id": str(thread_id), "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    wait = either(saver.get_tuple, ThreadedSaver(saver).aget_tuple, {"configurable": address})
    with explaining_outage(thread_id):
        saved: CheckpointTuple | None = yield within_budget(wait, saver, meter)
    return saved
