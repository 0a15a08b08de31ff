"""From a call to a run that is ready to go: the thread, the checks, the engine and the context."""

from collections import deque
from collections.abc import Callable
from functools import partial
from os import urandom
from typing import Any, NamedTuple, Protocol

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.config import get_config
from langgraph.types import Command

from grapharc._api.audit import checked_actor, inherited_resumption, trace_of_call, write_start
from grapharc._api.keywords import with_context, with_keywords
from grapharc._api.thread_store import ThreadStore, checked_thread_id
from grapharc._engines.base import Engine, OnStart, RunOptions
from grapharc._engines.choice import EngineChoice
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._engines.counts import count_run
from grapharc._engines.langgraph import with_journal
from grapharc._engines.locked import LockedEngine
from grapharc._errors import AsyncNodeError, listing, unknown_checkpoint
from grapharc._execution import enclosure
from grapharc._execution.context import RunContext
from grapharc._execution.inputs import Input, InputCheck
from grapharc._execution.observed import UnrecordedTrace, new_run
from grapharc._execution.run import Run
from grapharc._execution.run_trace import RunTrace, SubgraphTrace
from grapharc._execution.spans import NodeSpan
from grapharc._langgraph.config import callers_checkpoint, chosen_thread, lent_saver
from grapharc._limits.budget import Budget, BudgetMeter, current_scope
from grapharc._limits.nested_meter import NestedMeter
from grapharc._state.copies import Spares
from grapharc._state.strict import StrictSchema
from grapharc._subgraphs.journal import Journal
from grapharc._subgraphs.subgraph import OurGraph
from grapharc._threads.access import Request
from grapharc._threads.thread_budget import SpendingEngine, SpendLedger
from grapharc._threads.versions import Found
from grapharc._waits import Waits, adrive, drive, on_thread
from grapharc.observe.trace import TraceRecorder

UNLIMITED = Budget()

Opened = tuple[Engine, Run, Input]


class _Call(NamedTuple):
    options: RunOptions
    run_id: str
    # The thread, unless it is to be a new one with the run's id.
    named_thread: str | None
    meter: BudgetMeter

    @property
    def thread_id(self) -> str:
        return self.named_thread or self.run_id


class Builder(Protocol):
    """A program may set these on its builder after compiling, so each run reads them anew."""

    name: str
    budget: Budget | None
    trace: TraceRecorder | None
    context_schema: type[Any] | None


class Launcher(OurGraph):
    _choice: Callable[[Any, str], EngineChoice] = EngineChoice
    _names_untraced_runs = True

    def __init__(self, arc: Builder, graph: CompiledSpec, threads: ThreadStore, engine: str) -> None:
        self.arc = arc
        self.spec = spec = graph.spec
        self.last_run: RunContext | None = None
        self.engines = self._choice(graph, engine)
        self._graph = graph
        self.threads = threads
        self._spares: Spares = deque(maxlen=1)
        self._async_nodes = [name for name, node in spec.nodes.items() if node.is_async]
        self._async_branches = [branch.source for branch in spec.branches.values() if branch.is_async]
        self.is_async = bool(self._async_nodes or self._async_branches)

    @property
    def checkpointer(self) -> Any:
        return self._graph.checkpointer

    @property
    def inner(self) -> Any:
        return self._graph.inner

    def open(self, options: RunOptions, keywords: Any, given: Any) -> Opened:
        if self.is_async:
            raise self._async_error(options.entry)
        return drive(self._opening(with_keywords(options, keywords, self.spec.nodes), given))

    async def aopen(self, options: RunOptions, keywords: Any, given: Any) -> Opened:
        return await adrive(self._opening(with_keywords(options, keywords, self.spec.nodes), given))

    def _opening(self, options: RunOptions, given: Any) -> Waits[Opened]:
        options = with_context(options, self.arc.context_schema)
        if options.actor is not None:
            checked_actor(options.actor)
        meter = BudgetMeter(usable(options.budget or self.arc.budget or UNLIMITED))
        call = _Call(options, options.run_id or urandom(6).hex(), _named_thread(options), meter)
        is_stored = self._graph.checkpointer and not options.is_subgraph
        if (thread_budget := self.threads.access.thread_budget) is not None:
            if options.is_subgraph:
                raise self._thread_budget_error()
            ledger = SpendLedger(thread_budget, call.thread_id, meter.budget)
            call = call._replace(meter=ledger.meter)
            if is_stored:
                return self._locking(call, given, ledger)
        return self._locking(call, given) if is_stored else self._starting(call, None, given)

    def _thread_budget_error(self) -> ValueError:
        return ValueError(
            f"graph {self.arc.name!r} has a thread_budget, but runs as a part of another graph's thread; "
            "give the thread_budget to the outermost graph"
        )

    def _locking(self, call: _Call, given: Any, ledger: SpendLedger | None = None) -> Waits[Opened]:
        options, thread_id = call.options, call.thread_id
        if call.named_thread:
            yield from self._keep_apart(thread_id, given)
        policy = options.on_busy, options.busy_timeout
        request = Request(
            thread_id, "run", options.is_async, *policy, options.config, self._addressed(options), call.meter
        )
        holder, given = yield from self.threads.access.take(self._graph, request, given)
        if holder is None:
            return (yield from self._spending(call, self._graph.saver_for(thread_id), given, ledger))
        try:
            holder.is_running = True
            engine, run, checked = yield from self._spending(call, holder.fenced_saver, given, ledger)
            run.holder, holder.start = holder, (yield from engine.stored_checkpoint())
            if holder.lease is not None:
                # Our saver stores only plain data, so these copies keep no resource open.
                run.copies.take_over(self._spares)
            return LockedEngine(engine, holder), run, checked
        except BaseException as error:
            yield from holder.give_up(error)
            raise

    def _spending(self, call: _Call, saver: Any, given: Any, ledger: SpendLedger | None) -> Waits[Opened]:
        if ledger is None:
            return (yield from self._starting(call, saver, given))
        yield from ledger.load(self._graph.saver_for(call.thread_id))
        engine, run, checked = yield from self._starting(call, saver, given)
        return SpendingEngine(engine, ledger), run, checked

    def _starting(self, call: _Call, saver: Any, given: Any) -> Waits[Opened]:
        options, run_id, thread, meter = call
        arc, recorder, last_step, last_attempt = self.arc, self.arc.trace, 0, 0
        if thread and recorder is not None:
            if isinstance(recorder, TraceRecorder) and not recorder.summary_may_block():
                last_step, last_attempt = recorder.thread_summary(thread)
            else:
                began = meter.elapsed_seconds
                last_step, last_attempt = yield on_thread(recorder.thread_summary, thread)
                meter.credit_seconds(meter.elapsed_seconds - began)
        if saver is not None:
            engine, checked = yield from self._on_stored_thread(call, saver, given)
        else:
            engine = yield from self.engines.for_call(
                arc.name, options, thread or run_id, meter, None, is_new=True
            )
            if options.checkpoint_id:
                raise unknown_checkpoint(thread, options.checkpoint_id)
            check = InputCheck(self.spec.schema, f"{options.entry}()", thread, checkpointed=False)
            checked = check.run_input(given, self.spec.destinations)

        ctx = RunContext(
            run_id=run_id,
            graph=arc.name,
            meter=meter,
            thread_id=thread or run_id,
            attempt=last_attempt + 1,
            step_seed=last_step,
        )
        if recorder is None:
            return engine, self._new_run(ctx, engine, None, options.on_start), checked
        saved = (yield from engine.stored_checkpoint()) if saver is not None else None
        return engine, self._traced_run(ctx, engine, recorder, options, checked, saved), checked

    def _traced_run(
        self,
        ctx: RunContext,
        engine: Engine,
        recorder: TraceRecorder,
        options: RunOptions,
        given: Any,
        saved: CheckpointTuple | None = None,
    ) -> Run:
        trace = trace_of_call(ctx, recorder, self.spec.secrets, options, given)
        run = self._new_run(ctx, engine, trace, options.on_start)
        # A recorder need not be a `TraceRecorder`.
        if getattr(recorder, "audit", False) is True:
            write_start(trace, given, saved)
        return run

    def _new_run(
        self, ctx: RunContext, engine: Engine, trace: RunTrace | None, on_start: OnStart | None
    ) -> Run:
        self.last_run = ctx
        ctx.engine, ctx.engine_reason = engine.name, engine.reason
        count_run(engine.name)
        run = new_run(ctx, trace, self.spec.destinations, self.spec.secrets, self.spec.schema.isolation)
        run.names_checkpoints = self._names_untraced_runs or trace is not None
        if on_start is not None:
            on_start(ctx)
        if trace is not None:
            trace.draw(self.spec.topology)
        return run

    def _on_stored_thread(self, call: _Call, saver: Any, given: Any) -> Waits[tuple[Engine, Input]]:
        """The engine, once the thread is brought up to date, and the input as checked against that."""
        options, _, thread, meter = call
        checkpoint_id, resumes = self._addressed(options), given is None or isinstance(given, Command)
        for is_migrated in (False, True):
            engine = yield from self.engines.for_call(
                self.arc.name, options, call.thread_id, meter, saver, is_new=not thread
            )
            if (saved := (yield from engine.stored_checkpoint())) is None:
                break
            found = Found(saver, call.thread_id, saved, bool(checkpoint_id), is_migrated, meter)
            upgraded = yield from self.threads.upgrade.apply(self._graph, found, resumes=resumes)
            if upgraded is None:
                break
            if checkpoint_id:
                options = options._replace(checkpoint_id=(checkpoint_id := upgraded))
        if checkpoint_id and not thread:
            raise unknown_checkpoint(thread, checkpoint_id)
        check = InputCheck(
            self.spec.schema,
            f"{options.entry}()",
            thread,
            checkpointed=True,
            is_addressed=bool(checkpoint_id),
        )
        read = partial(engine.stored_values, partial(self.threads.stored_values, thread, checkpoint_id))
        return engine, (
            yield from check.against(read, partial(check.run_input, given, self.spec.destinations))
        )

    def _addressed(self, options: RunOptions) -> str | None:
        """The checkpoint that the call names, if it names one."""
        return options.checkpoint_id or (callers_checkpoint(options.config) if options.config else None)

    def _keep_apart(self, thread: str, given: Any) -> Waits[None]:
        """Keep the thread in memory if an enclosing run has one of this id in the same database."""
        saver, goes_on = self.checkpointer, given is None or isinstance(given, Command)
        if not isinstance(saver, BaseCheckpointSaver) or (
            goes_on and enclosure.stand_in(self._graph, thread)
        ):
            return
        rivals = enclosure.savers_holding(thread)
        if rivals and (yield on_thread(enclosure.shares_storage, saver, rivals, thread)):
            enclosure.new_stand_in(self._graph, saver, thread)

    def inner_with_journal(self) -> Any:
        return with_journal(self.inner, partial(Journal, self.spec.schema))

    def saver_within(self) -> Any:
        return self._graph.lent(lent_saver(get_config()))

    def invoke_within(self, parent: RunContext, node: str, given: Any, journal: Journal | None) -> Any:
        engine, run, checked = drive(self._opening_within(parent, node, given, journal))
        with run:
            return engine.invoke(run, checked)

    async def ainvoke_within(self, parent: RunContext, node: str, given: Any, journal: Journal | None) -> Any:
        engine, run, checked = await adrive(self._opening_within(parent, node, given, journal))
        with run:
            return await engine.ainvoke(run, checked)

    def _opening_within(
        self, parent: RunContext, node: str, given: Any, journal: Journal | None
    ) -> Waits[Opened]:
        """Open a run as the subgraph `node` of the run `parent`, from inside that node."""
        check = InputCheck(self.spec.schema, f"the input of subgraph {node!r}", None, checkpointed=False)
        checked = check.run_input(given, self.spec.destinations)
        budget = self.arc.budget
        meter = NestedMeter(usable(budget), parent.meter) if budget else parent.meter
        engine = yield from self.engines.for_subgraph(parent, meter, journal)
        if isinstance(schema := self.spec.schema, StrictSchema) and (
            stored := (yield from engine.stored_values(_unread))
        ):
            schema.check_stored(stored, parent.thread_id, {})

        return engine, self._run_within(parent, node, meter, engine, None), checked

    def _run_within(
        self, parent: RunContext, node: str, meter: BudgetMeter, engine: Engine, on_start: OnStart | None
    ) -> Run:
        if self.threads.access.thread_budget is not None:
            raise self._thread_budget_error()
        ctx = parent.nested(f"{parent.graph}/{node}", meter)
        trace: RunTrace | None = None
        if isinstance(span := current_scope.get(), NodeSpan) and type(span.trace) is not UnrecordedTrace:
            trace = SubgraphTrace(ctx, span.trace, span.node, span.step, self.spec.secrets)
        elif self.arc.trace is not None:
            # The parent has no trace, so the child keeps its own.
            trace = RunTrace(ctx, self.arc.trace, self.spec.secrets)
        if trace is not None:
            trace.resumption = inherited_resumption(var_child_runnable_config.get())
        run = self._new_run(ctx, engine, trace, on_start)
        run.join_parent()
        return run

    def _async_error(self, entry: str) -> AsyncNodeError:
        parts = [f"async nodes {listing(self._async_nodes)}"] if self._async_nodes else []
        if self._async_branches:
            parts.append(f"async routers on {listing(self._async_branches)}")
        return AsyncNodeError(f"graph {self.arc.name!r} has {' and '.join(parts)}; use a{entry}()")


def _named_thread(options: RunOptions) -> str | None:
    """The thread, unless it is to be a new one with a random id."""
    return (
        checked_thread_id(options.thread_id)
        or (options.config and chosen_thread(options.config))
        or options.run_id
    )


def _unread() -> Waits[None]:
    """Only LangGraph knows where a subgraph of its own is stored."""
    yield from ()


def usable(budget: Budget) -> Budget:
    if not hasattr(budget, "max_concurrency"):
        raise TypeError(
            f"a budget must be a Budget, as in Budget(max_tokens=1000); got {type(budget).__name__}"
        )
    if budget.max_concurrency is not None and budget.max_concurrency < 1:
        raise ValueError(f"max_concurrency must be greater than 0, got {budget.max_concurrency}")
    return budget
