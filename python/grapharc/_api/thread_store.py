"""Reading and editing the threads that a checkpointer has stored. Nothing here runs a node."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from grapharc._engines.langgraph import build_inner
from grapharc._errors import quote
from grapharc._execution.enclosure import stand_in
from grapharc._execution.inputs import InputCheck, ThreadNeeded
from grapharc._savers.outages import explaining_outage

if TYPE_CHECKING:
    from grapharc._api.builder import GraphARC

Inner = CompiledStateGraph[Any, Any, Any, Any]
_T = TypeVar("_T")


class StoredThreads:
    def __init__(self, arc: GraphARC, inner: Inner | None, inner_options: dict[str, Any]) -> None:
        self.arc = arc
        self._spec = arc._spec.snapshot()
        self._inner = inner
        self._inner_as_built: dict[str, Any] | None = None
        # The keywords for LangGraph's `compile`.
        self._inner_options = inner_options
        self._store = inner_options.get("store")

    @property
    def inner(self) -> Inner:
        """The LangGraph graph, for drawing and inspection. It is built on first use."""
        if self._inner is None:
            self._inner = build_inner(self._spec, self._inner_options, lambda: self.arc.trace)
            self._inner_as_built = dict(vars(self._inner))
        return self._inner

    @inner.setter
    def inner(self, inner: Inner) -> None:
        self._inner, self._inner_as_built = inner, None

    @property
    def _saver(self) -> Any:
        return self._inner_options.get("checkpointer") if self._inner is None else self._inner.checkpointer

    def _inner_for(self, thread_id: str | None) -> Inner:
        inner: Inner = stand_in(self, thread_id) or self.inner
        return inner

    def _needs_inner(self, *, own_saver_counts: bool = True) -> str | None:
        """Why every run has to go through `inner`, if there is a reason."""
        options = self._inner_options
        if own_saver_counts and options.get("checkpointer"):
            return "the graph has a checkpointer"
        if options.get("interrupt_before") or options.get("interrupt_after"):
            return "the graph pauses before or after some nodes"
        if self._inner is None:
            return None
        as_built, now = self._inner_as_built, vars(self._inner)
        if as_built is None or any(now.get(name) is not value for name, value in as_built.items()):
            return "`inner` was changed by hand"
        return None

    def get_state(
        self, thread_id: str, *, checkpoint_id: str | None = None, subgraphs: bool = False
    ) -> StateSnapshot:
        """The thread's latest checkpoint, or the one named."""
        return self._inner_for(thread_id).get_state(_address(thread_id, checkpoint_id), subgraphs=subgraphs)

    async def aget_state(
        self, thread_id: str, *, checkpoint_id: str | None = None, subgraphs: bool = False
    ) -> StateSnapshot:
        return await self._inner_for(thread_id).aget_state(
            _address(thread_id, checkpoint_id), subgraphs=subgraphs
        )

    def get_state_history(
        self,
        thread_id: str,
        *,
        before_checkpoint_id: str | None = None,
        limit: int | None = None,
        filter: dict[str, Any] | None = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first. `filter` matches their metadata."""
        before = _address(thread_id, before_checkpoint_id) if before_checkpoint_id else None
        return self._inner_for(thread_id).get_state_history(
            _address(thread_id), before=before, limit=limit, filter=filter
        )

    def aget_state_history(
        self,
        thread_id: str,
        *,
        before_checkpoint_id: str | None = None,
        limit: int | None = None,
        filter: dict[str, Any] | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        before = _address(thread_id, before_checkpoint_id) if before_checkpoint_id else None
        return self._inner_for(thread_id).aget_state_history(
            _address(thread_id), before=before, limit=limit, filter=filter
        )

    def update_state(
        self,
        thread_id: str,
        values: dict[str, Any],
        *,
        as_node: str | None = None,
        checkpoint_id: str | None = None,
    ) -> RunnableConfig:
        """Store checked values as a new checkpoint. With `as_node`, that node's writes and edges apply."""
        checked = self._against_thread(
            "update_state", thread_id, self._update_check(values, as_node), checkpoint_id
        )
        return self._inner_for(thread_id).update_state(
            _address(thread_id, checkpoint_id), checked, as_node=as_node
        )

    async def aupdate_state(
        self,
        thread_id: str,
        values: dict[str, Any],
        *,
        as_node: str | None = None,
        checkpoint_id: str | None = None,
    ) -> RunnableConfig:
        check = self._update_check(values, as_node)
        checked = await self._aagainst_thread("update_state", thread_id, check, checkpoint_id)
        return await self._inner_for(thread_id).aupdate_state(
            _address(thread_id, checkpoint_id), checked, as_node=as_node
        )

    def _checked_values(self, values: dict[str, Any], as_node: str | None) -> dict[str, Any]:
        """The checks of `update_state` alone. Code written for 0.1.7 calls this."""
        return self._against_thread("update_state", None, self._update_check(values, as_node))

    def _update_check(self, values: object, as_node: str | None) -> Callable[[InputCheck], dict[str, Any]]:
        node = None if as_node is None else self._spec.nodes.get(as_node)
        return lambda check: check.state_update(values, as_node, node.writes if node else None)

    def _against_thread(
        self,
        entry: str,
        thread_id: str | None,
        apply: Callable[[InputCheck], _T],
        checkpoint_id: str | None = None,
    ) -> _T:
        """Apply a check, and read the thread only if the check turns out to need it."""
        check = self._new_check(entry, thread_id)
        try:
            return apply(check)
        except ThreadNeeded as need:
            with explaining_outage(need.thread_id):
                check.snapshot = self.get_state(need.thread_id, checkpoint_id=checkpoint_id)
        return apply(check)

    async def _aagainst_thread(
        self,
        entry: str,
        thread_id: str | None,
        apply: Callable[[InputCheck], _T],
        checkpoint_id: str | None = None,
    ) -> _T:
        check = self._new_check(entry, thread_id)
        try:
            return apply(check)
        except ThreadNeeded as need:
            with explaining_outage(need.thread_id):
                check.snapshot = await self.aget_state(need.thread_id, checkpoint_id=checkpoint_id)
        return apply(check)

    def _new_check(self, entry: str, thread_id: str | None) -> InputCheck:
        return InputCheck(self._spec.schema, entry, thread_id, checkpointed=bool(self._saver))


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
