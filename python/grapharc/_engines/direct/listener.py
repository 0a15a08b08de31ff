"""How anything learns what a run does. The step loop knows its listeners by this class alone."""

from collections.abc import Sequence

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Interrupt

from grapharc._engines.direct.task import Task
from grapharc._engines.progress import Progress
from grapharc._waits import Wait, Waits


class Listener:
    """The `on_task_*` methods are called on the task's own thread."""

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
