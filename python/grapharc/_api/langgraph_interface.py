"""LangGraph's interface to a graph's threads, served by our thread store."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot, StateUpdate

from grapharc._api.audit import Edits, actor_of
from grapharc._api.thread_store import ThreadStore
from grapharc._langgraph.calls import Call
from grapharc._langgraph.config import is_of_a_task
from grapharc._threads.access import Request
from grapharc._waits import Waits, adrive, drive


class LangGraphInterface(CompiledStateGraph[Any, Any, Any, Any]):
    """Drawing, the schemas and the search for subgraphs read its attributes, as for any compiled graph."""

    @abstractmethod
    def _threads_for(self, config: RunnableConfig) -> tuple[ThreadStore, Call]: ...

    def _streaming(self, config: RunnableConfig | None, keywords: dict[str, Any]) -> dict[str, Any]:
        default = "values" if is_of_a_task(config) else self.stream_mode
        return {"stream_mode": default} | given_keywords(keywords)

    def _state(self, config: RunnableConfig, subgraphs: bool) -> Waits[StateSnapshot]:
        threads, call = self._threads_for(config)
        return threads.state_at(call.config, subgraphs=subgraphs)

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return drive(self._state(config, subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await adrive(self._state(config, subgraphs))

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        threads, call = self._threads_for(config)
        inner, config = threads.reach(call.config)
        return inner.get_state_history(config, **options)

    def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        threads, call = self._threads_for(config)
        inner, config = threads.reach(call.config)
        return inner.aget_state_history(config, **options)

    def _edit(
        self, config: RunnableConfig, supersteps: Edits, actor: str | None, *, is_async: bool
    ) -> Waits[RunnableConfig]:
        threads, call = self._threads_for(config)
        if call.thread_id is None:
            raise ValueError("update_state requires a 'thread_id' among the config's 'configurable' keys")
        request = Request(call.thread_id, "edit", is_async, None, None, call.config, call.checkpoint_id)
        return threads.bulk_update(request, supersteps, actor_of(actor, call.config))

    def bulk_update_state(
        self, config: RunnableConfig, supersteps: Edits, *, actor: str | None = None
    ) -> RunnableConfig:
        """Store the updates of each step, as LangGraph does. The trace names `actor` as their author."""
        return drive(self._edit(config, supersteps, actor, is_async=False))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Edits, *, actor: str | None = None
    ) -> RunnableConfig:
        """The async form of `bulk_update_state`."""
        return await adrive(self._edit(config, supersteps, actor, is_async=True))

    def update_state(
        self,
        config: RunnableConfig,
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
        *,
        actor: str | None = None,
    ) -> RunnableConfig:
        """Store `values` as if `as_node` had written them. The trace names `actor` as their author."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]], actor=actor)

    async def aupdate_state(
        self,
        config: RunnableConfig,
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
        *,
        actor: str | None = None,
    ) -> RunnableConfig:
        """The async form of `update_state`."""
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]], actor=actor)


def given_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
