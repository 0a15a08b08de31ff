"""From a call to a run that is ready to go: checks, the thread, the engine and the context."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from os import urandom
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config, get_store
from langgraph.types import Command

from grapharc import _langgraph
from grapharc._api.thread_store import Inner, StoredThreads, checked_thread_id
from grapharc._engines import choice
from grapharc._engines.direct import DirectEngine, ExecutionPlan, InheritedConfig
from grapharc._engines.langgraph import LangGraphEngine
from grapharc._engines.progress import Progress
from grapharc._errors import AsyncNodeError, listing
from grapharc._execution import enclosure
from grapharc._execution.context import RunContext
from grapharc._execution.inputs import Input, InputCheck, Validated
from grapharc._execution.run import Run
from grapharc._execution.run_trace import SubgraphRun
from grapharc._execution.spans import NodeSpan
from grapharc._limits.budget import Budget, BudgetMeter, current_scope
from grapharc._limits.nested_meter import NestedMeter
from grapharc.observe.trace import TraceRecorder

if TYPE_CHECKING:
    from grapharc._api.builder import GraphARC

_UNLIMITED = Budget()
_NEW_THREAD = (0, 0)

Engine = DirectEngine | LangGraphEngine
Opened = tuple[Engine, Run, Input]


class Call(NamedTuple):
    entry: str
    thread_id: str | None
    run_id: str | None
    budget: Budget | None
    config: RunnableConfig | None
    on_start: Callable[[RunContext], object] | None
    progress: bool
    options: Mapping[str, Any]

    def named_thread(self) -> str | None:
        """The thread, unless it is to be a new one with a random id."""
        return (
            checked_thread_id(self.thread_id)
            or (self.config and _langgraph.chosen_thread(self.config))
            or self.run_id
        )


class Launcher(StoredThreads):
    def __init__(
        self, inner: Inner | None, arc: GraphARC, *, engine: choice.EngineName = "auto", **inner_options: Any
    ) -> None:
        super().__init__(arc, inner, inner_options)
        self.last_run: RunContext | None = None
        spec = self._spec
        self._engine = choice.checked_name(engine, "engine")
        self._obstacle = choice.obstacle_in_graph(spec)
        self._async_nodes = [name for name, node in spec.nodes.items() if node.is_async]
        self._async_branches = [branch.source for branch in spec.branches.values() if branch.is_async]
        # Whether only the async entry points can run it.
        self.is_async = bool(self._async_nodes or self._async_branches)

    def _open(self, call: Call, given: Any) -> Opened:
        if self.is_async:
            raise self._async_error(call.entry)
        thread, history = call.named_thread(), _NEW_THREAD
        rivals = self._rival_savers(thread, given) if thread else None
        if thread and rivals and enclosure.shares_storage(self._saver, rivals, thread):
            enclosure.new_stand_in(self, self.inner, thread)
        checked = self._against_thread(f"{call.entry}()", thread, self._input_check(given))
        if thread and (trace := self.arc.trace) is not None:
            history = trace.thread_summary(thread)
        return self._start(call, thread, checked, history)

    async def _aopen(self, call: Call, given: Any) -> Opened:
        thread, history = call.named_thread(), _NEW_THREAD
        if thread and (rivals := self._rival_savers(thread, given)):
            shared = await asyncio.to_thread(enclosure.shares_storage, self._saver, rivals, thread)
            if shared:
                enclosure.new_stand_in(self, self.inner, thread)
        checked = await self._aagainst_thread(f"{call.entry}()", thread, self._input_check(given))
        if thread and (trace := self.arc.trace) is not None:
            if isinstance(trace, TraceRecorder) and not trace.summary_may_block():
                history = trace.thread_summary(thread)
            else:
                history = await asyncio.to_thread(trace.thread_summary, thread)
        return self._start(call, thread, checked, history)

    def _rival_savers(self, thread: str, given: Any) -> list[enclosure.Saver]:
        """The savers in which enclosing runs keep a thread of this id, if that has to be looked into."""
        goes_on = given is None or isinstance(given, Command)
        if not isinstance(self._saver, BaseCheckpointSaver) or (goes_on and enclosure.stand_in(self, thread)):
            return []
        return enclosure.savers_holding(thread)

    def _input_check(self, given: Any) -> Callable[[InputCheck], Input]:
        return lambda check: check.run_input(given, self._spec.destinations)

    def _start(self, call: Call, thread: str | None, checked: Input, history: tuple[int, int]) -> Opened:
        arc = self.arc
        meter = BudgetMeter(_usable(call.budget or arc.budget or _UNLIMITED))
        config = _langgraph.callers_part(call.config) if call.config else None
        requested = choice.requested(self._engine)
        obstacle = (
            self._needs_inner()
            or self._obstacle
            or choice.obstacle_in_call(call.entry, checked, call.options)
        )
        engine = self._direct_engine(requested, obstacle, call.entry, config, self._store)
        engine = engine or LangGraphEngine(self._inner_for(thread), config)

        run_id = call.run_id or urandom(6).hex()
        last_step, last_attempt = history
        ctx = RunContext(
            run_id=run_id,
            graph=arc.name,
            meter=meter,
            thread_id=thread or run_id,
            attempt=last_attempt + 1,
            step_seed=last_step,
        )
        ctx.engine = engine.name
        self.last_run = ctx
        run = Run(ctx, arc.trace, self._spec.destinations)
        if call.progress:
            run.progress = Progress(arc.name)
        if call.on_start is not None:
            call.on_start(ctx)
        if run.trace is not None:
            run.emit("topology", "topology", 0, self._spec.topology())
        return engine, run, _noting_trust(run, checked)

    def _open_within(self, parent: RunContext, node: str, given: Any) -> Opened:
        """Open a run as the subgraph `node` of the run `parent`, from inside that node."""
        check = InputCheck(self._spec.schema, f"the input of subgraph {node!r}", None, checkpointed=False)
        checked = check.run_input(given, self._spec.destinations)
        # The parent's saver, streams and callbacks reach the child only through LangGraph.
        requested = "auto" if parent.engine == "direct" and self._engine != "langgraph" else "langgraph"
        obstacle = self._needs_inner(own_saver_counts=False) or self._obstacle
        obstacle = obstacle or choice.obstacle_in_call("invoke", checked, {})
        engine = self._direct_engine(
            requested, obstacle, "invoke", _langgraph.callers_part(get_config()), get_store()
        )
        engine = engine or LangGraphEngine(self.inner, None, nested=True)

        budget = self.arc.budget
        meter = NestedMeter(_usable(budget), parent.meter) if budget else parent.meter
        self.last_run = ctx = parent.nested(f"{parent.graph}/{node}", meter)
        ctx.engine = engine.name
        scope, spec = current_scope.get(), self._spec
        if isinstance(scope, NodeSpan):
            run: Run = SubgraphRun(ctx, scope, spec.destinations, spec.topology)
        else:
            # The parent has no trace, so the child keeps its own.
            run = Run(ctx, self.arc.trace, spec.destinations)
            if run.trace is not None:
                run.emit("topology", "topology", 0, spec.topology())
        run.join_parent()
        return engine, run, _noting_trust(run, checked)

    def _direct_engine(
        self, requested: str, obstacle: str | None, entry: str, config: RunnableConfig | None, store: Any
    ) -> Engine | None:
        if requested == "langgraph":
            return None
        if obstacle is None:
            surroundings = InheritedConfig(config, store)
            if (obstacle := surroundings.obstacle()) is None:
                return DirectEngine(self._network, surroundings)
        if requested == "direct":
            raise ValueError(
                f"the direct engine cannot serve {entry}() on graph {self.arc.name!r}: {obstacle}"
            )
        return None

    @cached_property
    def _network(self) -> ExecutionPlan:
        return ExecutionPlan(self._spec)

    def _without_checkpointer(self) -> Self:
        twin = copy(self)
        twin.last_run, twin._inner = None, None
        twin._inner_options = {**self._inner_options, "checkpointer": False}
        return twin

    def _async_error(self, entry: str) -> AsyncNodeError:
        parts = [f"async nodes {listing(self._async_nodes)}"] if self._async_nodes else []
        if self._async_branches:
            parts.append(f"async routers on {listing(self._async_branches)}")
        return AsyncNodeError(f"graph {self.arc.name!r} has {' and '.join(parts)}; use a{entry}()")


def _noting_trust(run: Run, checked: Input) -> Input:
    if isinstance(checked, Validated):
        run.trusted = checked = dict(checked)
    return checked


def _usable(budget: Budget) -> Budget:
    if not hasattr(budget, "max_concurrency"):
        raise TypeError(
            f"a budget must be a Budget, as in Budget(max_tokens=1000); got {type(budget).__name__}"
        )
    if budget.max_concurrency is not None and budget.max_concurrency < 1:
        raise ValueError(f"max_concurrency must be greater than 0, got {budget.max_concurrency}")
    return budget
