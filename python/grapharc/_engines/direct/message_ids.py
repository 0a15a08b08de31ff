"""Ids for the messages that are written to a `DeltaChannel`.

Its writes are replayed at each reading, so an id that its reducer made up would differ every time.
"""

from typing import Any

from langgraph.constants import START

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.task import Task
from grapharc._langgraph.checkpoints import with_message_ids


def named_input(plan: ExecutionPlan, given: Any) -> Any:
    return with_message_ids(plan.deltas, [(START, given)])[0][1] if plan.deltas else given


class MessageIds(Listener):
    """It comes before every listener that shows or stores a task's writes."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self._deltas = plan.deltas

    def on_task_end(self, task: Task) -> None:
        deltas = self._deltas
        # The task's routers saw its messages without their ids.
        if task.update and not deltas.keys().isdisjoint(task.update):
            task.update |= with_message_ids(deltas, task.update.items())
            task.preview = None
        if any(name in deltas for name, _ in task.pushed):
            task.pushed, task.preview = with_message_ids(deltas, task.pushed), None
