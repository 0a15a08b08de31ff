"""The step loop. It does no I/O: it yields what it needs done, and a driver does it."""

from collections.abc import Collection, Generator
from typing import Any, NamedTuple

from langgraph.errors import (
    ErrorCode,
    GraphDrained,
    GraphInterrupt,
    GraphRecursionError,
    create_error_message,
)
from langgraph.types import Interrupt

from grapharc._engines.direct.scheduler import Scheduler, writes_of
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._waits import Wait, Waits

# Tasks to perform, something to wait for, or None: hand out the chunks that there are.
Request = list[Task] | Wait | None


class Bounds(NamedTuple):
    """Where a run stops before it is through."""

    recursion_limit: int
    last_step: int
    pause_before: Collection[str]
    pause_after: Collection[str]


class StepLoop:
    def __init__(
        self, scheduler: Scheduler, runner: TaskRunner, bounds: Bounds, *, is_resuming: bool, is_nested: bool
    ) -> None:
        self.runner = runner
        self._scheduler = scheduler
        self._listeners = runner.listeners
        self._bounds = bounds
        self._cache = runner.functional_tasks.cache
        scheduler.last_step = bounds.last_step
        self._is_resuming = is_resuming
        self._is_nested = is_nested
        # Strict state has its defaults even if nothing is written.
        self._has_result = is_resuming or scheduler.plan.schema.is_strict

    def requests(self) -> Generator[Request, None, None]:
        scheduler, runner, listeners, state = (
            self._scheduler,
            self.runner,
            self._listeners,
            self._scheduler.state,
        )
        limit, last_step, before, after = self._bounds
        for listener in listeners:
            if wait := listener.before_run():
                yield wait
        if is_resumed_step := self._is_resuming:
            for listener in listeners:
                listener.on_resume()
            yield None
        while True:
            tasks = scheduler.take_tasks()
            if listeners:
                self._announce(tasks)
                yield None
            if state.step > last_step:
                raise _out_of_steps(limit)
            if not tasks:
                return
            if before and not is_resumed_step and _has_one_of(before, tasks):
                break
            if runner.control.drain_requested and runner.may_drain:
                raise GraphDrained(runner.control.drain_reason or "shutdown")
            for listener in listeners:
                listener.on_step_start(tasks)
            if is_resumed_step:
                is_resumed_step, tasks = False, runner.without_restored(tasks)
                yield from filter(None, (listener.between_steps() for listener in listeners))
            if listeners:
                if self._cache is not None and (wait := self._cache.look_up(tasks)):
                    yield wait
                    tasks = self._without_cached(tasks)
                yield None
            # The input's own step has nothing to perform, unless it routes or someone listens.
            if tasks and (listeners or state.input is None or tasks[0].node.branches or len(tasks) > 1):
                yield tasks
            if (error := runner.cancel_scope.error or runner.ending) is not None and not (
                runner.pauses and isinstance(error, GraphDrained)
            ):
                raise error
            if runner.pauses:
                break
            was_written = scheduler.apply_writes(scheduler.tasks)
            self._has_result = self._has_result or (was_written and self._has_written_output())
            scheduler.advance()
            if listeners:
                for listener in listeners:
                    listener.on_step_end(scheduler.tasks, was_written)
                for listener in listeners:
                    if wait := listener.between_steps():
                        yield wait
                yield None
            if after and _has_one_of(after, scheduler.tasks):
                self._announce(scheduler.take_tasks())
                break
        yield from self._pause()

    def _has_written_output(self) -> bool:
        keys = self._scheduler.plan.schema.output_keys
        return keys is None or not writes_of(self._scheduler.tasks).keys().isdisjoint(keys)

    def _without_cached(self, tasks: list[Task]) -> list[Task]:
        for task in tasks:
            if task.is_cached:
                self.runner.finish(task)
        return [task for task in tasks if not task.is_cached]

    def _announce(self, tasks: list[Task]) -> None:
        for listener in self._listeners:
            listener.on_tasks_due(tasks)

    def _pause(self) -> Generator[Request, None, None]:
        scheduler, interrupts = self._scheduler, self._interrupts()
        yield from filter(None, (listener.before_pause() for listener in self._listeners))
        if self._is_nested:
            raise GraphInterrupt(tuple(interrupts))
        # The caller sees what the other tasks wrote. The checkpoint stays that before the step.
        was_written = bool(self.runner.pauses) and scheduler.apply_writes(scheduler.tasks)
        self._has_result |= was_written and self._has_written_output()
        for listener in self._listeners:
            listener.on_pause(bool(interrupts), was_written)
        yield None

    def _interrupts(self) -> list[Interrupt]:
        return [one for raised in self.runner.pauses for one in raised]

    def exit(self, error: BaseException | None) -> Waits[None]:
        """A listener that fails here has failed the run, for those that come after it too."""
        failure = None
        for listener in self._listeners:
            try:
                yield from listener.on_exit(failure or error)
            except Exception as raised:
                failure = failure or raised
        if failure is not None:
            raise failure

    def result(self) -> dict[str, Any] | None:
        scheduler = self._scheduler
        values = scheduler.select(scheduler.plan.schema.output_view.channels, scheduler.result())
        if interrupts := self._interrupts():
            return values | {INTERRUPT: interrupts}
        return values if self._has_result else None


def _has_one_of(names: Collection[str], tasks: list[Task]) -> bool:
    return any(task.node.name in names for task in tasks)


def _out_of_steps(limit: int) -> GraphRecursionError:
    message = (
        f"Recursion limit of {limit} reached without hitting a stop condition. "
        "You can increase the limit by setting the `recursion_limit` config key."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )
