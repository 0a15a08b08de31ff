"""The entry points of a graph that is ready to run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing
from functools import cached_property
from os import urandom
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from langgraph.types import Checkpointer

from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.inputs import Input, InputCheck
from grapharc.runtime.contract.run import Run
from grapharc.runtime.engines import choice
from grapharc.runtime.engines.direct import DirectEngine, Network, Surroundings
from grapharc.runtime.engines.langgraph import LangGraphEngine
from grapharc.runtime.errors import AsyncNodeError, listing
from grapharc.runtime.meter import Budget, BudgetMeter
from grapharc.runtime.threads import Inner, StoredThreads

if TYPE_CHECKING:
    from grapharc.runtime.builder import GraphARC

_UNLIMITED = Budget()
_NEW_THREAD = (0, 0)

Engine = DirectEngine | LangGraphEngine


class _Call(NamedTuple):
    thread_id: str | None
    run_id: str | None
    budget: Budget | None
    options: Mapping[str, Any]


class CompiledGraphARC(StoredThreads):
    """A runnable graph.

    Every entry point takes a dict of fields, a state model, a `Command`, or `None` to resume.
    `run_id` defaults to a random id and `thread_id` to the run id. A `budget` replaces the graph's.
    The streaming ones do nothing, not even raise, before their first iteration.
    """

    def __init__(
        self,
        inner: Inner | None,
        arc: GraphARC,
        *,
        checkpointer: Checkpointer = None,
        engine: choice.EngineName = "auto",
    ) -> None:
        super().__init__(arc, inner, checkpointer)
        self.last_run: RunContext | None = None
        blueprint = self._blueprint
        self._engine = choice.checked_name(engine, "engine")
        self._obstacle = choice.obstacle_in_graph(blueprint)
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
        engine, run, checked = self._open("invoke", input, _Call(thread_id, run_id, budget, {}))
        with run:
            return engine.invoke(run, checked)

    async def ainvoke(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
    ) -> Any:
        engine, run, checked = await self._aopen("ainvoke", input, _Call(thread_id, run_id, budget, {}))
        with run:
            return await engine.ainvoke(run, checked)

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
        engine, run, checked = self._open("stream", input, _Call(thread_id, run_id, budget, stream_kwargs))
        with run:
            yield from engine.stream(run, checked, stream_kwargs)

    async def astream(
        self,
        input: Any,
        *,
        thread_id: str | None = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        **stream_kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        engine, run, checked = await self._aopen(
            "astream", input, _Call(thread_id, run_id, budget, stream_kwargs)
        )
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
        version: Literal["v1", "v2"] = "v2",
        **kwargs: Any,
    ) -> AsyncGenerator[Any, None]:
        """Yield LangChain's events for the graph, its nodes and the model calls in them."""
        if version not in ("v1", "v2"):
            raise ValueError(f"astream_events takes version 'v1' or 'v2', got {version!r}")
        engine, run, checked = await self._aopen(
            "astream_events", input, _Call(thread_id, run_id, budget, {})
        )
        assert isinstance(engine, LangGraphEngine)
        options = {**kwargs, "version": version}
        with run:
            async with aclosing(engine.astream_events(run, checked, options)) as events:
                async for event in events:
                    yield event

    def _open(self, entry: str, given: Any, call: _Call) -> tuple[Engine, Run, Input]:
        if self._async_nodes or self._async_branches:
            raise self._async_error(entry)
        thread = call.thread_id or call.run_id
        checked = self._against_thread(f"{entry}()", thread, self._input_check(given))
        trace = self.arc.trace
        history = trace.thread_summary(thread) if trace is not None and thread else _NEW_THREAD
        return self._start(entry, checked, call, history)

    async def _aopen(self, entry: str, given: Any, call: _Call) -> tuple[Engine, Run, Input]:
        thread = call.thread_id or call.run_id
        checked = await self._aagainst_thread(f"{entry}()", thread, self._input_check(given))
        trace, history = self.arc.trace, _NEW_THREAD
        if trace is not None and thread:
            if isinstance(trace, TraceRecorder) and not trace._summary_may_block():
                history = trace.thread_summary(thread)
            else:
                history = await asyncio.to_thread(trace.thread_summary, thread)
        return self._start(entry, checked, call, history)

    def _input_check(self, given: Any) -> Callable[[InputCheck], Input]:
        return lambda check: check.run_input(given, self._blueprint.destinations)

    def _start(
        self, entry: str, checked: Input, call: _Call, history: tuple[int, int]
    ) -> tuple[Engine, Run, Input]:
        arc = self.arc
        budget = call.budget or arc.budget or _UNLIMITED
        if budget.max_concurrency is not None and budget.max_concurrency < 1:
            raise ValueError(f"max_concurrency must be greater than 0, got {budget.max_concurrency}")
        engine = self._choose_engine(entry, checked, call.options)
        run_id = call.run_id or urandom(6).hex()
        last_step, last_attempt = history
        ctx = RunContext(
            run_id=run_id,
            graph=arc.name,
            meter=BudgetMeter(budget),
            thread_id=call.thread_id or run_id,
            attempt=last_attempt + 1,
            step_seed=last_step,
        )
        ctx.engine = engine.name
        self.last_run = ctx
        run = Run(ctx, arc.trace, self._blueprint.destinations)
        if run.trace is not None:
            run.emit("topology", "topology", 0, self._blueprint.topology())
        return engine, run, checked

    def _choose_engine(self, entry: str, checked: Input, options: Mapping[str, Any]) -> Engine:
        requested = choice.requested(self._engine)
        if requested != "langgraph":
            obstacle = (
                self._needs_inner() or self._obstacle or choice.obstacle_in_call(entry, checked, options)
            )
            if obstacle is None:
                surroundings = Surroundings()
                if (obstacle := surroundings.obstacle()) is None:
                    return DirectEngine(self._network, surroundings)
            if requested == "direct":
                raise ValueError(
                    f"the direct engine cannot serve {entry}() on graph {self.arc.name!r}: {obstacle}"
                )
        return LangGraphEngine(self.inner)

    @cached_property
    def _network(self) -> Network:
        return Network(self._blueprint)

    def _async_error(self, entry: str) -> AsyncNodeError:
        parts = [f"async nodes {listing(self._async_nodes)}"] if self._async_nodes else []
        if self._async_branches:
            parts.append(f"async routers on {listing(self._async_branches)}")
        return AsyncNodeError(f"graph {self.arc.name!r} has {' and '.join(parts)}; use a{entry}()")
