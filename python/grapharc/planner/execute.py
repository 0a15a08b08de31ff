"""Running a graph from synchronous code, whether or not its bodies are async."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from grapharc._api.compiled import CompiledGraphARC

__all__ = ["run_graph"]

_T = TypeVar("_T")


def run_graph(compiled: CompiledGraphARC, input: Any, **options: Any) -> Any:
    """`compiled.invoke(input, **options)`, on an event loop of its own if the graph needs one."""
    if compiled.is_async:
        return run_to_end(partial(compiled.ainvoke, input, **options))
    return compiled.invoke(input, **options)


def run_to_end(start: Callable[[], Awaitable[_T]]) -> _T:
    """Await `start()` on a new event loop. The thread's own loop and the loop policy are left alone."""

    async def main() -> _T:
        return await start()

    runner = asyncio.Runner(loop_factory=_new_event_loop)

    def run() -> _T:
        with runner:
            return runner.run(main())

    if not _loop_is_running():
        return run()

    # A thread runs one loop at a time, and this one's is taken, as in a notebook.
    with ThreadPoolExecutor(1, thread_name_prefix="grapharc-loop") as thread:
        loop = thread.submit(copy_context().run, runner.get_loop).result()
        try:
            return thread.submit(run).result()
        except BaseException:
            # Ctrl-C lands in this thread. Without this, leaving the block would wait for the whole graph.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(_cancel_tasks)
            raise


def _cancel_tasks() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _new_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform != "win32":
        with suppress(ImportError):
            import uvloop

            return uvloop.new_event_loop()
    return asyncio.new_event_loop()
