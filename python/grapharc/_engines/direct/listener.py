"""How anything learns what a run does. The step loop knows its listeners by this class alone."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Interrupt

from grapharc._engines.direct.task import Task
from grapharc._engines.progress import Progress
from grapharc._graph.branches import Branch
from grapharc._graph.routes import Route
from grapharc._waits import Wait, Waits

Pending = Awaitable[None] | None


class Listener:
    """The `on_task_*` methods are called on the task's own thread."""

    def before_run(self) -> Wait | None:
        """What the run must wait for before it does anything."""
        return None

    def on_tasks_due(self, tasks: Sequence[Task]) -> None:
        """Those of the next step, if there are any. The run may yet pause before them."""

    def on_step_start(self, tasks: Sequence[Task]) -> None:
        """They are about to run. A call of a `@task` comes later, by itself."""

    def on_task_end(self, task: Task) -> None:
        """The node and its branches are through."""

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        """It waits for answers."""

    def on_task_error(self, task: Task, error: BaseException) -> None:
        """The node or, if the task has an outcome, one of its branches has failed."""

    def on_resume(self) -> None:
        """The run goes on from a checkpoint."""

    def on_step_end(self, tasks: Sequence[Task], was_written: bool) -> None:
        """Their writes are applied, and the scheduler's state is that before the next step."""

    def between_steps(self) -> Wait | None:
        """What the run must wait for before it goes on."""
        return None

    def before_pause(self) -> Wait | None:
        """What the run must wait for before it shows that it has paused."""
        return None

    def on_pause(self, has_questions: bool, was_written: bool) -> None:
        """A run that is no subgraph has paused. The writes of the tasks that finished are applied."""

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        """The run is over, however it ended."""
        yield from ()


class TaskListener(Listener, ABC):
    """One that also follows each task from within. The task awaits what it returns."""

    # Whether it may return something, so that no task can be left to a thread alone.
    needs_loop = False

    @abstractmethod
    def on_task_start(self, task: Task) -> Pending: ...

    @abstractmethod
    def on_branch_start(self, task: Task, branch: Branch, place: int, values: dict[str, Any]) -> Pending: ...

    @abstractmethod
    def on_branch_end(self, task: Task, branch: Branch, routes: list[Route]) -> Pending: ...

    @abstractmethod
    def on_task_exit(self, task: Task, error: BaseException | None) -> Pending:
        """Before any listener is told how the task ended."""


def report_raised(listeners: Sequence[Listener], task: Task, error: BaseException) -> None:
    for listener in listeners:
        if isinstance(error, GraphInterrupt):
            listener.on_task_pause(task, tuple(error.args[0]))
        elif not isinstance(error, GraphBubbleUp):
            listener.on_task_error(task, error)


class ProgressListener(Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def on_step_start(self, tasks: Sequence[Task]) -> None:
        self._progress.expect(sum(task.position is not None for task in tasks))

    def on_task_end(self, task: Task) -> None:
        if task.position is not None:
            self._progress.tick()

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        self._progress.close()
        yield from ()
