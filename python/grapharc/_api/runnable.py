"""A compiled graph behind LangGraph's own interface, for the hosts and parents that expect one."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Protocol, Self

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateUpdate

from grapharc._api.audit import Edits
from grapharc._api.keywords import RunKeywords
from grapharc._api.langgraph_interface import LangGraphInterface, given_keywords
from grapharc._api.thread_store import ThreadStore
from grapharc._engines.compiled_spec import Inner
from grapharc._langgraph.calls import Call, call_of, lent_attributes
from grapharc._langgraph.config import namespace_of
from grapharc._waits import Waits

# These shape a call, and not the graph that serves it.
_OF_THE_CALL = frozenset({"config", "name", "stream_mode"})
# AG-UI's server adds these to any state, and counts on a graph to ignore those that it lacks.
_ADDED_BY_HOSTS = frozenset({"tools", "ag-ui", "copilotkit"})
_OF_INVOKE = frozenset({*RunKeywords.__annotations__, "budget", "on_start", "progress", "run_id"})


class Compiled(Protocol):
    _threads: ThreadStore

    @property
    def inner(self) -> Inner: ...

    def _takes(self, key: Any) -> bool: ...

    def _with_attributes(self, changes: Mapping[str, Any]) -> Self: ...


class _Variants:
    """A graph, and its twin for the attributes that a host has last replaced."""

    def __init__(self, graph: Compiled) -> None:
        self.attributes = {key: value for key, value in vars(graph.inner).items() if key != "__orig_class__"}
        self.graph = graph
        self._latest: tuple[dict[str, Any], Compiled] = ({}, graph)

    def having(self, attributes: Mapping[str, Any]) -> Any:
        changes = {
            name: attributes[name]
            for name, original in self.attributes.items()
            if attributes[name] is not original and name not in _OF_THE_CALL
        }
        if not changes:
            return self.graph
        known, twin = self._latest
        if changes.keys() != known.keys() or any(changes[name] is not known[name] for name in known):
            self._latest = changes, (twin := self.graph._with_attributes(changes))
        return twin


class RunnableGraph(LangGraphInterface):
    """It has the attributes of `inner`.

    Whatever runs the graph or edits a thread goes to the compiled graph instead. The rest of `Runnable`,
    such as `batch`, is built on those methods.
    """

    def __init__(self, graph: Compiled, name: str) -> None:
        self._variants = _Variants(graph)
        vars(self).update(self._variants.attributes, name=name)

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        twin = copy(self)
        vars(twin).update(update or {})
        return twin

    def _graph_for(self, call: Call) -> Any:
        lent = lent_attributes(call)
        if self.checkpointer is False:
            lent.pop("checkpointer", None)
        return self._variants.having(vars(self) | lent)

    def _without_foreign_keys(self, given: Any, *, is_subgraph: bool = False) -> Any:
        """A subgraph is handed the whole of its parent's state. Any other unknown key is a mistake."""
        if is_subgraph and (fields := getattr(type(given), "model_fields", None)):
            if isinstance(given, self.builder.state_schema):
                return given
            given = {
                name: value
                for name in fields
                if (value := getattr(given, name)) is not None or name in given.model_fields_set
            }
        if not isinstance(given, dict):
            return given
        takes = self._variants.graph._takes
        return {
            key: value
            for key, value in given.items()
            if takes(key) or not (is_subgraph or key in _ADDED_BY_HOSTS)
        }

    def _start(self, entry: str, given: Any, config: RunnableConfig | None, keywords: dict[str, Any]) -> Any:
        call = call_of(self.config, config)
        graph = self._graph_for(call)
        if call.thread_id is None and not call.is_subgraph and graph.inner.checkpointer:
            raise ValueError("Checkpointer requires a 'thread_id' among the config's 'configurable' keys")
        call.config.setdefault("run_name", self.get_name())
        given = self._without_foreign_keys(given, is_subgraph=call.is_subgraph)
        return getattr(graph, entry)(given, config=call.config, thread_id=call.thread_id, **keywords)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        if _needs_a_stream(keywords := given_keywords(keywords)):
            return super().invoke(input, config, **keywords)
        return self._start("invoke", input, config, keywords)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        if _needs_a_stream(keywords := given_keywords(keywords)):
            return await super().ainvoke(input, config, **keywords)
        return await self._start("ainvoke", input, config, keywords)

    def stream(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        return self._start("stream", input, config, self._streaming(config, keywords))

    def astream(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        return self._start("astream", input, config, self._streaming(config, keywords))

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        if keywords.get("version") == "v3":
            return super().astream_events(input, config, **keywords)
        return self._start("astream_events", input, config, self._streaming(config, keywords))

    def _threads_for(self, config: RunnableConfig) -> tuple[ThreadStore, Call]:
        call = call_of(self.config, config, inherits=False)
        return self._graph_for(call)._threads, call

    def _edit(
        self, config: RunnableConfig, supersteps: Edits, actor: str | None, *, is_async: bool
    ) -> Waits[RunnableConfig]:
        if not namespace_of(self._threads_for(config)[1].config):
            supersteps = [
                [StateUpdate(self._without_foreign_keys(values), *rest) for values, *rest in step]
                for step in supersteps
            ]
        return super()._edit(config, supersteps, actor, is_async=is_async)


def _needs_a_stream(keywords: dict[str, Any]) -> bool:
    """LangGraph's `invoke` serves such a call from `stream`."""
    return not keywords.keys() <= _OF_INVOKE
