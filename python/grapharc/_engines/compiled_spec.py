"""A graph with the options that it was compiled with, in the form that each engine runs."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, Self

from langgraph.graph.state import CompiledStateGraph

from grapharc._engines.direct import ExecutionPlan
from grapharc._engines.langgraph import build_inner
from grapharc._execution.enclosure import stand_in
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import admitting_synonyms, allowlist_of, makes_allowlists
from grapharc.observe.trace import TraceRecorder

Inner = CompiledStateGraph[Any, Any, Any, Any]

# The keyword of `compile` for each attribute of `inner` that has one.
_OPTIONS = {
    "checkpointer": "checkpointer",
    "store": "store",
    "interrupt_before_nodes": "interrupt_before",
    "interrupt_after_nodes": "interrupt_after",
}


class CompiledSpec:
    def __init__(
        self,
        spec: GraphSpec,
        options: dict[str, Any],
        recorder: Callable[[], TraceRecorder | None],
        inner: Inner | None,
    ) -> None:
        self.spec = spec
        # The keywords of LangGraph's `compile`.
        self.options = options
        self._recorder = recorder
        self._inner = inner
        self._inner_as_built: dict[str, Any] | None = None

    @cached_property
    def plan(self) -> ExecutionPlan:
        return ExecutionPlan(self.spec, self.options.get("cache"))

    @property
    def inner(self) -> Inner:
        if self._inner is None:
            self._inner = build_inner(self.spec, self.options, self._recorder)
            self._inner_as_built = dict(vars(self._inner))
        return self._inner

    @inner.setter
    def inner(self, inner: Inner) -> None:
        self._inner, self._inner_as_built = inner, None

    def is_changed_by_hand(self) -> bool:
        if self._inner is None:
            return False
        as_built, now = self._inner_as_built, vars(self._inner)
        return as_built is None or any(now.get(name) is not value for name, value in as_built.items())

    @property
    def checkpointer(self) -> Any:
        return self.options.get("checkpointer") if self._inner is None else self._inner.checkpointer

    @cached_property
    def _saver(self) -> Any:
        """The checkpointer, with the allowlist that `inner` would give it."""
        return self.inner.checkpointer if makes_allowlists() else admitting_synonyms(self.checkpointer)

    def saver_for(self, thread_id: str) -> Any:
        if self.is_changed_by_hand():
            return stand_in(self, thread_id) or self.checkpointer
        return stand_in(self, thread_id) or self._saver

    def lent(self, saver: Any) -> Any:
        """What this graph stores in as a subgraph of one that has `saver`."""
        if saver is None or self.checkpointer is False:
            return None
        return saver.with_allowlist(allowlist_of(self.inner)) if makes_allowlists() else saver

    def inner_for(self, thread_id: str | None) -> Inner:
        """`inner`, with the saver that holds this thread in the current context."""
        saver = stand_in(self, thread_id)
        return self.inner if saver is None else self.inner.copy({"checkpointer": saver})

    def without_checkpointer(self) -> Self:
        return self._with_options({"checkpointer": False})

    def with_attributes(self, changes: Mapping[str, Any]) -> Self:
        """A twin whose `inner` has these. Those that are no option of `compile` count as changed by hand."""
        twin = self._with_options({_OPTIONS[name]: changes[name] for name in changes.keys() & _OPTIONS})
        if self.is_changed_by_hand() or changes.keys() - _OPTIONS.keys():
            twin.inner = copy(self.inner)
            vars(twin.inner).update(changes)
        return twin

    def _with_options(self, changes: dict[str, Any]) -> Self:
        twin = copy(self)
        twin._inner, twin.options = None, self.options | changes
        vars(twin).pop("_saver", None)
        return twin
