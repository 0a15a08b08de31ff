"""The step loop. It does no I/O: it yields what it needs done, and a driver does it."""

from collections.abc import Generator, Sequence
from typing import Any

from langgraph.errors import ErrorCode, GraphDrained, GraphRecursionError, create_error_message

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._waits import Wait, Waits

# Tasks to perform, something to wait for, or None: hand out the chunks that there are.
Request = list[Task] | Wait | None


class StepLoop:
    def __init__(
        self, scheduler: Scheduler, runner: TaskRunner, listeners: Sequence[Listener], recursion_limit: int
    ) -> None:
        self.runner = runner
        self._scheduler = scheduler
        self._listeners = listeners
        self._limit = recursion_limit
        # Strict state has its defaults even if nothing is written.
        self._has_result = scheduler.plan.schema.is_strict

    def requests(self) -> Generator[Request, None, None]:
        scheduler, runner, listeners = self._scheduler, self.runner, self._listeners
        while True:
            tasks = scheduler.take_tasks()
            if scheduler.state.step > self._limit:
                raise _out_of_steps(self._limit)
            if not tasks:
                return
            if runner.control.drain_requested:
                raise GraphDrained(runner.control.drain_reason or "shutdown")
            for listener in listeners:
                listener.on_step_start(tasks)
            yield tasks
            if (error := runner.cancel_scope.error) is not None:
                raise error
            if scheduler.apply_writes(scheduler.tasks):
                self._has_result = True
                for listener in listeners:
                    listener.on_values()
            if listeners:
                yield None
            if runner.pauses:
                return
            scheduler.advance()

    def exit(self, error: BaseException | None) -> Waits[None]:
        for listener in self._listeners:
            yield from listener.on_exit(error)

    def result(self) -> dict[str, Any] | None:
        scheduler = self._scheduler
        values = scheduler.select(scheduler.plan.schema.view.channels)
        if interrupts := [one for raised in self.runner.pauses for one in raised]:
            return values | {INTERRUPT: interrupts}
        return values if self._has_result else None


def _out_of_steps(limit: int) -> GraphRecursionError:
    message = (
        f"Recursion limit of {limit} reached without hitting a stop condition. "
        "You can increase the limit by setting the `recursion_limit` config key."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )
