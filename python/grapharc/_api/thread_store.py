"""Reading and editing the threads that a checkpointer has stored. Nothing here runs a node."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import StateSnapshot

from grapharc._engines.compiled_spec import CompiledSpec, Inner
from grapharc._engines.exact_saver import kept_by
from grapharc._engines.langgraph import editing
from grapharc._engines.outdated import gone_fields, gone_joins
from grapharc._errors import quote, unknown_checkpoint
from grapharc._execution.inputs import InputCheck
from grapharc._langgraph.config import lent_saver, with_saver, without_saver
from grapharc._savers.annex import UnroutedWritesShown
from grapharc._savers.proxy import EncodingSaver, ThreadedSaver, stamping
from grapharc._savers.reading import read_checkpoint
from grapharc._state.strict import StrictSchema
from grapharc._threads.access import Request, ThreadAccess
from grapharc._threads.versions import Found, Upgrade
from grapharc._waits import Waits, either

_T = TypeVar("_T")


class ThreadStore:
    def __init__(self, graph: CompiledSpec, access: ThreadAccess, upgrade: Upgrade) -> None:
        self._graph = graph
        self.access = access
        self.upgrade = upgrade

    def _reach(self, thread_id: str, checkpoint_id: str | None = None) -> tuple[Inner, RunnableConfig]:
        """The LangGraph graph that reads the thread, and its config for that."""
        inner, address = self._graph.inner_for(thread_id), _address(thread_id, checkpoint_id)
        if not isinstance(inner.checkpointer, BaseCheckpointSaver):
            return inner, address
        saver: Any = ThreadedSaver(inner.checkpointer)
        return inner, with_saver(address, saver)

    def state(self, thread_id: str, checkpoint_id: str | None, *, subgraphs: bool) -> Waits[StateSnapshot]:
        inner, config = self._reach(thread_id, checkpoint_id)
        if (saver := lent_saver(config)) is not None:
            config = with_saver(config, UnroutedWritesShown(saver))
        snapshot: StateSnapshot = yield either(inner.get_state, inner.aget_state, config, subgraphs=subgraphs)
        # A saver may hand back the config that it was given.
        return snapshot._replace(config=without_saver(snapshot.config))

    def stored_values(self, thread_id: Any, checkpoint_id: str | None = None) -> Waits[dict[str, Any] | None]:
        snapshot = yield from self.state(thread_id, checkpoint_id, subgraphs=False)
        if checkpoint_id and snapshot.created_at is None:
            raise unknown_checkpoint(thread_id, checkpoint_id)
        return None if snapshot.created_at is None else snapshot.values

    def history(self, thread_id: str, before: str | None, **options: Any) -> Iterator[StateSnapshot]:
        inner, config = self._reach(thread_id)
        return inner.get_state_history(
            config, before=_address(thread_id, before) if before else None, **options
        )

    def ahistory(self, thread_id: str, before: str | None, **options: Any) -> AsyncIterator[StateSnapshot]:
        inner, config = self._reach(thread_id)
        return inner.aget_state_history(
            config, before=_address(thread_id, before) if before else None, **options
        )

    def update(self, request: Request, values: object, as_node: str | None) -> Waits[RunnableConfig]:
        thread_id = checked_thread_id(request.thread_id)
        holder, _ = yield from self.access.take(self._graph, request, values)
        if holder is None:
            return (yield from self._update(self._graph.saver_for(thread_id), request, values, as_node))
        try:
            made = yield from self._update(holder.fenced_saver, request, values, as_node)
        except BaseException as error:
            yield from holder.give_up(error)
            raise
        yield from holder.release(has_failed=False)
        return made

    def _update(
        self, saver: Any, request: Request, values: object, as_node: str | None
    ) -> Waits[RunnableConfig]:
        graph, thread_id, checkpoint_id, saved = self._graph, request.thread_id, request.checkpoint_id, None
        is_stored = isinstance(saver, BaseCheckpointSaver)
        for is_migrated in (False, True) if is_stored else ():
            if (saved := (yield from read_checkpoint(saver, thread_id, checkpoint_id, None))) is None:
                break
            found = Found(saver, thread_id, saved, bool(checkpoint_id), is_migrated)
            if (upgraded := (yield from self.upgrade.apply(graph, found, resumes=False))) is None:
                break
            checkpoint_id = checkpoint_id and upgraded
        checked = yield from self.checked_update(thread_id, values, as_node, checkpoint_id)
        inner, config = self._reach(thread_id, checkpoint_id)
        keeps = kept_by(saver)
        if is_stored:
            # The joins stay so that a resume can refuse them.
            carried = gone_fields(inner.channels, saved) | gone_joins(inner.channels, saved)
            saver = stamping(ThreadedSaver(saver), graph.spec.stamp, carried)
            if isinstance(schema := graph.spec.schema, StrictSchema):
                form = schema.stored_form
                saver = EncodingSaver(saver, partial(form.encode_write, keeps=keeps), form.decode)
            config = with_saver(config, saver)

        def edit() -> RunnableConfig:
            with editing(keeps):
                return inner.update_state(config, checked, as_node)

        async def aedit() -> RunnableConfig:
            with editing(keeps):
                return await inner.aupdate_state(config, checked, as_node)

        made: RunnableConfig = yield either(edit, aedit)
        return made

    def checked_update(
        self, thread_id: str | None, values: object, as_node: str | None, checkpoint_id: str | None = None
    ) -> Waits[dict[str, Any]]:
        spec = self._graph.spec
        node = None if as_node is None else spec.nodes.get(as_node)
        check = InputCheck(
            spec.schema,
            "update_state",
            thread_id,
            checkpointed=bool(self._graph.checkpointer),
            is_addressed=bool(checkpoint_id),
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
