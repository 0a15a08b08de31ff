"""LangGraph's `@task`. Each call is a task of its caller's step, whose result is stored."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from langgraph.types import PregelExecutableTask

from grapharc import _pool
from grapharc._engines.direct.listener import Listener, report_raised
from grapharc._engines.direct.plan import PlanNode
from grapharc._engines.direct.task import Task
from grapharc._engines.direct.task_cache import Slot, TaskCache
from grapharc._engines.direct.task_config import TaskConfigs
from grapharc._langgraph.checkpoints import RETURN
from grapharc._langgraph.tasks import arun_function, function_name, function_task, run_function
from grapharc._waits import adrive, drive


class FunctionalTasks:
    def __init__(
        self,
        configs: TaskConfigs,
        listeners: Sequence[Listener],
        loop: asyncio.AbstractEventLoop | None,
        cache: TaskCache | None,
    ) -> None:
        self.cache = cache
        self._configs = configs
        self._listeners = listeners
        self._loop = loop
        # A step is not over until these are.
        self.pending: list[Future[Any]] = []

    def start(self, caller: Task, func: Callable[..., Any], arguments: Any, **options: Any) -> Any:
        loop = self._loop
        if loop is None and inspect.iscoroutinefunction(func):
            raise RuntimeError("In an sync context async tasks cannot be called")
        task = Task(PlanNode(function_name(func), None, None), arguments, None)
        task.caller, task.number = caller, caller.counters.next_call()
        for listener in self._listeners:
            listener.on_step_start([task])

        future: Future[Any] = Future()
        if task.is_restored:
            future.set_result(task.pushed[-1][1])
        else:
            config = self._configs.build(task, None, options.get("callbacks"))
            call = function_task(func, arguments, config, options.get("retry_policy"), options.get("timeout"))
            policy = options.get("cache_policy")
            slot = self.cache.slot_of_call(func, arguments, policy) if self.cache and policy else None
            if loop is None:
                future = _pool.start(partial(self._run, task, call, slot))
            else:
                future = asyncio.run_coroutine_threadsafe(self._arun(task, call, slot), loop)
            self.pending.append(future)
        return asyncio.wrap_future(future) if loop and asyncio._get_running_loop() is loop else future

    def _run(self, task: Task, call: PregelExecutableTask, slot: Slot | None) -> Any:
        try:
            if self.cache and slot:
                drive(self.cache.look_up_call(task, slot))
            result = task.pushed[-1][1] if task.is_cached else run_function(call)
            if self.cache and slot and not task.is_cached:
                drive(self.cache.store_call(slot, result))
        except BaseException as error:
            report_raised(self._listeners, task, error)
            raise
        return self._finish(task, result)

    async def _arun(self, task: Task, call: PregelExecutableTask, slot: Slot | None) -> Any:
        stream = bool(self._configs.run_tree and self._configs.run_tree.streams_outputs)
        try:
            if self.cache and slot:
                await adrive(self.cache.look_up_call(task, slot))
            result = task.pushed[-1][1] if task.is_cached else await arun_function(call, stream=stream)
            if self.cache and slot and not task.is_cached:
                await adrive(self.cache.store_call(slot, result))
        except BaseException as error:
            report_raised(self._listeners, task, error)
            raise
        return self._finish(task, result)

    def _finish(self, task: Task, result: Any) -> Any:
        task.pushed = [(RETURN, result)]
        for listener in self._listeners:
            listener.on_task_end(task)
        return result

    def with_timeout(self, task: Task, start: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        """Run a node under the timeout policy of its `Send`."""

        async def node() -> Any:
            return await start()

        node.__name__ = task.node.name
        return arun_function(
            function_task(node, ((), {}), self._configs.build(task, task.chain_run), None, task.timeout)
        )
