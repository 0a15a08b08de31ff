"""The entry points of a graph that is ready to run."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from contextlib import aclosing
from copy import copy
from typing import Any, Literal, Self, Unpack

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.graph import Graph
from langgraph.types import StateSnapshot

from grapharc._api.audit import checked_actor
from grapharc._api.keywords import RunKeywords
from grapharc._api.launch import Launcher
from grapharc._api.runnable import RunnableGraph
from grapharc._api.thread_store import ThreadStore
from grapharc._engines.base import OnStart, RunOptions
from grapharc._engines.choice import EngineName
from grapharc._engines.compiled_spec import CompiledSpec, Inner
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget
from grapharc._locks.acquisition import OnBusy
from grapharc._names import public_module
from grapharc._threads.access import Request, ThreadAccess
from grapharc._threads.versions import Upgrade
from grapharc._waits import adrive, drive, let_a_pending_close_in


@public_module("grapharc.runtime.graph")
class CompiledGraphARC:
    """A runnable graph.

    Every entry point takes a dict of fields, a state model, a `Command`, or `None` to resume.
    The streaming ones do nothing, not even raise, before their first iteration. The keywords:

    - `run_id` defaults to a random id, and `thread_id` to the run id.
    - `budget` replaces the graph's.
    - `config` is LangChain's, for callbacks, tags, metadata and the recursion limit.
    - `on_start` is handed this very run's context before the first node, whoever else is running.
    - `actor` is who makes the call. The trace names them, beside their answers and edits too.
    - `progress` shows a bar over the fan-out workers on standard error.
    - `context` is what nodes and tools find as `runtime.context`. It is neither copied nor stored.
    - `checkpoint_id` replays or forks the thread from that checkpoint.
    - `durability` says when a step is stored: before the next ("sync"), during it ("async") or on "exit".
    - `interrupt_before`, `interrupt_after`, `on_busy` and `busy_timeout` replace those of `compile`.

    Input is checked before anything is stored or traced. An unknown key is a `WritePermissionError`, and a
    wrong type is pydantic's `ValidationError`. The async entry points run on the caller's event loop.
    """

    def __init__(
        self,
        inner: Inner | None,
        arc: Any,
        *,
        engine: EngineName = "auto",
        access: ThreadAccess | None = None,
        upgrade: Upgrade | None = None,
        **inner_options: Any,
    ) -> None:
        self._access, self._upgrade = access or ThreadAccess(), upgrade or Upgrade()
        # The `GraphARC` that it was compiled from.
        self.arc: Any = arc
        self._hold(CompiledSpec(arc._spec.snapshot(), inner_options, lambda: arc.trace, inner), engine)

    def _hold(self, graph: CompiledSpec, engine: str) -> None:
        self._graph = graph
        self._threads = ThreadStore(graph, self._access, self._upgrade, self.arc)
        self._launcher = Launcher(self.arc, graph, self._threads, engine)
        # Whether only the async entry points can run it.
        self.is_async = self._launcher.is_async

    def _without_checkpointer(self) -> Self:
        return self._twin(self._graph.without_checkpointer())

    def _with_attributes(self, changes: Mapping[str, Any]) -> Self:
        return self._twin(self._graph.with_attributes(changes))

    def _twin(self, graph: CompiledSpec) -> Self:
        twin = copy(self)
        twin._hold(graph, self._launcher.engines.compiled_with)
        return twin

    def _takes(self, key: Any) -> bool:
        """Whether an input may have this key."""
        schema = self._graph.spec.schema
        return schema.name_of(key) in schema.names

    def as_runnable(self) -> Inner:
        """This graph with the interface of a compiled LangGraph graph, for a host or a parent that takes one.

        Unlike those of `inner`, its runs and edits have this graph's checks, budget, trace and lock.

        As a node, or called by one, it is stored in the parent's thread, pauses the parent, runs on the
        LangGraph engine, and ignores input keys that its state lacks. Called by itself it refuses such keys,
        except AG-UI's `tools`, `ag-ui` and `copilotkit`.

        - `with_config`, `copy`, and assigning `checkpointer` or `store` leave this graph as it is. Replacing
          an attribute that `compile` has no keyword for moves the runs to the LangGraph engine.
        - Its entry points also take `budget`, `run_id`, `on_start`, `on_busy` and `busy_timeout`.
        - A run cannot start from a subgraph's checkpoint. Edit the subgraph by its config, and resume with
          the thread's.
        """
        return RunnableGraph(self, self.arc.name)

    @property
    def inner(self) -> Inner:
        """The LangGraph graph, for drawing and inspection. It is built on first use."""
        return self._graph.inner

    @inner.setter
    def inner(self, inner: Inner) -> None:
        self._graph.inner = inner

    @property
    def last_run(self) -> RunContext | None:
        """The context of the run that started last."""
        return self._launcher.last_run

    @last_run.setter
    def last_run(self, ctx: RunContext | None) -> None:
        self._launcher.last_run = ctx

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
        **keywords: Unpack[RunKeywords],
    ) -> Any:
        """Run to the end, and return the stored fields as a dict."""
        options = RunOptions("invoke", thread_id, run_id, budget, config, on_start, progress)
        engine, run, checked = self._launcher.open(options, keywords, input)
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
        **keywords: Unpack[RunKeywords],
    ) -> Any:
        """The async form of `invoke`."""
        options = RunOptions("ainvoke", thread_id, run_id, budget, config, on_start, progress)
        engine, run, checked = await self._launcher.aopen(options, keywords, input)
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
        """Run step by step, and yield chunks. The other keywords are those of LangGraph's `stream`.

        | `stream_mode=` | A chunk is |
        |---|---|
        | `"updates"`, the default | A node's name with its writes, or the open questions |
        | `"values"` | The state after a step |
        | `"messages"` | A token or a message with its node's metadata, unless the call is tagged `nostream` |
        | `"custom"` | What a node gives to its `writer` |
        | `"tasks"`, `"checkpoints"` | A task's start or result, or a checkpoint. `"debug"` has both |

        With a list of modes, each chunk is a pair of its mode and its data. `subgraphs=True` adds the chunks
        of subgraphs, each with its namespace. `output_keys=` limits the fields that are shown. With
        `version="v2"`, each chunk is a dict with `type`, `ns` and `data`.
        """
        options = RunOptions("stream", thread_id, run_id, budget, config, on_start, progress)
        engine, run, checked = self._launcher.open(options, stream_kwargs, input)
        with run:
            yield from engine.stream(run, checked)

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
        """The async form of `stream`."""
        options = RunOptions("astream", thread_id, run_id, budget, config, on_start, progress)
        engine, run, checked = await self._launcher.aopen(options, stream_kwargs, input)
        with run:
            async with aclosing(engine.astream(run, checked)) as chunks:
                async for chunk in chunks:
                    try:
                        yield chunk
                    except asyncio.CancelledError:
                        await let_a_pending_close_in()
                        raise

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
        options = RunOptions("astream_events", thread_id, run_id, budget, config, on_start, progress)
        engine, run, checked = await self._launcher.aopen(options, {**kwargs, "version": version}, input)
        with run:
            async with aclosing(engine.astream_events(run, checked)) as events:
                async for event in events:
                    try:
                        yield event
                    except asyncio.CancelledError:
                        await let_a_pending_close_in()
                        raise

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        """The graph for drawing, as in `get_graph().draw_mermaid()`."""
        return self.inner.get_graph(config, xray=xray)

    def get_state(
        self, thread_id: str, *, checkpoint_id: str | None = None, subgraphs: bool = False
    ) -> StateSnapshot:
        """The thread's latest checkpoint, or the one named."""
        return drive(self._threads.state(thread_id, checkpoint_id, subgraphs=subgraphs))

    async def aget_state(
        self, thread_id: str, *, checkpoint_id: str | None = None, subgraphs: bool = False
    ) -> StateSnapshot:
        """The async form of `get_state`."""
        return await adrive(self._threads.state(thread_id, checkpoint_id, subgraphs=subgraphs))

    def get_state_history(
        self,
        thread_id: str,
        *,
        before_checkpoint_id: str | None = None,
        limit: int | None = None,
        filter: dict[str, Any] | None = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first. `filter` matches their metadata."""
        return self._threads.history(thread_id, before_checkpoint_id, limit=limit, filter=filter)

    def aget_state_history(
        self,
        thread_id: str,
        *,
        before_checkpoint_id: str | None = None,
        limit: int | None = None,
        filter: dict[str, Any] | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """The async form of `get_state_history`."""
        return self._threads.ahistory(thread_id, before_checkpoint_id, limit=limit, filter=filter)

    def update_state(
        self,
        thread_id: str,
        values: dict[str, Any],
        *,
        as_node: str | None = None,
        checkpoint_id: str | None = None,
        on_busy: OnBusy | None = None,
        busy_timeout: float | None = None,
        actor: str | None = None,
    ) -> RunnableConfig:
        """Store checked values as a new checkpoint. With `as_node`, that node's writes and edges apply.

        The trace gets an `edit` event, which names `actor` as its author.
        """
        request = Request(thread_id, "edit", False, on_busy, busy_timeout, checkpoint_id=checkpoint_id)
        return drive(self._threads.update(request, values, as_node, checked_actor(actor)))

    async def aupdate_state(
        self,
        thread_id: str,
        values: dict[str, Any],
        *,
        as_node: str | None = None,
        checkpoint_id: str | None = None,
        on_busy: OnBusy | None = None,
        busy_timeout: float | None = None,
        actor: str | None = None,
    ) -> RunnableConfig:
        """The async form of `update_state`."""
        request = Request(thread_id, "edit", True, on_busy, busy_timeout, checkpoint_id=checkpoint_id)
        return await adrive(self._threads.update(request, values, as_node, checked_actor(actor)))

    def _checked_values(self, values: dict[str, Any], as_node: str | None) -> dict[str, Any]:
        """The checks of `update_state` alone. Code written for 0.1.7 calls this."""
        return drive(self._threads.checked_update(None, values, as_node))
