"""Drives one run through the LangGraph graph."""

from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, closing
from typing import Any

from langchain_core.runnables import RunnableConfig

from grapharc.runtime.contract.inputs import Input
from grapharc.runtime.contract.run import Run
from grapharc.runtime.engines.langgraph.chunks import chunk_detacher, detach_event
from grapharc.runtime.engines.langgraph.tasks import CONTEXT_KEY, RUN_KEY


class LangGraphEngine:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def invoke(self, run: Run, given: Input) -> Any:
        return self._inner.invoke(given, _config(run))

    async def ainvoke(self, run: Run, given: Input) -> Any:
        return await self._inner.ainvoke(given, _config(run))

    def stream(self, run: Run, given: Input, options: Mapping[str, Any]) -> Generator[Any, None, None]:
        with closing(self._inner.stream(given, _config(run), **options)) as chunks:
            yield from map(chunk_detacher(options), chunks)

    async def astream(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        detach_chunk = chunk_detacher(options)
        async with aclosing(self._inner.astream(given, _config(run), **options)) as chunks:
            async for chunk in chunks:
                yield detach_chunk(chunk)

    async def astream_events(
        self, run: Run, given: Input, options: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        async with aclosing(self._inner.astream_events(given, _config(run), **options)) as events:
            async for event in events:
                yield detach_event(event)


def _config(run: Run) -> RunnableConfig:
    config: RunnableConfig = {
        "configurable": {"thread_id": run.ctx.thread_id, CONTEXT_KEY: run.ctx, RUN_KEY: run}
    }
    if (limit := run.meter.budget.max_concurrency) is not None:
        config["max_concurrency"] = limit
    return config
