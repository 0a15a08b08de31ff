"""Keeps the journal of a run that is a subgraph."""

from collections.abc import Sequence

from langgraph.constants import START

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler, writes_of
from grapharc._engines.direct.task import Task
from grapharc._subgraphs.journal import Journal


class JournalListener(Listener):
    """It comes before the checkpointer, which stores what it notes."""

    def __init__(self, scheduler: Scheduler, journal: Journal) -> None:
        self._scheduler = scheduler
        self._journal = journal

    def on_task_end(self, task: Task) -> None:
        has_unnamed = self._journal.schema.has_unnamed_messages
        if task.caller is not None or task.node.name == START:
            return
        if task.update and has_unnamed(task.update):
            task.update, task.preview = dict(self._journal.named(list(task.update.items()))), None
        if any(has_unnamed({name: value}) for name, value in task.pushed):
            task.pushed, task.preview = self._journal.named(task.pushed), None

    def on_step_end(self, tasks: Sequence[Task], was_written: bool) -> None:
        journal, writes = self._journal, writes_of(tasks)
        if any(task.node.name == START for task in tasks):
            journal.note_input(self._scheduler.select(name for name in journal.kept_inputs if name in writes))
        else:
            journal.note_step(writes)
