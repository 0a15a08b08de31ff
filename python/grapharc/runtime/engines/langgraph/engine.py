"""Drives one run through the LangGraph graph."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

from grapharc.runtime.contract.inputs import Input
from grapharc.runtime.contract.run import Run
from grapharc.runtime.engines.internals import CONTEXT_KEY
from grapharc.runtime.engines.langgraph.chunks import chunk_detacher, detach_event
from grapharc.runtime.engines.langgraph.gate import Gate
from grapharc.runtime.engines.langgraph.tasks import RUN_KEY

_END = object()


class LangGraphEngine:
    name = "langgraph"

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._gate = Gate()

    def invoke(self, run: Run, given: Input) -> Any:
        with self._gate.hearing_sigint():
            return self._inner.invoke(given, self._config(run))

    async def ainvoke(self, run: Run, given: Input) -> Any:
        return await self._inner.ainvoke(given, self._config(run))

    def stream(self, run: Run, given: Input, options: Mapping[str, Any]) -> Generator[Any, None, None]:
        detach_chunk = chunk_detacher(options)
        chunks = self._inner.stream(given, self._config(run), **options)
        try:
            while True:
                # The handler is not left in place while the consumer's own code runs.
                with self._gate.hearing_sigint():
                    chunk = next(chunks, _END)
                if chunk is _END:
                    return
                yield detach_chunk(chunk)
        finally:
            self._gate.stop.halted = True
            chunks.close()

    def astream(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        return self._relay(self._inner.astream(given, self._config(run), **options), chunk_detacher(options))

    def astream_events(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        return self._relay(self._inner.astream_events(given, self._config(run), **options), detach_event)

    async def _relay(
        self, items: AsyncGenerator[Any, None], detach: Callable[[Any], Any]
    ) -> AsyncGenerator[Any, None]:
        try:
            async for item in items:
                yield detach(item)
        finally:
            self._gate.stop.halted = True
            await items.aclose()

    def _config(self, run: Run) -> RunnableConfig:
        config: RunnableConfig = {
            "configurable": {"thread_id": run.ctx.thread_id, CONTEXT_KEY: run.ctx, RUN_KEY: (run, self._gate)}
        }
        if (limit := run.meter.budget.max_concurrency) is not None:
            config["max_concurrency"] = limit
        return config
