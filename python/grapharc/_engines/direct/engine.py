"""The direct engine's entry points. Each hands one run's loop to a driver."""

from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from grapharc._engines.base import RunOptions
from grapharc._engines.direct import events, stream_options
from grapharc._engines.direct.assembly import Assembly
from grapharc._engines.direct.async_driver import AsyncDriver
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.storage.checkpoints import state_of
from grapharc._engines.direct.storage.pending import PendingWrites, split_writes
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.direct.stream_options import NO_STREAM, AskedStream
from grapharc._engines.direct.thread_driver import ThreadDriver
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.inputs import Input, ReadThread
from grapharc._execution.run import Run
from grapharc._waits import Waits

_UNWATCHED = nullcontext()


def obstacle_in_call(options: RunOptions) -> str | None:
    """Why the direct engine cannot serve a call with these keywords, if there is a reason."""
    if not options.streaming:
        return None
    keywords = _stream_keywords(options)
    for name, value in keywords.items():
        if name not in stream_options.KEYWORDS and value:
            return f"it has no {name!r} argument"
    for mode in stream_options.modes_of(keywords) - stream_options.MODES:
        return f"it has no stream mode {mode!r}"
    return None


def _stream_keywords(options: RunOptions) -> Mapping[str, Any]:
    if options.entry != "astream_events":
        return options.streaming
    return {name: value for name, value in options.streaming.items() if name not in events.KEYWORDS}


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
        state = None
        if thread:
            plan, state = plan.storing_in(thread.saver), state_of(plan, thread.saved, thread.replayed)
        self._assembly = Assembly(plan, inherited, options, thread, state)

    def stored_checkpoint(self) -> Waits[CheckpointTuple | None]:
        yield from ()
        return self._assembly.thread.saved if self._assembly.thread else None

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        """They are loaded already."""
        yield from ()
        thread, state = self._assembly.thread, self._assembly.state
        if thread is not None and thread.failure is not None:
            raise thread.failure
        if thread is None or state is None or thread.saved is None:
            return None
        values = state.values
        for name, write in split_writes(self._assembly.plan, PendingWrites(thread.saved).commands)[0]:
            if name not in self._assembly.plan.reducers:
                values = values | {name: write}
        return values

    def invoke(self, run: Run, given: Input) -> Any:
        with self._watch(run) as watch:
            driver = ThreadDriver(NO_STREAM)
            for _ in driver.drive(loop := self._assembly.loop(run, given, driver, NO_STREAM, watch)):
                pass
        return loop.result()

    async def ainvoke(self, run: Run, given: Input) -> Any:
        with self._watch(run) as watch:
            driver = AsyncDriver(NO_STREAM)
            await driver.run(loop := self._assembly.loop(run, given, driver, NO_STREAM, watch))
        return loop.result()

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        stream = AskedStream(self._assembly.plan, self._assembly.options.streaming)
        driver = ThreadDriver(stream)
        with (
            self._watch(run) as watch,
            closing(driver.drive(self._assembly.loop(run, given, driver, stream, watch))) as chunks,
        ):
            yield from map(stream.format, chunks)

    def astream(self, run: Run, given: Input, *listeners: Listener) -> AsyncGenerator[Any, None]:
        stream = AskedStream(self._assembly.plan, _stream_keywords(self._assembly.options))
        driver = AsyncDriver(stream)
        assemble = partial(self._assembly.loop, run, given, driver, stream, more=listeners)
        # It is handed over unentered, since each further generator on the way costs every token its time.
        return driver.stream(self._watch(run), assemble)

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        inherited = self._assembly.inherited

        def stream(config: RunnableConfig, reader: Listener) -> AsyncGenerator[Any, None]:
            inherited.take_callbacks(config)
            return self.astream(run, given, reader)

        return events.events_of(stream, given, inherited.config, self._assembly.options.streaming)

    def _watch(self, run: Run) -> AbstractContextManager[SaverWatch | None]:
        assembly = self._assembly
        return (
            _UNWATCHED
            if assembly.thread is None
            else SaverWatch(run, nested=assembly.inherited.nesting.is_nested)
        )
