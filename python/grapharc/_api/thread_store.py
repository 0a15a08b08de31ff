"""Reading and editing the threads that a checkpointer has stored. Nothing here runs a node."""

from collections.abc import AsyncIterator, Iterator
from copy import copy
from functools import partial
from typing import Any, Protocol, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import InvalidUpdateError
from langgraph.types import StateSnapshot, StateUpdate
from pydantic import ValidationError

from grapharc._api.audit import FORK, Edits, run_of_edit, write_edits
from grapharc._engines.compiled_spec import CompiledSpec, Inner
from grapharc._engines.exact_saver import kept_by
from grapharc._engines.langgraph import editing
from grapharc._engines.outdated import gone_fields, gone_joins
from grapharc._errors import UnstorableValueError, quote, unknown_checkpoint
from grapharc._execution.inputs import InputCheck
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.config import callers_part, lent_saver, namespace_of, with_saver, without_saver
from grapharc._savers.annex import UnroutedWritesShown
from grapharc._savers.proxy import EncodingSaver, ThreadedSaver, stamping
from grapharc._savers.reading import read_checkpoint
from grapharc._savers.run_names import NamingSaver
from grapharc._state.strict import StrictSchema
from grapharc._threads.access import Request, ThreadAccess
from grapharc._threads.versions import Found, Upgrade
from grapharc._waits import Waits, either
from grapharc.observe.trace import TraceRecorder

_T = TypeVar("_T")


class Traced(Protocol):
    """A program may set these on its builder after compiling."""

    name: str
    trace: TraceRecorder | None


class ThreadStore:
    def __init__(self, graph: CompiledSpec, access: ThreadAccess, upgrade: Upgrade, arc: Traced) -> None:
        self._arc = arc
        self._graph = graph
        self.access = access
        self.upgrade = upgrade

    def reach(self, address: RunnableConfig) -> tuple[Inner, RunnableConfig]:
        """The LangGraph graph that reads the thread, and its config for that."""
        inner = self._graph.inner_for(address["configurable"].get("thread_id"))
        if not isinstance(inner.checkpointer, BaseCheckpointSaver) or lent_saver(address) is not None:
            return inner, address
        if namespace_of(address):
            return _storing_in(inner, inner.checkpointer), address
        return inner, with_saver(address, ThreadedSaver(inner.checkpointer))

    def state(self, thread_id: str, checkpoint_id: str | None, *, subgraphs: bool) -> Waits[StateSnapshot]:
        return self.state_at(_address(thread_id, checkpoint_id), subgraphs=subgraphs)

    def state_at(self, address: RunnableConfig, *, subgraphs: bool) -> Waits[StateSnapshot]:
        inner, config = self.reach(address)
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
        inner, config = self.reach(_address(thread_id))
        return inner.get_state_history(
            config, before=_address(thread_id, before) if before else None, **options
        )

    def ahistory(self, thread_id: str, before: str | None, **options: Any) -> AsyncIterator[StateSnapshot]:
        inner, config = self.reach(_address(thread_id))
        return inner.aget_state_history(
            config, before=_address(thread_id, before) if before else None, **options
        )

    def update(
        self, request: Request, values: Any, as_node: str | None, actor: str | None
    ) -> Waits[RunnableConfig]:
        # To LangGraph, None is a step with no writes. Here it is more likely a mistake.
        if values is None:
            yield from self.checked_update(None, values, as_node)
        return (yield from self.bulk_update(request, [[StateUpdate(values, as_node)]], actor))

    def bulk_update(self, request: Request, edits: Edits, actor: str | None) -> Waits[RunnableConfig]:
        try:
            return (yield from self._update_in_turn(request, edits, actor))
        except (ValidationError, UnstorableValueError, InvalidUpdateError) as error:
            given = [edit[0] for step in edits for edit in step if edit]
            self._graph.spec.secrets.hide_in(error, *given)
            raise

    def _update_in_turn(self, request: Request, edits: Edits, actor: str | None) -> Waits[RunnableConfig]:
        thread_id = checked_thread_id(request.thread_id)
        if namespace_of(request.config) and lent_saver(request.config) is not None:
            # The thread is that of a parent, which has passed the edit on.
            return (yield from self._update_as_subgraph(request.config or {}, edits))
        holder, _ = yield from self.access.take(self._graph, request, None)
        if holder is None:
            return (yield from self._update(self._graph.saver_for(thread_id), request, edits, actor))
        try:
            made = yield from self._update(holder.fenced_saver, request, edits, actor)
        except BaseException as error:
            yield from holder.give_up(error)
            raise
        yield from holder.release(has_failed=False)
        return made

    def _update_as_subgraph(self, address: RunnableConfig, edits: Edits) -> Waits[RunnableConfig]:
        saver = lent_saver(address)
        checked = yield from self._checked_at(address, self._graph.spec, edits)
        config = with_saver(address, self._encoding(saver, kept_by(saver)))
        return (yield from _store(self._graph.inner, config, checked, kept_by(saver)))

    def update_unchecked(
        self, address: RunnableConfig, edits: Edits, actor: str | None
    ) -> Waits[RunnableConfig]:
        """For a `StateGraph` that is lent a saver. The edit of a subgraph is on its parent's trace."""
        inner, config = self.reach(address)
        saver, run_id = lent_saver(config), None
        if isinstance(saver, BaseCheckpointSaver) and not namespace_of(config):
            run_id = yield from self._run_at(saver, config)
        if run_id is not None:
            config = with_saver(config, NamingSaver(saver, run_id))
        made: RunnableConfig = yield either(inner.bulk_update_state, inner.abulk_update_state, config, edits)
        self._record(self._graph.spec, edits, made, run_id, actor)
        return made

    def _update_subgraph(
        self, saver: Any, address: RunnableConfig, edits: Edits, actor: str | None
    ) -> Waits[RunnableConfig]:
        if (spec := _spec_at(self._graph.spec, namespace_of(address))) is not None:
            edits = yield from self._checked_at(address, spec, edits)
        keeps, run_id = kept_by(saver), (yield from self._run_at(saver, address))
        saver = saver if run_id is None else NamingSaver(saver, run_id)
        made = yield from _store(_storing_in(self._graph.inner, saver), address, edits, keeps)
        self._record(spec or self._graph.spec, edits, made, run_id, actor)
        return made

    def _run_at(self, saver: Any, address: RunnableConfig) -> Waits[str | None]:
        """The id for a traced edit of the thread at `address`."""
        if self._arc.trace is None or not isinstance(saver, BaseCheckpointSaver):
            return None
        thread_id = str(address["configurable"]["thread_id"])
        return run_of_edit((yield from read_checkpoint(saver, thread_id, None, None)))

    def _record(
        self, spec: GraphSpec, edits: Edits, made: RunnableConfig, run_id: str | None, actor: str | None
    ) -> None:
        if self._arc.trace is not None and run_id is not None:
            secrets = spec.secrets.joined(self._graph.spec.secrets)
            write_edits(self._arc.trace, secrets, self._arc.name, run_id, actor, edits, made)

    def _checked_at(self, address: RunnableConfig, spec: GraphSpec, edits: Edits) -> Waits[Edits]:
        def read() -> Waits[dict[str, Any] | None]:
            return (yield from self.state_at(address, subgraphs=False)).values or None

        check = InputCheck(
            spec.schema, "update_state", address["configurable"]["thread_id"], checkpointed=True
        )
        return check.against(read, partial(_checked_edits, spec, check, edits))

    def _update(self, saver: Any, request: Request, edits: Edits, actor: str | None) -> Waits[RunnableConfig]:
        if request.config and namespace_of(request.config):
            return (yield from self._update_subgraph(saver, request.config, edits, actor))
        graph, thread_id, checkpoint_id, saved = self._graph, request.thread_id, request.checkpoint_id, None
        is_stored = isinstance(saver, BaseCheckpointSaver)
        for is_migrated in (False, True) if is_stored else ():
            if (saved := (yield from read_checkpoint(saver, thread_id, checkpoint_id, None))) is None:
                break
            found = Found(saver, thread_id, saved, bool(checkpoint_id), is_migrated)
            if (upgraded := (yield from self.upgrade.apply(graph, found, resumes=False))) is None:
                break
            checkpoint_id = checkpoint_id and upgraded
        check = self._check(thread_id, checkpoint_id)
        read = partial(self.stored_values, thread_id, checkpoint_id)
        checked = yield from check.against(read, partial(_checked_edits, graph.spec, check, edits))
        inner, config = self.reach(_address(thread_id, checkpoint_id, request.config))
        keeps, run_id = kept_by(saver), None if self._arc.trace is None else run_of_edit(saved)
        if is_stored:
            # The joins stay so that a resume can refuse them.
            carried = gone_fields(inner.channels, saved) | gone_joins(inner.channels, saved)
            saver = stamping(ThreadedSaver(saver), graph.spec.stamp, carried)
            saver = saver if run_id is None else NamingSaver(saver, run_id)
            config = with_saver(config, self._encoding(saver, keeps))
        made = yield from _store(inner, config, checked, keeps)
        self._record(graph.spec, checked, made, run_id, actor)
        return made

    def _encoding(self, saver: Any, keeps: Any) -> Any:
        if not isinstance(schema := self._graph.spec.schema, StrictSchema):
            return saver
        form = schema.stored_form
        return EncodingSaver(saver, partial(form.encode_write, keeps=keeps), form.decode)

    def checked_update(
        self, thread_id: str | None, values: object, as_node: str | None
    ) -> Waits[dict[str, Any]]:
        check = self._check(thread_id, None)
        return check.against(
            partial(self.stored_values, thread_id),
            partial(_checked_values, self._graph.spec, check, values, as_node),
        )

    def _check(self, thread_id: str | None, checkpoint_id: str | None) -> InputCheck:
        return InputCheck(
            self._graph.spec.schema,
            "update_state",
            thread_id,
            checkpointed=bool(self._graph.checkpointer),
            is_addressed=bool(checkpoint_id),
        )


def _checked_values(spec: GraphSpec, check: InputCheck, values: object, as_node: str | None) -> Any:
    node = None if as_node is None else spec.nodes.get(as_node)
    writes = node.writes if node else None
    if not spec.schema.checks_input and (writes is None or not isinstance(values, dict)):
        check.require_checkpoint()
        return spec.schema.isolation.detach(values)
    return check.state_update(values, as_node, writes)


def _checked_edits(spec: GraphSpec, check: InputCheck, edits: Edits) -> Edits:
    def checked(values: Any, as_node: str | None = None, task_id: str | None = None) -> StateUpdate:
        if as_node == FORK and isinstance(values, list):
            values = [checked(*edit)[:2] for edit in values]
        elif values is not None:
            values = _checked_values(spec, check, values, as_node)
        return StateUpdate(values, as_node, task_id)

    return [[checked(*edit) for edit in step] for step in edits]


def _spec_at(spec: GraphSpec, namespace: str) -> GraphSpec | None:
    """That of the subgraph which is stored in `namespace`, if `add_subgraph` was given one of ours."""
    # A part that is a number counts the graphs that one task has called.
    for name in (part.partition(":")[0] for part in namespace.split("|") if not part.isdigit()):
        if (node := spec.nodes.get(name)) is None or node.child_spec is None:
            return None
        spec = node.child_spec
    return spec


def _storing_in(inner: Inner, saver: Any) -> Inner:
    """LangGraph passes a call on to the subgraph that it names only if the config lends no saver."""
    twin: Any = copy(inner)
    twin.checkpointer = saver and ThreadedSaver(saver)
    return cast(Inner, twin)


def _store(inner: Inner, config: RunnableConfig, edits: Edits, keeps: Any) -> Waits[RunnableConfig]:
    def edit() -> RunnableConfig:
        with editing(keeps):
            return inner.bulk_update_state(config, edits)

    async def aedit() -> RunnableConfig:
        with editing(keeps):
            return await inner.abulk_update_state(config, edits)

    made: RunnableConfig = yield either(edit, aedit)
    return made


def checked_thread_id(thread_id: _T) -> _T:
    """A saver would take the text of a dict for the name of a thread."""
    if isinstance(thread_id, dict):
        raise TypeError(f"pass the thread id itself, and not a config; got {quote(thread_id)}")
    return thread_id


def _address(
    thread_id: str, checkpoint_id: str | None = None, config: RunnableConfig | None = None
) -> RunnableConfig:
    """The rest of a caller's `config` is kept for the checkpoint's metadata, and for routers."""
    config = callers_part(config) if config else {"configurable": {}}
    address = {**config["configurable"], "thread_id": checked_thread_id(thread_id)}
    if checkpoint_id:
        address |= {"checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    return {**config, "configurable": address}
