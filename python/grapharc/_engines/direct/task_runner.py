"""Performs one task: its node, and then its branches."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from time import sleep
from typing import Any

from langgraph.errors import (
    GraphDrained,
    GraphInterrupt,
    NodeCancelledError,
    ParentCommand,
    is_invalid_resume,
)
from langgraph.types import Interrupt

from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.listener import Listener, Pending, TaskListener, report_raised
from grapharc._engines.direct.plan import PlanBranch
from grapharc._engines.direct.retries import Retries
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_config import TaskConfigs
from grapharc._errors import stop_iteration_in
from grapharc._execution.branch import acall_branch, call_branch
from grapharc._execution.node import Outcome
from grapharc._execution.run import Run
from grapharc._graph.routes import Route
from grapharc._langgraph.parameters import pick_extras
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.deadline import GRACE_SECONDS, Deadline


class TaskRunner:
    def __init__(
        self,
        run: Run,
        scheduler: Scheduler,
        configs: TaskConfigs,
        functional_tasks: FunctionalTasks,
        listeners: Sequence[Listener],
    ) -> None:
        self.run = run
        self.cancel_scope = run.cancel_scope
        self.listeners = listeners
        self.task_listener: TaskListener | None = configs.run_tree
        self.max_concurrency = configs.max_concurrency
        self.control = configs.control
        self.functional_tasks = functional_tasks
        self.may_drain = configs.may_drain
        # The questions of each task that paused.
        self.pauses: list[tuple[Interrupt, ...]] = []
        # What ends the run once the other tasks have ended, as in LangGraph. A pause overrides a drain.
        self.ending: BaseException | None = None
        self._scheduler = scheduler
        self._stored = scheduler.stored
        self._merges_once = scheduler.plan.schema.merges_once
        self._configure = configs.activate
        self.adopt_context()

    def adopt_context(self) -> None:
        """Each node and each branch runs in a copy of one of these."""
        self.context = copy_context()
        self.node_context = self.context.copy()
        self.node_context.run(self.run.prepare_node_context)

    def without_restored(self, tasks: list[Task]) -> list[Task]:
        """Those that have yet to run. The others end here."""
        for task in tasks:
            if task.is_restored:
                self.finish(task)
        return [task for task in tasks if not task.is_restored]

    def perform(self, task: Task) -> None:
        """Run a sync node and its branches. A failure is kept in the cancel scope, and not raised."""
        within = self.task_listener
        retries = Retries(task, self.run) if task.node.task_retries else None
        while True:
            try:
                for seconds in retries.naps if retries else ():
                    sleep(seconds)
                if within:
                    within.on_task_start(task)
                if not task.has_outcome:
                    self.node_context.copy().run(self.call_node, task)
                for branch in task.node.branches:
                    if within:
                        self.announce_branch(within, task, branch)
                    routes = self.context.copy().run(self.call_branch, task, branch)
                    if within:
                        within.on_branch_end(task, branch.spec, routes)
                    self.follow(task, routes)
                if within:
                    within.on_task_exit(task, None)
            except BaseException as error:
                if within:
                    with suppress(Exception):
                        within.on_task_exit(task, error)
                if retries and retries.allow_another(error):
                    continue
                self.on_raised(task, error)
            else:
                if self.listeners:
                    self.finish(task)
            break

    def announce_branch(self, within: TaskListener, task: Task, branch: PlanBranch) -> Pending:
        scheduler = self._scheduler
        values = scheduler.select(
            [*branch.view.channels, *branch.view.managed], scheduler.preview(task, branch)
        )
        return within.on_branch_start(task, branch.spec, branch.place, values)

    def finish(self, task: Task) -> None:
        try:
            for listener in self.listeners:
                listener.on_task_end(task)
        except BaseException as error:
            # On a worker's thread it would reach nobody.
            self.cancel_scope.fail(error)

    def call_node(self, task: Task) -> None:
        spec, runner = task.node.spec, task.node.runner
        assert spec is not None
        assert runner is not None
        if task.timeout is not None:
            raise ValueError(f"Node timeouts are only supported for async nodes, and {spec.who} is sync")
        # Dropping the input frees a wide step's payloads as it goes.
        given, task.given, task.busy = task.given, None, spec.who
        self._configure(task)
        task.update, task.routes = runner.call(self.run, given, self._stored, task.unshared)
        task.busy, task.has_outcome = None, True

    def acall_node(self, task: Task) -> Awaitable[Outcome]:
        runner = task.node.runner
        assert runner is not None
        given, task.given = task.given, None
        self._configure(task)
        if task.timeout is None:
            return runner.acall(self.run, given, self._stored, task.unshared)
        start = partial(runner.acall, self.run, given, self._stored)
        return self.functional_tasks.with_timeout(task, start)

    def call_branch(self, task: Task, planned: PlanBranch) -> Any:
        """The branch's routes, or for an async branch a coroutine that gives them."""
        if self.cancel_scope.halted:
            raise asyncio.CancelledError
        branch, extras, config = planned.spec, planned.extras, self._configure(task)
        task.busy = branch.who
        call = acall_branch if branch.is_async else call_branch
        picked = pick_extras(extras, config) if extras else {}
        return call(branch, self.run, self._scheduler.branch_input(task, planned), picked)

    def follow(self, task: Task, routes: list[Route]) -> None:
        task.routes = [*task.routes, *routes] if task.routes else routes
        task.busy = None
        if len(self._scheduler.tasks) > 1 or not self._merges_once:
            # Only a lone task's preview is the next state.
            task.preview = None

    def on_raised(self, task: Task, error: BaseException) -> None:
        task.busy = None
        if isinstance(error, TaskSkipped):
            return
        try:
            if isinstance(error, GraphInterrupt):
                self.pauses.append(tuple(error.args[0]))
            # First, since the run may end as soon as it knows of the failure.
            report_raised(self.listeners, task, error)
        except BaseException as failure:
            self.cancel_scope.fail(failure)
        if isinstance(error, ParentCommand | GraphDrained) or is_invalid_resume(error):
            if self.ending is None or isinstance(self.ending, GraphDrained):
                self.ending = error
        elif not isinstance(error, GraphInterrupt):
            self.cancel_scope.fail(self._as_failure(task, error))

    def _as_failure(self, task: Task, error: BaseException) -> BaseException:
        name = task.node.name
        if isinstance(error, StopIteration):
            error = stop_iteration_in(name, error)
        elif isinstance(error, asyncio.CancelledError):
            cause, error = error, NodeCancelledError(name)
            error.__cause__ = cause
        elif isinstance(error, Exception):
            error.add_note(f"During task with name '{name}' and id '{self._scheduler.id_of(task)}'")
        return error

    def patience(self) -> float:
        """How much longer to wait for threads, which no deadline can pull out of a blocking call."""
        if self.run.holder is not None and self.run.holder.is_evicted:
            return 0
        return Deadline(self.run.meter, "").seconds_left() + GRACE_SECONDS

    def give_up(self) -> None:
        blocked = next((task.busy for task in self._scheduler.tasks if task.busy), "a node")
        lost = self.run.holder and self.run.holder.error
        self.run.stop(lost or Deadline(self.run.meter, blocked).error())
