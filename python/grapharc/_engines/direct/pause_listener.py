"""Tells an audited run's trace where the run has paused."""

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._execution.outcome import RunOutcome


class PauseListener(Listener):
    def __init__(self, scheduler: Scheduler, outcome: RunOutcome) -> None:
        self._scheduler = scheduler
        self._outcome = outcome

    def before_pause(self) -> None:
        self._outcome.note_due(task.node.name for task in self._scheduler.tasks)
        self._outcome.has_paused = True
