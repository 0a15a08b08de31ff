"""Reading and editing the threads that a checkpointer has stored. Nothing here runs a node."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._errors import quote
from grapharc._execution.inputs import InputCheck
from grapharc._waits import Waits, either

_T = TypeVar("_T")


class ThreadStore:
    def __init__(self, graph: CompiledSpec) -> None:
        self._graph = graph

    def state(self, thread_id: str, checkpoint_id: str | None, *, subgraphs: bool) -> Waits[StateSnapshot]:
        inner, address = self._graph.inner_for(thread_id), _address(thread_id, checkpoint_id)
        snapshot: StateSnapshot = yield either(
            inner.get_state, inner.aget_state, address, subgraphs=subgraphs
        )
        return snapshot

    def stored_values(self, thread_id: Any, checkpoint_id: str | None = None) -> Waits[dict[str, Any] | None]:
        snapshot = yield from self.state(thread_id, checkpoint_id, subgraphs=False)
        return None if snapshot.created_at is None else snapshot.values

    def history(self, thread_id: str, before: str | None, **options: Any) -> Iterator[StateSnapshot]:
        bound = _address(thread_id, before) if before else None
        return self._graph.inner_for(thread_id).get_state_history(
            _address(thread_id), before=bound, **options
        )

    def ahistory(self, thread_id: str, before: str | None, **options: Any) -> AsyncIterator[StateSnapshot]:
        bound = _address(thread_id, before) if before else None
        return self._graph.inner_for(thread_id).aget_state_history(
            _address(thread_id), before=bound, **options
        )

    def update(
        self, thread_id: str, values: object, as_node: str | None, checkpoint_id: str | None
    ) -> Waits[RunnableConfig]:
        checked = yield from self.checked_update(thread_id, values, as_node, checkpoint_id)
        inner, address = self._graph.inner_for(thread_id), _address(thread_id, checkpoint_id)
        config: RunnableConfig = yield either(
            inner.update_state, inner.aupdate_state, address, checked, as_node
        )
        return config

    def checked_update(
        self, thread_id: str | None, values: object, as_node: str | None, checkpoint_id: str | None = None
    ) -> Waits[dict[str, Any]]:
        spec = self._graph.spec
        node = None if as_node is None else spec.nodes.get(as_node)
        check = InputCheck(
            spec.schema, "update_state", thread_id, checkpointed=bool(self._graph.checkpointer)
        )
        return check.against(
            partial(self.stored_values, thread_id, checkpoint_id),
            partial(check.state_update, values, as_node, node.writes if node else None),
        )


def checked_thread_id(thread_id: _T) -> _T:
    """A saver would take the text of a dict for the name of a thread."""
    if isinstance(thread_id, dict):
        raise TypeError(f"pass the thread id itself, and not a config; got {quote(thread_id)}")
    return thread_id


def _address(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    address = {"thread_id": checked_thread_id(thread_id)}
    if checkpoint_id:
        address |= {"checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    return {"configurable": address}
