"""The driver behind `ainvoke` and `astream`."""

import asyncio
import math
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from contextvars import Context
from time import perf_counter
from typing import Any

from grapharc._engines.direct.scheduler import Task
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.worker_group import WorkerGroup
from grapharc._errors import stop_iteration_in
from grapharc._limits.cancellation import thread_width
from grapharc._pool import Job

# The longest that a run keeps the loop to itself, unless a single node takes longer.
_TURN_SECONDS = 0.002
# A wide step starts this many per turn. Quick ones are then gone before the cycle collector visits them.
_TASKS_PER_TURN = 32
# Tasks beyond this many count as queued, and a failure keeps them from starting.
_UNQUEUED_TASKS = 64


class AsyncDriver:
    def __init__(self, work: TaskRunner) -> None:
        self._work = work
        work.loop = self._loop = asyncio.get_running_loop()
        self._spawn = _spawner(self._loop)
        self._limit = work.max_concurrency or math.inf
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._waiter: asyncio.Future[None] | None = None
        self._wake_below: float = 1
        self._timer: asyncio.TimerHandle | None = None
        self._turn_ends = perf_counter() + _TURN_SECONDS

    async def run(self) -> None:
        work = self._work
        tasks = work.steps.tasks
        while tasks:
            await self._step(tasks)
            work.commit()
            tasks = work.advance()

    async def chunks(self) -> AsyncGenerator[tuple[str, Any], None]:
        work = self._work
        outbox: deque[tuple[str, Any]] = deque()
        ready = asyncio.Event()

        def deliver(chunk: tuple[str, Any]) -> None:
            outbox.append(chunk)
            self._from_any_thread(ready.set)

        work.deliver = deliver
        tasks = work.steps.tasks
        while tasks:
            # A task of its own, so that the step goes on while the consumer is busy.
            step = self._spawn(self._step(tasks), work.context.copy())
            step.add_done_callback(lambda _: ready.set())
            try:
                while outbox or not step.done():
                    if outbox:
                        yield outbox.popleft()
                    else:
                        await ready.wait()
                        ready.clear()
            except BaseException:
                work.stop.halt()
                await _cancel([step])
                raise
            step.result()
            work.commit()
            while outbox:
                yield outbox.popleft()
            tasks = work.advance()

    async def _step(self, tasks: list[Task]) -> None:
        work, stop, running = self._work, self._work.stop, self._running
        station = tasks[0].station
        if station.node is None and not station.branches:
            return
        if work.run.timed and any(task.station.node and not task.station.node.can_await for task in tasks):
            self._watch_threads()
        try:
            if perf_counter() > self._turn_ends:
                await self._pass_turn()
            if station.is_sync and all(task.station.is_sync for task in tasks):
                await self._on_threads(tasks)
            else:
                await self._start_all(tasks)
            self._wake_below = 1
            while running and stop.error is None:
                await self._woken()
            while (calls := work.pending_calls) and stop.error is None:
                calls[-1].add_done_callback(lambda _: self._from_any_thread(self._wake))
                await self._until(calls.pop().done)
        except BaseException:
            stop.halt()
            raise
        finally:
            if self._timer:
                self._timer.cancel()
            if stop.halted or stop.error is not None:
                stop.halt()
                for call in work.pending_calls:
                    call.cancel()
                await _cancel(list(running.values()))

    async def _start_all(self, tasks: list[Task]) -> None:
        stop, running, limit = self._work.stop, self._running, self._limit
        spawn, perform, new_context = self._spawn, self._perform, self._work.node_context.copy
        self._wake_below = limit
        for position, task in enumerate(tasks):
            if position:
                while len(running) >= limit and stop.error is None:
                    await self._woken()
                if position % _TASKS_PER_TURN == 0 or perf_counter() > self._turn_ends:
                    await self._pass_turn()
                if stop.error is not None and not stop.lets_start(position, min(limit, _UNQUEUED_TASKS)):
                    return
            handle = spawn(perform(task, position), new_context())
            if not handle.done():
                running[task] = handle

    async def _perform(self, task: Task, position: int) -> None:
        work, node = self._work, task.station.node
        try:
            if node is not None and node.can_await:
                task.update, task.routes = await work.acall_node(task)
            elif node is not None:
                await self._loop.run_in_executor(
                    None, work.node_context.copy().run, self._call_on_thread, task, position
                )
            for branch, view, extras in task.station.branches:
                context = work.context.copy()
                routes = context.run(work.call_branch, task, branch, view, extras)
                work.follow(task, await self._spawn(routes, context) if branch.is_async else routes)
        except BaseException as error:
            work.on_raised(task, error)
        else:
            if work.is_watched:
                work.report(task)
        self._running.pop(task, None)
        if len(self._running) < self._wake_below or work.stop.error is not None:
            self._wake()

    def _call_on_thread(self, task: Task, position: int) -> None:
        work = self._work
        if not work.stop.lets_start(position, thread_width(work.max_concurrency)):
            raise asyncio.CancelledError
        try:
            work.call_node(task)
        except StopIteration as error:
            raise stop_iteration_in(task.station.name, error) from error

    async def _on_threads(self, tasks: list[Task]) -> None:
        def submit(job: Job) -> None:
            self._from_any_thread(lambda: self._submit(job))

        # With no limit of the run's own, the loop's executor sets one.
        lanes = WorkerGroup(self._work, tasks, self._limit, submit, lambda: self._from_any_thread(self._wake))
        lanes.open()
        await self._until(lanes.are_done)

    def _submit(self, job: Job) -> None:
        try:
            self._loop.run_in_executor(None, job)
        except RuntimeError as error:
            # The executor has been shut down, or no thread was to be had.
            self._work.stop.fail(error)
            self._wake()

    def _watch_threads(self) -> None:
        """Give up on blocked threads at the deadline. An async node minds it by itself."""
        if (patience := self._work.patience()) > 0:
            self._timer = self._loop.call_later(patience, self._watch_threads)
        else:
            self._work.give_up()
            self._wake()

    async def _until(self, done: Callable[[], bool]) -> None:
        while not done() and self._work.stop.error is None:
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


async def _cancel(handles: list[asyncio.Task[Any]]) -> None:
    for handle in handles:
        handle.cancel()
    if handles:
        await asyncio.wait(handles)
