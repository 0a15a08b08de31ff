"""The entry points of a graph that is ready to run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from os import urandom
from typing import TYPE_CHECKING, Any, Literal

from langgraph.types import Checkpointer

from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.inputs import Input, InputCheck
from grapharc.runtime.contract.run import Run
from grapharc.runtime.engines.langgraph import LangGraphEngine
from grapharc.runtime.errors import AsyncNodeError, listing
from grapharc.runtime.meter import Budget, BudgetMeter
from grapharc.runtime.threads import Inner, StoredThreads

if TYPE_CHECKING:
    from grapharc.runtime.builder import GraphARC

_UNLIMITED = Budget()
_NEW_THREAD = (0, 0)


class CompiledGraphARC(StoredThreads):
    """A runnable graph.

    Every entry point takes a dict of fields, a state model, a `Command`, or `None` to resume.
    `run_id` defaults to a random id and `thread_id` to the run id. A `budget` replaces the graph's.
    The streaming ones do nothing, not even raise, before their first iteration.
    """

    def __init__(self, inner: Inner | None, arc: GraphARC, *, checkpointer: Checkpointer = None) -> None:
        super().__init__(arc, inner, checkpointer)
        self.last_run: RunContext | None = None
        blueprint = self._blueprint
        self._async_nodes = [name for name, node in blueprint.nodes.items() if node.is_async]
        self._async_branches = [branch.source for branch in blueprint.branches.values() if branch.is_async]

    def invoke(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
    ) -> Any:
        """Run to the end, and return the stored fields as a dict."""
        checked, run = self._open("invoke", input, thread_id, run_id, budget)
        with run:
            return LangGraphEngine(self.inner).invoke(run, checked)

    async def ainvoke(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
    ) -> Any:
        checked, run = await self._aopen("ainvoke", input, thread_id, run_id, budget)
        with run:
            return await LangGraphEngine(self.inner).ainvoke(run, checked)

    def stream(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        **stream_kwargs: Any,
    ) -> Generator[Any, None, None]:
        """Run step by step, and yield chunks. The keywords are those of LangGraph's `stream`."""
        checked, run = self._open("stream", input, thread_id, run_id, budget)
        with run:
            yield from LangGraphEngine(self.inner).stream(run, checked, stream_kwargs)

    async def astream(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        **stream_kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        checked, run = await self._aopen("astream", input, thread_id, run_id, budget)
        with run:
            async with aclosing(LangGraphEngine(self.inner).astream(run, checked, stream_kwargs)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def astream_events(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        version: Literal["v1", "v2"] = "v2",
        **kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        """Yield LangChain's events for the graph, its nodes and the model calls in them."""
        if version not in ("v1", "v2"):
            raise ValueError(f"astream_events takes version 'v1' or 'v2', got {version!r}")
        checked, run = await self._aopen("astream_events", input, thread_id, run_id, budget)
        options = {**kwargs, "version": version}
        with run:
            async with aclosing(LangGraphEngine(self.inner).astream_events(run, checked, options)) as events:
                async for event in events:
                    yield event

    def _open(
        self, entry: str, given: Any, thread_id: str | None, run_id: str | None, budget: Budget | None
    ) -> tuple[Input, Run]:
        if self._async_nodes or self._async_branches:
            raise self._async_error(entry)
        named_thread = thread_id or run_id
        checked = self._against_thread(f"{entry}()", named_thread, self._input_check(given))
        trace = self.arc.trace
        history = trace.thread_summary(named_thread) if trace is not None and named_thread else _NEW_THREAD
        return checked, self._start(thread_id, run_id, budget, history)

    async def _aopen(
        self, entry: str, given: Any, thread_id: str | None, run_id: str | None, budget: Budget | None
    ) -> tuple[Input, Run]:
        named_thread = thread_id or run_id
        checked = await self._aagainst_thread(f"{entry}()", named_thread, self._input_check(given))
        trace, history = self.arc.trace, _NEW_THREAD
        if trace is not None and named_thread:
            if isinstance(trace, TraceRecorder) and not trace._summary_may_block():
                history = trace.thread_summary(named_thread)
            else:
                history = await asyncio.to_thread(trace.thread_summary, named_thread)
        return checked, self._start(thread_id, run_id, budget, history)

    def _input_check(self, given: Any) -> Callable[[InputCheck], Input]:
        return lambda check: check.run_input(given, self._blueprint.destinations)

    def _start(
        self, thread_id: str | None, run_id: str | None, budget: Budget | None, history: tuple[int, int]
    ) -> Run:
        arc = self.arc
        budget = budget or arc.budget or _UNLIMITED
        if budget.max_concurrency is not None and budget.max_concurrency < 1:
            raise ValueError(f"max_concurrency must be greater than 0, got {budget.max_concurrency}")
        run_id = run_id or urandom(6).hex()
        last_step, last_attempt = history
        self.last_run = ctx = RunContext(
            run_id=run_id,
            graph=arc.name,
            meter=BudgetMeter(budget),
            thread_id=thread_id or run_id,
            attempt=last_attempt + 1,
            step_seed=last_step,
        )
        run = Run(ctx, arc.trace, self._blueprint.destinations)
        if run.trace is not None:
            run.emit("topology", "topology", 0, state_delta=self._blueprint.topology())
        return run

    def _async_error(self, entry: str) -> AsyncNodeError:
        parts = [f"async nodes {listing(self._async_nodes)}"] if self._async_nodes else []
        if self._async_branches:
            parts.append(f"async routers on {listing(self._async_branches)}")
        return AsyncNodeError(f"graph {self.arc.name!r} has {' and '.join(parts)}; use a{entry}()")
