"""The input that a LangGraph child began with in an earlier run.

Mapping the parent's state again need not give that: an update may have come with the answer.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.config import get_config
from langgraph.constants import START

from grapharc._langgraph import keys
from grapharc._langgraph.checkpoints import due_nodes
from grapharc._limits.budget import BudgetMeter
from grapharc._savers.outages import explaining_outage
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.reading import within_budget
from grapharc._waits import Wait, Waits, either

_INPUTS: dict[str, Any] = {"filter": {"source": "input"}, "limit": 1}


class StoredInput:
    """For use inside the parent's node."""

    def __init__(self, meter: BudgetMeter) -> None:
        task = get_config()["configurable"]
        self._meter = meter
        self._saver: Any = task.get(keys.CHECKPOINTER) if task.get(keys.RESUMING) else None
        self._thread_id = str(task["thread_id"])
        self._address: RunnableConfig = {
            "configurable": {"thread_id": self._thread_id, "checkpoint_ns": task["checkpoint_ns"]}
        }

    def read(self) -> Waits[Any]:
        """Before the child runs. None if it has yet to begin, or its input was not kept."""
        saver, address = self._saver, self._address
        if not isinstance(saver, BaseCheckpointSaver):
            return None

        async def alisted() -> list[CheckpointTuple]:
            return [saved async for saved in ThreadedSaver(saver).alist(address, **_INPUTS)]

        try:
            found = yield from self._ask(Wait(lambda: list(saver.list(address, **_INPUTS)), alisted))
        except NotImplementedError:
            return None
        return found[0].checkpoint["channel_values"].get(START) if found else None

    def led_to_the_end(self) -> Waits[bool]:
        """After the child has run. A retry starts it afresh, in another namespace."""
        saver = self._saver
        latest = yield from self._ask(either(saver.get_tuple, ThreadedSaver(saver).aget_tuple, self._address))
        return latest is not None and not due_nodes(latest.checkpoint["channel_values"])

    def _ask(self, wait: Wait) -> Waits[Any]:
        with explaining_outage(self._thread_id):
            return (yield within_budget(wait, self._saver, self._meter))
