"""Retries under LangGraph's rules: an attempt is the whole task, with its routers and its callback run."""

from collections.abc import Iterable
from itertools import count
from time import time

from grapharc._engines.direct.task import Task
from grapharc._execution.policies import naps, wait_before_retry
from grapharc._execution.returned import Returned
from grapharc._execution.run import Run
from grapharc._langgraph.tasks import PlainCounters


class Retries:
    def __init__(self, task: Task, run: Run) -> None:
        self._task = task
        self._run = run
        self._at_first = task.given, task.has_outcome, task.update, task.routes, task.pushed
        # What to sleep, in short parts, before the next attempt. It raises if the run stops meanwhile.
        self.naps: Iterable[float] = ()
        # A later attempt needs the input again.
        task.unshared, task.attempt = False, (1, time())

    def allow_another(self, error: BaseException) -> bool:
        """If so, the task is as it was before this attempt."""
        task = self._task
        assert task.attempt is not None
        number, first_time = task.attempt
        if not isinstance(error, Exception) or self._run.is_stopping():
            return False
        if type(task.update) is Returned and task.update.raised is not None:
            # A child's command has ended the attempts, and only the routers were left.
            return False
        if (wait := wait_before_retry(task.node.task_retries, error, number)) is None:
            return False
        task.given, task.has_outcome, task.update, task.routes, task.pushed = self._at_first
        task.attempt, task.preview, task.busy = (number + 1, first_time), None, None
        if isinstance(task.counters, PlainCounters):
            task.counters.next_question = count().__next__
        elif task.counters is not None:
            task.counters.restart()
        self.naps = naps(self._run, wait, error)
        return True
