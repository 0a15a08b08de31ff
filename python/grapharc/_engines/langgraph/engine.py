"""Drives one run through the LangGraph graph."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from grapharc._engines.langgraph.chunks import chunk_detacher, detach_event
from grapharc._engines.langgraph.saver_watch import SaverWatch, WatchedSaver
from grapharc._engines.langgraph.strict_channels import advancing
from grapharc._engines.langgraph.task_gate import TaskGate
from grapharc._engines.langgraph.task_queue import TaskQueue
from grapharc._engines.langgraph.tasks import RUN_KEY
from grapharc._execution.inputs import Input
from grapharc._execution.run import Run
from grapharc._langgraph import CONTEXT_KEY, as_new_input, lent_saver, with_saver, with_task_submit

_END = object()


class LangGraphEngine:
    name = "langgraph"

    def __init__(self, inner: Any, config: RunnableConfig | None, *, nested: bool = False) -> None:
        self._inner = inner
        self._given_config = config or {}
        self._nested = nested

    def invoke(self, run: Run, given: Input) -> Any:
        config, gate, watch = self._prepare(run, given)
        with watch, advancing(run):
            return _whole(run, gate.hearing_sigint(self._inner.invoke, given, config))

    async def ainvoke(self, run: Run, given: Input) -> Any:
        config, gate, watch = self._prepare(run, given)
        with watch, advancing(run):
            try:
                return _whole(run, await self._inner.ainvoke(given, config))
            except asyncio.CancelledError:
                await gate.cancel_orphans()
                raise

    def stream(self, run: Run, given: Input, options: Mapping[str, Any]) -> Generator[Any, None, None]:
        detach_chunk = chunk_detacher(options)
        config, gate, watch = self._prepare(run, given)
        chunks = self._inner.stream(given, config, **options)
        with watch:
            try:
                while True:
                    # The handler is not left in place while the consumer's own code runs.
                    with advancing(run):
                        chunk = gate.hearing_sigint(next, chunks, _END)
                    if chunk is _END:
                        return
                    # What follows an outage is unsaved work, and a pause that is none.
                    if watch.outage is None:
                        yield detach_chunk(chunk)
            finally:
                run.stop.halt()
                chunks.close()

    def astream(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        config, _, watch = self._prepare(run, given)
        return self._relay(run, watch, self._inner.astream(given, config, **options), chunk_detacher(options))

    def astream_events(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        config, _, watch = self._prepare(run, given)
        return self._relay(run, watch, self._inner.astream_events(given, config, **options), detach_event)

    async def _relay(
        self, run: Run, watch: SaverWatch, items: AsyncGenerator[Any, None], detach: Callable[[Any], Any]
    ) -> AsyncGenerator[Any, None]:
        with watch:
            try:
                while True:
                    with advancing(run):
                        item = await anext(items, _END)
                    if item is _END:
                        return
                    if watch.outage is None:
                        yield detach(item)
            finally:
                run.stop.halt()
                await items.aclose()

    def _prepare(self, run: Run, given: Input) -> tuple[RunnableConfig, TaskGate, SaverWatch]:
        gate, watch = TaskGate(run.stop), SaverWatch(run, nested=self._nested)
        config = self._config(run, given, gate)
        saver = lent_saver(var_child_runnable_config.get()) if self._nested else self._inner.checkpointer
        if isinstance(saver, BaseCheckpointSaver) and type(saver) is not InMemorySaver:
            config = with_task_submit(with_saver(config, WatchedSaver(saver, watch)), TaskQueue().submit)
        return config, gate, watch

    def _config(self, run: Run, given: Input, gate: TaskGate) -> RunnableConfig:
        configurable = {
            **self._given_config.get("configurable", {}),
            CONTEXT_KEY: run.ctx,
            RUN_KEY: (run, gate),
        }
        # Without a thread id of its own, a run stores under the task that calls it.
        if not self._nested:
            configurable["thread_id"] = run.ctx.thread_id
            if isinstance(given, dict):
                configurable |= as_new_input()
        config: RunnableConfig = {**self._given_config, "configurable": configurable}
        if (limit := run.meter.budget.max_concurrency) is not None:
            config["max_concurrency"] = limit
        return config


def _whole(run: Run, result: Any) -> Any:
    """LangGraph gives None if nothing was written, but strict state still has its defaults."""
    return run.settled if result is None else result
