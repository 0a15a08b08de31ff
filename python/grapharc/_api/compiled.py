"""The entry points of a graph that is ready to run."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.graph import Graph

from grapharc._api.launch import Call, Launcher
from grapharc._engines.langgraph import LangGraphEngine
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget
from grapharc._names import public_module

OnStart = Callable[[RunContext], object]


@public_module("grapharc.runtime.graph")
class CompiledGraphARC(Launcher):
    """A runnable graph.

    Every entry point takes a dict of fields, a state model, a `Command`, or `None` to resume.
    The streaming ones do nothing, not even raise, before their first iteration. The keywords:

    - `run_id` defaults to a random id, and `thread_id` to the run id.
    - `budget` replaces the graph's.
    - `config` is LangChain's, for callbacks, tags, metadata and the recursion limit.
    - `on_start` is handed this very run's context before the first node, whoever else is running.
    - `progress` shows a bar over the fan-out workers on standard error.
    """

    def invoke(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        config: RunnableConfig | None = None,
        on_start: OnStart | None = None,
        progress: bool = False,
    ) -> Any:
        """Run to the end, and return the stored fields as a dict."""
        call = Call("invoke", thread_id, run_id, budget, config, on_start, progress, {})
        engine, run, checked = self._open(call, input)
        with run:
            return engine.invoke(run, checked)

    async def ainvoke(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        config: RunnableConfig | None = None,
        on_start: OnStart | None = None,
        progress: bool = False,
    ) -> Any:
        call = Call("ainvoke", thread_id, run_id, budget, config, on_start, progress, {})
        engine, run, checked = await self._aopen(call, input)
        with run:
            return await engine.ainvoke(run, checked)

    def stream(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        config: RunnableConfig | None = None,
        on_start: OnStart | None = None,
        progress: bool = False,
        **stream_kwargs: Any,
    ) -> Generator[Any, None, None]:
        """Run step by step, and yield chunks. The other keywords are those of LangGraph's `stream`."""
        call = Call("stream", thread_id, run_id, budget, config, on_start, progress, stream_kwargs)
        engine, run, checked = self._open(call, input)
        with run:
            yield from engine.stream(run, checked, stream_kwargs)

    async def astream(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        config: RunnableConfig | None = None,
        on_start: OnStart | None = None,
        progress: bool = False,
        **stream_kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        call = Call("astream", thread_id, run_id, budget, config, on_start, progress, stream_kwargs)
        engine, run, checked = await self._aopen(call, input)
        with run:
            async with aclosing(engine.astream(run, checked, stream_kwargs)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def astream_events(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        config: RunnableConfig | None = None,
        on_start: OnStart | None = None,
        progress: bool = False,
        version: Literal["v1", "v2"] = "v2",
        **kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        """Yield LangChain's events for the graph, its nodes and the model calls in them."""
        if version not in ("v1", "v2"):
            raise ValueError(f"astream_events takes version 'v1' or 'v2', got {version!r}")
        call = Call(
            "astream_events",
            thread_id,
            run_id,
            budget,
            config,
            on_start,
            progress,
            {**kwargs, "version": version},
        )
        engine, run, checked = await self._aopen(call, input)
        assert isinstance(engine, LangGraphEngine)
        with run:
            async with aclosing(engine.astream_events(run, checked, call.options)) as events:
                async for event in events:
                    yield event

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        """The graph for drawing, as in `get_graph().draw_mermaid()`."""
        return self.inner.get_graph(config, xray=xray)
