"""A compiled LangGraph graph whose runs are ours."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from functools import cached_property
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.graph import Graph

from grapharc._api.adopted_launch import OPTIONS, AdoptedLauncher, Settings
from grapharc._api.audit import Edits, actor_of
from grapharc._api.langgraph_interface import LangGraphInterface
from grapharc._api.thread_store import ThreadStore
from grapharc._execution.context import RunContext
from grapharc._langgraph.calls import Call, call_of
from grapharc._langgraph.config import lent_saver
from grapharc._langgraph.drawing import with_drawn_edges
from grapharc._stategraph.engines import AdoptedSpec, Forms
from grapharc._waits import Waits, adrive, drive, let_a_pending_close_in

# With any other, LangGraph's `invoke` makes the result from our stream.
_INVOKE_KEYWORDS = frozenset({*OPTIONS, "control"})


class CompiledLangGraph(LangGraphInterface):
    """What `grapharc.compile` returns."""

    _settings: Settings
    _forms: Forms

    @classmethod
    def _of(cls, attributes: dict[str, Any], settings: Settings, forms: Forms) -> Self:
        graph = cls.__new__(cls)
        vars(graph).update(attributes, _settings=settings, _forms=forms)
        vars(graph).pop("_launcher", None)
        return graph

    @cached_property
    def _launcher(self) -> AdoptedLauncher:
        return AdoptedLauncher(self._settings, AdoptedSpec(self, self._forms))

    @property
    def last_run(self) -> RunContext | None:
        """The context of the run that started last."""
        return self._launcher.last_run

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        return self._of(vars(self) | (update or {}), self._settings, self._forms)

    def _as_drawn(self) -> Self:
        """LangGraph draws no edge to or from an error handler."""
        targets = self._forms.translation.spec.failure_targets()
        return self.copy({"nodes": self.nodes | with_drawn_edges(self.nodes, targets)})

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        """The graph for drawing, with the edges of its error handlers. `xray` opens its subgraphs."""
        return LangGraphInterface.get_graph(self._as_drawn(), config, xray=xray)

    async def aget_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        """As `get_graph`."""
        return await LangGraphInterface.aget_graph(self._as_drawn(), config, xray=xray)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        if not keywords.keys() <= _INVOKE_KEYWORDS:
            return super().invoke(input, config, **keywords)
        engine, run, given = drive(self._launcher.opening("invoke", input, config, keywords))
        with run:
            return engine.invoke(run, given)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        if not keywords.keys() <= _INVOKE_KEYWORDS:
            return await super().ainvoke(input, config, **keywords)
        engine, run, given = await adrive(self._launcher.opening("ainvoke", input, config, keywords))
        with run:
            return await engine.ainvoke(run, given)

    def stream(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Iterator[Any]:
        opening = self._launcher.opening("stream", input, config, self._streaming(config, keywords))
        engine, run, given = drive(opening)
        with run:
            yield from engine.stream(run, given)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **keywords: Any
    ) -> AsyncIterator[Any]:
        opening = self._launcher.opening("astream", input, config, self._streaming(config, keywords))
        engine, run, given = await adrive(opening)
        with run:
            async with aclosing(engine.astream(run, given)) as chunks:
                async for chunk in chunks:
                    try:
                        yield chunk
                    except asyncio.CancelledError:
                        await let_a_pending_close_in()
                        raise

    def _threads_for(self, config: RunnableConfig) -> tuple[ThreadStore, Call]:
        return self._launcher.threads, call_of(self.config, config, inherits=False)

    def _edit(
        self, config: RunnableConfig, supersteps: Edits, actor: str | None, *, is_async: bool
    ) -> Waits[RunnableConfig]:
        threads, call = self._threads_for(config)
        if self.checkpointer and lent_saver(call.config) is None:
            return (yield from super()._edit(config, supersteps, actor, is_async=is_async))
        # Whoever lends it a saver sees to the thread.
        return (yield from threads.update_unchecked(call.config, supersteps, actor_of(actor, call.config)))
