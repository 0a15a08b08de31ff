"""Puts one run's step loop together, with the listeners that it needs and no others."""

import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import START
from langgraph.errors import EmptyInputError
from langgraph.runtime import RunControl, Runtime
from langgraph.types import Command

from grapharc._engines.base import RunOptions
from grapharc._engines.chunks import payload_detacher
from grapharc._engines.direct import debug_stream
from grapharc._engines.direct.async_driver import AsyncDriver
from grapharc._engines.direct.channel_scheduler import ChannelScheduler, StrictChannelScheduler
from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.journal_listener import JournalListener
from grapharc._engines.direct.listener import Listener, ProgressListener
from grapharc._engines.direct.loop import Bounds, StepLoop
from grapharc._engines.direct.message_ids import MessageIds, named_input
from grapharc._engines.direct.pause_listener import PauseListener
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.run_tree import RunTree
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState
from grapharc._engines.direct.storage.checkpointer import Checkpointer
from grapharc._engines.direct.storage.checkpoints import CheckpointBuilder, input_outcome
from grapharc._engines.direct.storage.saves import Saves
from grapharc._engines.direct.storage.start import Start
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.direct.stream import Emitter, StateStream, output_of
from grapharc._engines.direct.stream_options import StreamOptions
from grapharc._engines.direct.strict_scheduler import StrictScheduler
from grapharc._engines.direct.task_cache import TaskCache
from grapharc._engines.direct.task_config import TaskConfigs
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.thread_driver import ThreadDriver
from grapharc._engines.progress import Progress
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.inputs import Input, trusted_part
from grapharc._execution.run import Run
from grapharc._langgraph.streams import Chunk, SharedStream, stream_handlers
from grapharc._subgraphs.journal import Journal

Driver = ThreadDriver | AsyncDriver


class Assembly:
    def __init__(
        self,
        plan: ExecutionPlan,
        inherited: InheritedConfig,
        options: RunOptions,
        thread: StoredThread | None,
        state: SchedulerState | None,
    ) -> None:
        """`state` is that of the thread, if the run has one."""
        self.plan = plan
        self.inherited = inherited
        self.options = options
        self.thread = thread
        self.state = state

    def loop(
        self,
        run: Run,
        given: Input,
        driver: Driver,
        stream: StreamOptions,
        watch: SaverWatch | None,
        more: Sequence[Listener] = (),
    ) -> StepLoop:
        inherited, options, thread = self.inherited, self.options, self.thread
        if (limit := inherited.config["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1")
        scheduler, is_async = self._scheduler(run, given), driver.event_loop is not None
        # As in LangGraph, the input has a step of its own, which an unstored run skips.
        last_step = scheduler.state.step + limit + (thread is not None)

        listeners: list[Listener] = [ProgressListener(Progress(run.ctx.graph))] if options.progress else []
        if self.plan.deltas:
            listeners.append(MessageIds(self.plan))
        if (journal := options.journal) is not None:
            listeners.append(JournalListener(scheduler, journal))
        checkpointer = tree = None
        if thread is not None and watch is not None:
            checkpointer = _start_storing(scheduler, thread, run, given, watch, journal, is_async)
            listeners.append(checkpointer)
        schema = self.plan.schema
        keys = stream.output_keys if stream.modes else schema.output_keys
        if stream.modes:
            listeners += self._streams(
                scheduler, Emitter(stream.modes, driver.deliver, scheduler.namespace, keys), checkpointer
            )
        if (shared := inherited.nesting.stream) is not None:
            listeners += self._streams(
                scheduler, Emitter(shared.modes, shared.put, scheduler.namespace, keys), checkpointer
            )
        elif stream.subgraphs:
            shared = SharedStream(driver.deliver, stream.modes, payload_detacher(schema.isolation))
        if (manager := inherited.graph_callbacks(stream.modes)) is not None:
            handlers = stream_handlers(stream.modes, driver.deliver, stream.subgraphs, scheduler.namespace)
            output = partial(
                output_of, scheduler, keys if stream.modes else list(schema.output_view.channels)
            )
            listeners.append(
                tree := RunTree(scheduler, inherited, manager, handlers, given, output, is_async=is_async)
            )
        listeners += more
        if run.trace is not None and run.trace.outcome is not None:
            listeners.append(PauseListener(scheduler, run.trace.outcome))
        if cache := None if self.plan.cache is None else TaskCache(self.plan.cache, self.plan, run):
            listeners.append(cache)

        runtime = (
            partial(self._runtime, deliver=driver.deliver) if "custom" in stream.modes else self._runtime
        )
        configs = TaskConfigs(
            run, scheduler, inherited, checkpointer, last_step, self._control(), runtime, tree, shared
        )
        calls = FunctionalTasks(configs, listeners, driver.event_loop, cache)
        # Weak, so that a run is freed without the cycle collector.
        configs.calls = weakref.ref(calls)
        before, after = options.interrupt_before, options.interrupt_after
        return StepLoop(
            scheduler,
            TaskRunner(run, scheduler, configs, calls, listeners),
            Bounds(
                limit, last_step, self._nodes(before) if before else (), self._nodes(after) if after else ()
            ),
            is_resuming=checkpointer is not None and checkpointer.is_resuming,
            is_nested=inherited.nesting.is_nested,
        )

    def _scheduler(self, run: Run, given: Input) -> Scheduler:
        plan, namespace = self.plan, self.inherited.nesting.namespace
        if (state := self.state) is None:
            if given is None or isinstance(given, Command):
                raise EmptyInputError(f"Received no input for {START}")
            state = SchedulerState(plan.start_values(), input=input_outcome(plan, named_input(plan, given)))
        if plan.schema.is_strict:
            kind = StrictChannelScheduler if plan.needs_channel_scheduler else StrictScheduler
            return kind(plan, state, namespace, run, trusted_part(given))
        return (ChannelScheduler if plan.needs_channel_scheduler else Scheduler)(plan, state, namespace)

    def _streams(
        self, scheduler: Scheduler, emitter: Emitter, checkpointer: Checkpointer | None
    ) -> Sequence[Listener]:
        if checkpointer is not None:
            emitter.once_stored = checkpointer.saves.once_stored
        states = (
            [StateStream(scheduler, emitter)]
            if "values" in emitter.modes or "updates" in emitter.modes
            else []
        )
        if debug_stream.MODES.isdisjoint(emitter.modes):
            return states
        return [*states, debug_stream.DebugStream(scheduler, emitter, self.inherited, checkpointer)]

    def _control(self) -> RunControl:
        outer = self.inherited.nesting.runtime
        return self.options.streaming.get("control") or (outer and outer.control) or RunControl()

    def _runtime(self, deliver: Callable[[Chunk], None] | None = None, **of_task: Any) -> Runtime[Any]:
        nesting = self.inherited.nesting
        if deliver is None and nesting.stream is not None and nesting.runtime is not None:
            writer = nesting.runtime.stream_writer
        else:
            writer = partial(_write_custom, deliver)
        return Runtime(
            context=self.options.context, store=self.inherited.store, stream_writer=writer, **of_task
        )

    def _nodes(self, names: Collection[str]) -> Collection[str]:
        return self.plan.nodes.keys() - {START} if names == "*" else names


def _write_custom(deliver: Callable[[Chunk], None] | None, payload: Any) -> None:
    if deliver is not None:
        # Subgraphs write through this too, so only the config knows where the chunk comes from.
        configurable = (var_child_runnable_config.get() or {}).get("configurable", {})
        deliver((tuple(configurable.get("checkpoint_ns", "").split("|")[:-1]), "custom", payload))


def _start_storing(
    scheduler: Scheduler,
    thread: StoredThread,
    run: Run,
    given: Input,
    watch: SaverWatch,
    journal: Journal | None,
    is_async: bool,
) -> Checkpointer:
    if thread.failure is not None:
        with watch.calling("get_tuple"):
            raise thread.failure
    scheduler.latest_id = thread.latest_id
    if journal is not None:
        journal.note_loaded(thread.saved)
    builder = CheckpointBuilder(scheduler.plan, thread.saver, thread.saved, scheduler.state, journal)
    checkpointer = Checkpointer(
        scheduler, thread, builder, Saves(thread, builder, run, watch, is_async=is_async)
    )
    Start(scheduler, thread, builder, checkpointer).take(given)
    if run.trace is not None and run.trace.resumption is not None:
        run.trace.resumption.note_loaded(thread.saved)
    run.stores_in(thread.saver)
    return checkpointer
