"""The direct engine's entry points. They put one run's loop together and hand it to a driver."""

import weakref
from collections.abc import AsyncGenerator, Collection, Generator
from contextlib import AbstractContextManager, aclosing, closing, nullcontext
from functools import partial
from typing import Any

from langgraph.constants import START
from langgraph.errors import EmptyInputError
from langgraph.types import Command

from grapharc._engines.base import Pauses, RunOptions
from grapharc._engines.direct.async_driver import AsyncDriver
from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.listener import Listener, ProgressListener
from grapharc._engines.direct.loop import Bounds, StepLoop
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState
from grapharc._engines.direct.storage.checkpointer import Checkpointer
from grapharc._engines.direct.storage.checkpoints import CheckpointBuilder, input_outcome, state_of
from grapharc._engines.direct.storage.pending import PendingWrites, split_writes
from grapharc._engines.direct.storage.saves import Saves
from grapharc._engines.direct.storage.start import Start
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.direct.stream import StreamListener
from grapharc._engines.direct.strict_scheduler import StrictScheduler
from grapharc._engines.direct.task_config import TaskConfigs
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.thread_driver import ThreadDriver
from grapharc._engines.progress import Progress
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.inputs import Input, ReadThread, trusted_part
from grapharc._execution.run import Run
from grapharc._waits import Waits

Driver = ThreadDriver | AsyncDriver
_UNWATCHED = nullcontext()


class DirectEngine:
    name = "direct"
    reason: str | None = None

    def __init__(
        self,
        plan: ExecutionPlan,
        inherited: InheritedConfig,
        options: RunOptions,
        thread: StoredThread | None,
    ) -> None:
        self._plan = plan
        self._inherited = inherited
        self._options = options
        self._thread = thread
        self._state = state_of(plan, thread.saved) if thread else None

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        """They are loaded already."""
        yield from ()
        thread, state = self._thread, self._state
        if thread is not None and thread.failure is not None:
            raise thread.failure
        if thread is None or state is None or thread.saved is None:
            return None
        values = state.values
        for name, write in split_writes(self._plan, PendingWrites(thread.saved).commands)[0]:
            if name not in self._plan.reducers:
                values = values | {name: write}
        return values

    def invoke(self, run: Run, given: Input) -> Any:
        with self._watch(run) as watch:
            driver = ThreadDriver(())
            for _ in driver.drive(loop := self._loop(run, given, driver, watch)):
                pass
        return loop.result()

    async def ainvoke(self, run: Run, given: Input) -> Any:
        with self._watch(run) as watch:
            driver = AsyncDriver(())
            async for _ in driver.drive(loop := self._loop(run, given, driver, watch)):
                pass
        return loop.result()

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        modes, labelled = self._modes()
        driver = ThreadDriver(modes)
        with (
            self._watch(run) as watch,
            closing(driver.drive(self._loop(run, given, driver, watch))) as chunks,
        ):
            for chunk in chunks:
                yield chunk if labelled else chunk[1]

    async def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        modes, labelled = self._modes()
        driver = AsyncDriver(modes)
        with self._watch(run) as watch:
            async with aclosing(driver.drive(self._loop(run, given, driver, watch))) as chunks:
                async for chunk in chunks:
                    yield chunk if labelled else chunk[1]

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        raise NotImplementedError("astream_events is never given to the direct engine")

    def _modes(self) -> tuple[frozenset[str], bool]:
        """Only a list of modes labels its chunks. A tuple does not."""
        asked = self._options.streaming.get("stream_mode")
        return frozenset(asked if isinstance(asked, list | tuple) else [asked or "updates"]), isinstance(
            asked, list
        )

    def _watch(self, run: Run) -> AbstractContextManager[SaverWatch | None]:
        return (
            _UNWATCHED if self._thread is None else SaverWatch(run, nested=self._inherited.nesting.is_nested)
        )

    def _loop(self, run: Run, given: Input, driver: Driver, watch: SaverWatch | None) -> StepLoop:
        inherited, options, thread = self._inherited, self._options, self._thread
        if (limit := inherited.config["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1")
        scheduler = self._scheduler(run, given)
        # As in LangGraph, the input has a step of its own, which an unstored run skips.
        last_step = scheduler.state.step + limit + (thread is not None)
        stream = StreamListener(scheduler, driver.modes, driver.deliver)
        listeners: list[Listener] = [stream] if driver.modes else []
        checkpointer = None
        if thread is not None and watch is not None:
            checkpointer = _start_storing(
                scheduler, thread, run, given, watch, is_async=driver.event_loop is not None
            )
            stream.once_stored = checkpointer.saves.once_stored
            listeners.insert(0, checkpointer)
        if options.progress:
            listeners.append(ProgressListener(Progress(run.ctx.graph)))

        configs = TaskConfigs(run, scheduler, inherited, checkpointer, stream.emit, last_step)
        calls = FunctionalTasks(configs, listeners, driver.event_loop)
        # Weak, so that a run is freed without the cycle collector.
        configs.start_call = partial(FunctionalTasks.start, weakref.proxy(calls))
        bounds = Bounds(
            limit, last_step, self._nodes(options.interrupt_before), self._nodes(options.interrupt_after)
        )
        return StepLoop(
            scheduler,
            TaskRunner(run, scheduler, configs, calls, listeners),
            bounds,
            is_resuming=checkpointer is not None and checkpointer.is_resuming,
            is_nested=inherited.nesting.is_nested,
        )

    def _scheduler(self, run: Run, given: Input) -> Scheduler:
        plan, namespace = self._plan, self._inherited.nesting.namespace
        if (state := self._state) is None:
            if given is None or isinstance(given, Command):
                raise EmptyInputError(f"Received no input for {START}")
            state = SchedulerState(plan.start_values(), input=input_outcome(given))
        if plan.schema.is_strict:
            return StrictScheduler(plan, state, namespace, run, trusted_part(given))
        return Scheduler(plan, state, namespace)

    def _nodes(self, names: Pauses) -> Collection[str]:
        return self._plan.nodes.keys() - {START} if names == "*" else names or ()


def _start_storing(
    scheduler: Scheduler, thread: StoredThread, run: Run, given: Input, watch: SaverWatch, *, is_async: bool
) -> Checkpointer:
    if thread.failure is not None:
        with watch.calling("get_tuple"):
            raise thread.failure
    scheduler.latest_id = thread.latest_id
    builder = CheckpointBuilder(scheduler.plan, thread.saver, thread.saved, scheduler.state)
    checkpointer = Checkpointer(
        scheduler, thread, builder, Saves(thread, builder, run, watch, is_async=is_async)
    )
    Start(scheduler, thread, builder, checkpointer).take(given)
    run.stores_in(thread.saver)
    return checkpointer
