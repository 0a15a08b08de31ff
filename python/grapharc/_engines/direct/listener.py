"""How anything learns what a run does. The step loop knows its listeners by this class alone."""

from langgraph.types import Interrupt

from grapharc._engines.direct.task import Task
from grapharc._engines.progress import Progress
from grapharc._waits import Waits


class Listener:
    """The `on_task_*` methods are called on the task's own thread."""

    def on_step_start(self, tasks: list[Task]) -> None:
        """They are about to run."""

    def on_task_end(self, task: Task) -> None:
        """The node and its branches are through."""

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        """It waits for answers."""

    def on_task_error(self, task: Task, error: BaseException) -> None:
        """The node or, if the task has an outcome, one of its branches has failed."""

    def on_values(self) -> None:
        """The state has been written."""

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        """The run is over, however it ended."""
        yield from ()


class ProgressListener(Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def on_step_start(self, tasks: list[Task]) -> None:
        self._progress.expect(sum(task.position is not None for task in tasks))

    def on_task_end(self, task: Task) -> None:
        if task.position is not None:
            self._progress.tick()

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        self._progress.close()
        yield from ()
