"""Gives a checkpointed run's tasks a queue of their own.

LangGraph puts tasks and saves in one queue. In a fan-out wider than `max_concurrency`, no worker's
writes would be saved before the last worker had started, and a kill would lose them all.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack
from threading import Lock
from typing import Any

from grapharc._langgraph.tasks import loop_of_task, new_executor

_ATTRIBUTE = "_grapharc_task_executor"


class TaskQueue:
    def __init__(self) -> None:
        self._lock = Lock()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._executor(loop_of_task(kwargs)).submit(fn, *args, **kwargs)

    def _executor(self, loop: Any) -> Any:
        # A LangGraph subgraph inherits this queue, and has a loop and a width of its own.
        with self._lock:
            if not hasattr(loop, _ATTRIBUTE):
                is_async = isinstance(loop.stack, AsyncExitStack)
                executor = new_executor(loop.config, is_async=is_async)
                # It is drained before the loop's own, which can so still save what the last tasks write.
                (loop.stack.push_async_exit if is_async else loop.stack.push)(executor)
                setattr(loop, _ATTRIBUTE, executor)
        return getattr(loop, _ATTRIBUTE)
