"""The driver behind `ainvoke` and `astream`."""

import asyncio
import math
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from time import perf_counter
from typing import Any, TypeVar

from grapharc._engines.direct.loop import StepLoop
from grapharc._engines.direct.retries import Retries
from grapharc._engines.direct.stream_options import NO_STREAM, StreamOptions
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.worker_group import WorkerGroup
from grapharc._errors import stop_iteration_in
from grapharc._langgraph.streams import Chunk
from grapharc._limits.bounded import cancel_all
from grapharc._limits.cancellation import thread_width
from grapharc._pool import Job
from grapharc._waits import adrive

_T = TypeVar("_T")

# The longest that a run keeps the loop to itself, unless a single node takes longer.
_TURN_SECONDS = 0.002
# A wide step starts this many per turn. Quick ones are then gone before the cycle collector visits them.
_TASKS_PER_TURN = 32
# Tasks beyond this many count as queued, and a failure keeps them from starting.
_UNQUEUED_TASKS = 64


class AsyncDriver:
    _runner: TaskRunner
    _limit: float

    def __init__(self, stream: StreamOptions) -> None:
        self.event_loop = self._loop = asyncio.get_running_loop()
        self._spawn = _spawner(self._loop)
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._waiter: asyncio.Future[None] | None = None
        self._wake_below: float = 1
        self._timer: asyncio.TimerHandle | None = None
        self._turn_ends = perf_counter() + _TURN_SECONDS
        if stream is not NO_STREAM:
            self._format = stream.format
            self._outbox: deque[Chunk] = deque()
            # Set while the reader waits for a chunk.
            self._reader: asyncio.Future[None] | None = None

    def deliver(self, chunk: Chunk) -> None:
        self._outbox.append(chunk)
        if asyncio._get_running_loop() is not self._loop:
            self._from_any_thread(self._wake_reader)
        elif self._reader is not None:
            self._wake_reader()

    def _wake_reader(self, *_: object) -> None:
        reader, self._reader = self._reader, None
        if reader is not None and not reader.done():
            reader.set_result(None)

    def _take(self, loop: StepLoop) -> TaskRunner:
        self._runner = loop.runner
        self._limit = loop.runner.max_concurrency or math.inf
        return loop.runner

    async def run(self, loop: StepLoop) -> None:
        """For a run that streams nothing."""
        runner = self._take(loop)
        try:
            for request in loop.requests():
                if isinstance(request, list):
                    await self._step(request)
                elif request is not None:
                    await request.awaitable()
        except BaseException as error:
            await adrive(loop.exit(error))
            raise
        if runner.listeners:
            await adrive(loop.exit(None))

    async def stream(
        self, around: AbstractContextManager[_T], assemble: Callable[[_T], StepLoop]
    ) -> AsyncGenerator[Any, None]:
        with around as watch:
            loop = assemble(watch)
            runner, step = self._take(loop), None
            try:
                for request in loop.requests():
                    if isinstance(request, list):
                        # A task of its own, so that the step goes on while the reader is busy.
                        step = self._spawn(self._step(request), runner.context.copy())
                        step.add_done_callback(self._wake_reader)
                    elif request is not None:
                        await request.awaitable()
                    if step or self._outbox:
                        while self._outbox or (step and not step.done()):
                            if self._outbox:
                                yield self._format(self._outbox.popleft())
                            else:
                                self._reader = asyncio.Future(loop=self._loop)
                                await self._reader
                        step = step and step.result()
                        # The reader may have changed its context.
                        runner.adopt_context()
            except BaseException as error:
                try:
                    if step and not step.done():
                        runner.cancel_scope.halt()
                        await cancel_all([step])
                finally:
                    await adrive(loop.exit(error))
                raise
            await adrive(loop.exit(None))

    async def _step(self, tasks: list[Task]) -> None:
        runner, scope, running = self._runner, self._runner.cancel_scope, self._running
        first, calls = tasks[0], runner.functional_tasks.pending
        needs_loop = runner.task_listener is not None and runner.task_listener.needs_loop
        if first.node.spec is None and not first.node.branches and len(tasks) == 1:
            runner.perform(first)
            return
        if runner.run.timed and any(task.node.spec and not task.node.spec.can_await for task in tasks):
            self._watch_threads()
        try:
            if perf_counter() > self._turn_ends:
                await self._pass_turn()
            if first.node.is_sync and not needs_loop and all(task.node.is_sync for task in tasks):
                await self._on_threads(tasks)
            elif len(tasks) > 1:
                await self._start_all(tasks)
            elif not (handle := self._spawn(self._perform(first, 0), runner.node_context.copy())).done():
                running[first] = handle
            self._wake_below = 1
            while running and scope.error is None:
                self._waiter = self._loop.create_future()
                await self._waiter
                self._turn_ends = perf_counter() + _TURN_SECONDS
            while calls and scope.error is None:
                # A thread that its node has left behind may add to the list at any time.
                call = calls[place := len(calls) - 1]
                call.add_done_callback(lambda _: self._from_any_thread(self._wake))
                await self._until(call.done)
                del calls[place]
        except BaseException:
            scope.halt()
            raise
        finally:
            if self._timer:
                self._timer.cancel()
            if scope.halted or scope.error is not None:
                scope.halt()
                for call in calls:
                    call.cancel()
                await cancel_all(list(running.values()))

    async def _start_all(self, tasks: list[Task]) -> None:
        scope, running, limit = self._runner.cancel_scope, self._running, self._limit
        spawn, perform, new_context = self._spawn, self._perform, self._runner.node_context.copy
        # With no limit, only a failure is worth waking for until all have started.
        self._wake_below = 0 if limit == math.inf else limit
        for position, task in enumerate(tasks):
            if position:
                while len(running) >= limit and scope.error is None:
                    await self._woken()
                if position % _TASKS_PER_TURN == 0 or perf_counter() > self._turn_ends:
                    await self._pass_turn()
                if scope.error is not None and not scope.lets_start(position, min(limit, _UNQUEUED_TASKS)):
                    return
            handle = spawn(perform(task, position), new_context())
            if not handle.done():
                running[task] = handle

    async def _perform(self, task: Task, position: int) -> None:
        runner, spec, within = self._runner, task.node.spec, self._runner.task_listener
        retries = Retries(task, runner.run) if task.node.task_retries else None
        while True:
            try:
                for seconds in retries.naps if retries else ():
                    await asyncio.sleep(seconds)
                if within and (pending := within.on_task_start(task)):
                    await pending
                if spec is None or task.has_outcome:
                    pass
                elif spec.can_await:
                    task.update, task.routes = await runner.acall_node(task)
                    task.has_outcome = True
                else:
                    await self._loop.run_in_executor(
                        None, runner.node_context.copy().run, self._call_on_thread, task, position
                    )
                for branch in task.node.branches:
                    if within and (pending := runner.announce_branch(within, task, branch)):
                        await pending
                    context = runner.context.copy()
                    routes = context.run(runner.call_branch, task, branch)
                    routes = await self._spawn(routes, context) if branch.spec.is_async else routes
                    if within and (pending := within.on_branch_end(task, branch.spec, routes)):
                        await pending
                    runner.follow(task, routes)
                if within and (pending := within.on_task_exit(task, None)):
                    await pending
            except BaseException as error:
                if within:
                    with suppress(Exception, asyncio.CancelledError):
                        if pending := within.on_task_exit(task, error):
                            await pending
                if retries and retries.allow_another(error):
                    continue
                if isinstance(error, asyncio.CancelledError) and task.has_outcome and not task.node.branches:
                    # Only its callbacks were cut short, so a resume must not run it again.
                    runner.finish(task)
                else:
                    runner.on_raised(task, error)
            else:
                if runner.listeners:
                    runner.finish(task)
            break
        self._running.pop(task, None)
        if len(self._running) < self._wake_below or runner.cancel_scope.error is not None:
            self._wake()

    def _call_on_thread(self, task: Task, position: int) -> None:
        runner = self._runner
        if not runner.cancel_scope.lets_start(position, thread_width(runner.max_concurrency)):
            raise asyncio.CancelledError
        try:
            runner.call_node(task)
        except StopIteration as error:
            raise stop_iteration_in(task.node.name, error) from error

    async def _on_threads(self, tasks: list[Task]) -> None:
        def submit(job: Job) -> None:
            self._from_any_thread(lambda: self._submit(job))

        # With no limit of the run's own, the loop's executor sets one.
        workers = WorkerGroup(
            self._runner, tasks, self._limit, submit, lambda: self._from_any_thread(self._wake)
        )
        workers.start_one()
        await self._until(workers.are_done)

    def _submit(self, job: Job) -> None:
        try:
            self._loop.run_in_executor(None, job)
        except RuntimeError as error:
            # The executor has been shut down, or no thread was to be had.
            self._runner.cancel_scope.fail(error)
            self._wake()

    def _watch_threads(self) -> None:
        """Give up on blocked threads at the deadline. An async node minds it by itself."""
        if (patience := self._runner.patience()) > 0:
            self._timer = self._loop.call_later(patience, self._watch_threads)
        else:
            self._runner.give_up()
            self._wake()

    async def _until(self, done: Callable[[], bool]) -> None:
        while not done() and self._runner.cancel_scope.error is None:
            await self._woken()

    async def _woken(self) -> None:
        self._waiter = self._loop.create_future()
        await self._waiter
        self._turn_ends = perf_counter() + _TURN_SECONDS

    async def _pass_turn(self) -> None:
        await asyncio.sleep(0)
        self._turn_ends = perf_counter() + _TURN_SECONDS

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _from_any_thread(self, callback: Callable[[], object]) -> None:
        # A thread that was left behind may outlive the loop.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)


def _spawner(loop: asyncio.AbstractEventLoop) -> Callable[[Any, Context], asyncio.Task[Any]]:
    if sys.version_info >= (3, 12) and loop.get_task_factory() is None:
        # Such a task starts at once, which saves a turn of the loop, or all of them if it never waits.
        return lambda coroutine, context: asyncio.Task(
            coroutine, loop=loop, context=context, eager_start=True
        )
    return lambda coroutine, context: loop.create_task(coroutine, context=context)
