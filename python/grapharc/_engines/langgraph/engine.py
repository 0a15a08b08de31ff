"""Drives one run through the LangGraph graph."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config

from grapharc._engines.base import RunOptions
from grapharc._engines.chunks import chunk_detacher, detach_event
from grapharc._engines.exact_saver import kept_by
from grapharc._engines.langgraph.audit import for_run, noting_pause, noting_unstored_pause
from grapharc._engines.langgraph.fitting_saver import FittingSaver
from grapharc._engines.langgraph.journal_saver import JournalSaver
from grapharc._engines.langgraph.renamed_tasks import with_current_ids
from grapharc._engines.langgraph.run_state import RunState
from grapharc._engines.langgraph.strict_channels import advancing
from grapharc._engines.langgraph.task_queue import TaskQueue
from grapharc._engines.langgraph.tasks import RUN_KEY
from grapharc._engines.langgraph.watched_saver import WatchedSaver
from grapharc._engines.outdated import check_due_nodes, gone_fields
from grapharc._engines.progress import Progress
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.inputs import Input, ReadThread, Validated, trusted_part
from grapharc._execution.run import Run
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph import keys
from grapharc._langgraph.config import CONTEXT_KEY, as_new_input, chosen_checkpoint, lent_saver, with_saver
from grapharc._langgraph.tasks import with_task_submit
from grapharc._limits.bounded import cancel_if_late, cancelled_once, to_the_end
from grapharc._limits.budget import BudgetMeter
from grapharc._limits.deadline import Deadline
from grapharc._savers.proxy import EncodingSaver, ThreadedSaver, stamping
from grapharc._savers.reading import read_checkpoint
from grapharc._state.strict import StrictSchema
from grapharc._waits import Waits

_END = object()


class Thread(NamedTuple):
    saver: Any
    id: str
    meter: BudgetMeter
    # Its id is random, so there is nothing to load.
    is_new: bool


class LangGraphEngine:
    name = "langgraph"

    def __init__(
        self,
        inner: Any,
        spec: GraphSpec,
        config: RunnableConfig | None,
        options: RunOptions,
        reason: str,
        *,
        thread: Thread | None = None,
        nested: bool = False,
    ) -> None:
        self._thread = thread
        self._spec = spec
        self._has_read = False
        self._saved: CheckpointTuple | None = None
        self._failure: Exception | None = None
        self.reason: str | None = reason
        self._schema = spec.schema
        self._inner = inner
        self._given_config = config or {}
        self._options = options
        self._nested = nested
        self._keywords = {**options.streaming, **options.langgraph_keywords()}
        if options.durability and not inner.checkpointer:
            # LangGraph warns that it has no effect, but "sync" would then wait for a save that never began.
            self._keywords["durability"] = "async"

    def stored_checkpoint(self) -> Waits[CheckpointTuple | None]:
        if (thread := self._thread) is not None and not (thread.is_new or self._has_read):
            self._has_read = True
            try:
                checkpoint_id = chosen_checkpoint(self._given_config or None)
                self._saved = yield from read_checkpoint(thread.saver, thread.id, checkpoint_id, thread.meter)
            except Exception as error:
                self._failure = error
        return self._saved

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        if self._failure is not None:
            raise self._failure
        return read()

    def invoke(self, run: Run, given: Input) -> Any:
        with self._running(run, given) as (state, _, arguments), advancing(state):
            return _whole(
                state, state.gate.hearing_signals(partial(self._inner.invoke, **self._keywords), *arguments)
            )

    async def ainvoke(self, run: Run, given: Input) -> Any:
        with self._running(run, given) as (state, _, arguments), advancing(state):
            try:
                invoking = self._inner.ainvoke(*arguments, **self._keywords)
                return _whole(state, await cancelled_once(invoking, partial(_wind_down, state)))
            except asyncio.CancelledError:
                await state.gate.cancel_orphans()
                raise

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        detach_chunk = noting_pause(self._chunk_detacher(), run)
        with self._running(run, given) as (state, watch, arguments):
            chunks = self._inner.stream(*arguments, **self._keywords)
            try:
                while True:
                    # No handler is left in place while the consumer's own code runs.
                    with advancing(state):
                        chunk = state.gate.hearing_signals(next, chunks, _END)
                    if chunk is _END:
                        return
                    # What follows an outage is unsaved work, and a pause that is none.
                    if watch.outage is None:
                        yield detach_chunk(chunk)
            finally:
                run.cancel_scope.halt()
                chunks.close()

    def _chunk_detacher(self) -> Callable[[Any], Any]:
        isolation = self._schema.isolation
        return chunk_detacher(self._options.streaming) if isolation.copies else isolation.detach

    def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(run, given, self._inner.astream, noting_pause(self._chunk_detacher(), run))

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        return self._relay(run, given, self._inner.astream_events, detach_event)

    async def _relay(
        self, run: Run, given: Input, start: Callable[..., Any], detach: Callable[[Any], Any]
    ) -> AsyncGenerator[Any, None]:
        with self._running(run, given) as (state, watch, arguments):
            items = start(*arguments, **self._keywords)
            try:
                while True:
                    with advancing(state):
                        item = await cancelled_once(anext(items, _END), partial(_wind_down, state))
                    if item is _END:
                        return
                    if watch.outage is None:
                        yield detach(item)
            finally:
                run.cancel_scope.halt()
                try:
                    if not items.ag_running:
                        await to_the_end(asyncio.ensure_future(_close(state, items)))
                finally:
                    await state.gate.cancel_orphans()

    @contextmanager
    def _running(self, run: Run, given: Input) -> Iterator[tuple[RunState, SaverWatch, tuple[Any, ...]]]:
        """Around the whole run. The tuple has the input and the config for LangGraph."""
        state, watch = RunState(run), SaverWatch(run, nested=self._nested)
        given = with_current_ids(given, self._saved)
        state.trusted = trusted_part(given)
        state.progress = Progress(run.ctx.graph) if self._options.progress else None
        config = self._config(state, given)
        saver = lent_saver(self._task_config()) if self._nested else self._thread and self._thread.saver
        if isinstance(saver, BaseCheckpointSaver):
            state.keeps = kept_by(saver)
            config = self._storing(config, saver, watch)
            config = with_saver(config, for_run(lent_saver(config), run))
        elif self._options.interrupt_before or self._options.interrupt_after:
            config = noting_unstored_pause(config, run)
        try:
            with watch:
                if self._failure is not None:
                    with watch.calling("get_tuple"):
                        raise self._failure
                yield state, watch, (dict(given) if isinstance(given, Validated) else given, config)
        finally:
            if state.progress is not None:
                state.progress.close()

    def _task_config(self) -> RunnableConfig:
        """That of the task which the run is a subgraph of."""
        return self._given_config if self._options.is_subgraph else get_config()

    def _storing(self, config: RunnableConfig, saver: Any, watch: SaverWatch) -> RunnableConfig:
        if type(saver) is not InMemorySaver:
            saver = WatchedSaver(ThreadedSaver(saver), watch)
            config = with_task_submit(config, TaskQueue().submit)
        if isinstance(self._schema, StrictSchema):
            form = self._schema.stored_form
            saver = EncodingSaver(saver, partial(form.encode_write, keeps=kept_by(saver)), form.decode)
        channels = self._inner.channels
        if self._nested:
            if (journal := self._options.journal) is not None:
                saver = JournalSaver(saver, journal)
            return with_saver(config, FittingSaver(saver, channels, self._check_of_subgraph()))
        if self._saved and self._saved.checkpoint["channel_versions"].keys() - channels.keys():
            saver = FittingSaver(saver, channels)
        return with_saver(config, stamping(saver, self._spec.stamp, gone_fields(channels, self._saved)))

    def _check_of_subgraph(self) -> Callable[[CheckpointTuple], None] | None:
        """Only LangGraph loads its checkpoint, so that is when it is checked."""
        task = self._task_config()["configurable"]
        if not task.get(keys.RESUMING) or task.get(keys.REPLAY_STATE) is not None:
            return None
        return partial(
            check_due_nodes, self._spec, thread_id=task["thread_id"], namespace=task["checkpoint_ns"]
        )

    def _config(self, state: RunState, given: Input) -> RunnableConfig:
        run = state.run
        configurable = {**self._given_config.get("configurable", {}), CONTEXT_KEY: run.ctx, RUN_KEY: state}
        # Without a thread id of its own, a run stores under the task that calls it.
        if not self._nested:
            configurable["thread_id"] = run.ctx.thread_id
            if isinstance(given, dict):
                configurable |= as_new_input()
        config: RunnableConfig = {**self._given_config, "configurable": configurable}
        if (limit := run.meter.budget.max_concurrency) is not None:
            config["max_concurrency"] = limit
        return config


def _wind_down(state: RunState) -> bool:
    return state.gate.wind_down(Deadline(state.run.meter, ""))


async def _close(state: RunState, items: AsyncGenerator[Any, None]) -> None:
    if _wind_down(state):
        with advancing(state):
            rest = asyncio.ensure_future(_discard(items))
        await cancel_if_late(rest)
    await items.aclose()


async def _discard(items: AsyncIterator[Any]) -> None:
    async for _ in items:
        pass


def _whole(state: RunState, result: Any) -> Any:
    """LangGraph gives None if nothing was written, but strict state still has its defaults."""
    return state.settled if result is None else result
