"""One run on the direct engine: performs its tasks, and turns what they do into chunks and a result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import EmptyInputError, GraphDrained, GraphInterrupt, NodeCancelledError
from langgraph.runtime import RunControl

from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.scheduler import ExecutionPlan, Scheduler, Task
from grapharc._engines.direct.strict_scheduler import StrictScheduler
from grapharc._engines.direct.task_config import LazyConfig, task_id
from grapharc._errors import stop_iteration_in
from grapharc._execution.branch import Branch
from grapharc._execution.node import Outcome
from grapharc._execution.run import Run
from grapharc._graph.routes import Route
from grapharc._langgraph import pick_extras
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.deadline import GRACE_SECONDS, Deadline
from grapharc._state.isolation import detach_fields
from grapharc._state.strict import StrictSchema
from grapharc._state.views import View

_INTERRUPT = "__interrupt__"


class TaskRunner:
    # Set by the driver.
    loop: asyncio.AbstractEventLoop | None = None
    deliver: Callable[[tuple[str, Any]], None]

    def __init__(
        self,
        network: ExecutionPlan,
        surroundings: InheritedConfig,
        run: Run,
        given: Any,
        modes: Collection[str],
    ) -> None:
        if given is None:
            raise EmptyInputError("Received no input for __start__")
        inherited = surroundings.config
        if inherited["recursion_limit"] < 1:
            raise ValueError("recursion_limit must be at least 1")
        self.run = run
        self.surroundings = surroundings
        schema, limit = network.schema, inherited["recursion_limit"]
        self.steps = (
            StrictScheduler(network, given, limit, run, schema)
            if isinstance(schema, StrictSchema)
            else Scheduler(network, given, limit)
        )
        self.max_concurrency = run.meter.budget.max_concurrency or inherited.get("max_concurrency")
        self.modes = modes
        self.stop = run.stop
        self.is_watched = bool(modes) or run.progress is not None
        self._adopt_context()
        self._stored = self.steps.stored
        self.control = RunControl()
        # A step is not over until the `@task` calls of its nodes are.
        self.pending_calls: list[Future[Any]] = []
        self._interrupts: list[Any] = []

    def _adopt_context(self) -> None:
        """Each node and each branch runs in a copy of one of these."""
        self.context = copy_context()
        self.node_context = self.context.copy()
        self.node_context.run(self.run.prepare_node_context)

    def calls(self) -> FunctionalTasks:
        return FunctionalTasks(self._emit, self.loop, self.pending_calls)

    def perform(self, task: Task) -> None:
        """Run a sync node and its branches. A failure is kept in `stop`, and not raised."""
        try:
            if task.station.node is not None:
                self.node_context.copy().run(self.call_node, task)
            for branch, view, extras in task.station.branches:
                self.follow(task, self.context.copy().run(self.call_branch, task, branch, view, extras))
        except BaseException as error:
            self.on_raised(task, error)
        else:
            if self.is_watched:
                self.report(task)

    def call_node(self, task: Task) -> None:
        node = task.station.node
        assert node is not None
        if task.timeout is not None:
            raise ValueError(f"Node timeouts are only supported for async nodes, and {node.who} is sync")
        # Dropping the input frees a wide step's payloads as it goes.
        given, task.given, task.busy = task.given, None, node.who
        self._configure(task)
        task.update, task.routes = node.call(self.run, given, self._stored, task.unshared)
        task.busy = None

    def acall_node(self, task: Task) -> Awaitable[Outcome]:
        node = task.station.node
        assert node is not None
        given, task.given = task.given, None
        self._configure(task)
        if task.timeout is None:
            return node.acall(self.run, given, self._stored, task.unshared)
        return self.calls().with_timeout(
            node.name, partial(node.acall, self.run, given, self._stored), task.timeout
        )

    def call_branch(self, task: Task, branch: Branch, view: View, extras: list[str]) -> Any:
        """The branch's routes, or for an async branch a coroutine that gives them."""
        if self.stop.halted:
            raise asyncio.CancelledError
        config = self._configure(task)
        task.busy = branch.who
        build = partial(self.steps.state_for, view)
        call = branch.acall if branch.is_async else branch.call
        return call(self.run, build, self.steps.preview(task), pick_extras(extras, config) if extras else {})

    def follow(self, task: Task, routes: list[Route]) -> None:
        task.routes = [*task.routes, *routes] if task.routes else routes
        task.busy = None
        if len(self.steps.tasks) > 1:
            # Only a lone task's preview is the next state.
            task.preview = None

    def _configure(self, task: Task) -> Any:
        config: Any = LazyConfig()
        config.work, config.task = self, task
        var_child_runnable_config.set(config)
        return config

    def on_raised(self, task: Task, error: BaseException) -> None:
        name, task.busy = task.station.name, None
        if isinstance(error, TaskSkipped):
            return
        if isinstance(error, GraphInterrupt):
            self._pause(tuple(error.args[0]))
            return
        if task.update or task.routes:
            # The node is through, and it was a branch that failed.
            self.report(task)
        if isinstance(error, StopIteration):
            error = stop_iteration_in(name, error)
        elif isinstance(error, asyncio.CancelledError):
            cause, error = error, NodeCancelledError(name)
            error.__cause__ = cause
        elif isinstance(error, Exception):
            error.add_note(f"During task with name '{name}' and id '{task_id(task)}'")
        self.stop.fail(error)

    def _pause(self, interrupts: tuple[Any, ...]) -> None:
        self._interrupts.append(interrupts)
        self._emit("updates", {_INTERRUPT: interrupts})
        if interrupts:
            self._emit_values({_INTERRUPT: interrupts})

    def report(self, task: Task) -> None:
        if self.run.progress is not None and task.position is not None:
            self.run.progress.tick()
        if "updates" not in self.modes or task.station.node is None:
            return
        pairs = [*task.pushed, *(task.update or {}).items()]
        delta: Any = detach_fields(dict(pairs)) or None
        if delta and len(delta) < len(pairs):
            delta = [detach_fields({name: value}) for name, value in pairs]
        self._emit("updates", {task.station.name: delta})

    def write_custom(self, chunk: Any) -> None:
        self._emit("custom", chunk)

    def _emit(self, mode: str, chunk: Any) -> None:
        if mode in self.modes:
            self.deliver((mode, chunk))

    def _emit_values(self, extra: dict[str, Any]) -> None:
        if "values" in self.modes:
            self._emit("values", detach_fields(self.steps.select(self.steps.network.channels)) | extra)

    def commit(self) -> None:
        """End the step: raise its failure, or apply its writes."""
        if (error := self.stop.error) is not None:
            raise error
        if self.steps.commit() and self.modes:
            self._emit_values({})

    def advance(self) -> list[Task]:
        if self._interrupts:
            return []
        tasks = self.steps.advance()
        if self.run.progress is not None:
            self.run.progress.expect(sum(task.position is not None for task in tasks))
        if tasks and self.control.drain_requested:
            raise GraphDrained(self.control.drain_reason or "shutdown")
        if self.modes:
            # The consumer of a stream may have changed its context since the last step.
            self._adopt_context()
        return tasks

    def result(self) -> dict[str, Any] | None:
        values = self.steps.select(self.steps.network.schema.view.channels)
        if any(self._interrupts):
            return values | {_INTERRUPT: [one for raised in self._interrupts for one in raised]}
        return values if self.steps.was_written else None

    def patience(self) -> float:
        """How much longer to wait for threads, which no deadline can pull out of a blocking call."""
        return Deadline(self.run.meter, "").seconds_left() + GRACE_SECONDS

    def give_up(self) -> None:
        blocked = next((task.busy for task in self.steps.tasks if task.busy), "a node")
        self.stop.fail(Deadline(self.run.meter, blocked).error())
        self.stop.halt()
