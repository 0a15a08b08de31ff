"""Declaring a graph. A call that is refused changes nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from types import UnionType
from typing import Any, Concatenate, Generic, Self, overload

from langchain_core.runnables import Runnable
from langgraph.cache.base import BaseCache
from langgraph.constants import END, START
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.types import All, CachePolicy, Checkpointer, ensure_valid_checkpointer
from pydantic import BaseModel
from typing_extensions import TypeVar

from grapharc._api.compiled import CompiledGraphARC
from grapharc._api.keywords import pauses
from grapharc._callables import first_annotation
from grapharc._engines.choice import EngineName
from grapharc._errors import GraphCycleError, WritePermissionError, listing, quote
from grapharc._execution.caching import with_copied_input
from grapharc._graph.bodies import Body, body_of
from grapharc._graph.branches import Branch, Dispatcher, Router
from grapharc._graph.nodes import ErrorHandler, GraphNode, Retry
from grapharc._graph.spec import Edge, GraphSpec
from grapharc._langgraph.cache import UNNAMED, cache_name_of
from grapharc._limits.budget import Budget
from grapharc._limits.timeout import TimeoutOption
from grapharc._locks.acquisition import BUSY_TIMEOUT, OnBusy, check_keywords
from grapharc._names import public_module
from grapharc._state.schema import StateSchema
from grapharc._state.strict import StrictSchema
from grapharc._state.views import has_fields
from grapharc._subgraphs.isolated import Isolated
from grapharc._subgraphs.subgraph import Subgraph
from grapharc._threads.access import ThreadAccess
from grapharc._threads.versions import Migrate, Upgrade
from grapharc.observe.trace import TraceRecorder

StateT = TypeVar("StateT", bound=BaseModel, default=Any)
# mypy cannot infer a lambda from the second form alone.
NodeFunction = Callable[[StateT], Any] | Callable[Concatenate[StateT, ...], Any]


@public_module("grapharc.runtime.graph")
class GraphARC(Generic[StateT]):
    """Builds a graph over `state_schema`. Every `add_*` method returns the builder.

    With `dag=True` the static edges may form no cycle, and there are no other edges.
    With `strict=True` the state is a valid instance of its class after every step, defaults included.
    `trace` is a recorder, or the path of the file that runs are to be recorded in.
    A dict that a run is given as its `context` becomes a `context_schema`, if that is a model or a dataclass.
    `version` is a whole number that is stored with each checkpoint. Raise it when threads need `migrate`.
    """

    def __init__(
        self,
        state_schema: type[StateT],
        *,
        name: str,
        dag: bool = False,
        budget: Budget | None = None,
        trace: TraceRecorder | str | Path | None = None,
        strict: bool = False,
        context_schema: type[Any] | None = None,
        version: int | None = None,
    ) -> None:
        if version is not None and (type(version) is not int or version < 0):
            raise ValueError(f"version must be a whole number, as in version=2; got {quote(version)}")
        self.version = version
        self.state_schema = state_schema
        self.name = name
        self.dag = dag
        self.budget = budget
        self.trace = TraceRecorder(trace) if isinstance(trace, str | Path) else trace
        self.strict = strict
        self.context_schema = context_schema
        self._spec = GraphSpec((StrictSchema if strict else StateSchema)(state_schema), version=version)
        self._spec.schema.warn_of_surprises()

    @overload
    def add_node(
        self,
        name: str,
        fn: NodeFunction[StateT] | Runnable[Any, Any] | Body,
        *,
        writes: Iterable[str],
        input_schema: None = None,
        retry_policy: Retry = None,
        timeout: TimeoutOption = None,
        error_handler: Callable[[StateT, Exception], Any] | None = None,
        executor: Executor | None = None,
        defer: bool = False,
        cache_policy: CachePolicy[Any] | None = None,
    ) -> Self: ...

    @overload
    def add_node(
        self,
        name: str,
        fn: Callable[..., Any] | Runnable[Any, Any] | Body,
        *,
        writes: Iterable[str],
        input_schema: type[Any] | UnionType,
        retry_policy: Retry = None,
        timeout: TimeoutOption = None,
        error_handler: ErrorHandler | None = None,
        executor: Executor | None = None,
        defer: bool = False,
        cache_policy: CachePolicy[Any] | None = None,
    ) -> Self: ...

    def add_node(
        self,
        name: str,
        fn: Callable[..., Any] | Runnable[Any, Any] | Body,
        *,
        writes: Iterable[str],
        input_schema: Any = None,
        retry_policy: Retry = None,
        timeout: TimeoutOption = None,
        error_handler: ErrorHandler | None = None,
        executor: Executor | None = None,
        defer: bool = False,
        cache_policy: CachePolicy[Any] | None = None,
    ) -> Self:
        """Add `fn(state)` or `fn(state, ctx)`, sync or async, or a Runnable, which may write `writes`.

        As in LangGraph, `fn` may also ask for `config`, `runtime`, `store` or `writer`.
        A fan-out payload for this node must be an instance of `input_schema`, if that is given.
        An attempt that outlasts `timeout`, seconds or a `TimeoutPolicy`, fails with `NodeTimeoutError`.
        A failure that `retry_policy` does not retry goes to `error_handler(state, error)`, whose update
        is the node's.
        With an `executor`, `fn` runs there, and all else stays with the run.
        With `defer`, the node waits until no edge or route leads to any other.
        With a `cache_policy`, an input that the graph's cache knows gets the earlier writes and routes.
        """
        spec, schema = self._spec, self._spec.schema
        declared = frozenset(writes)
        if unknown := declared - schema.names:
            hint = f"; for one field, use writes={{{writes!r}}}" if isinstance(writes, str) else ""
            raise WritePermissionError(
                f"node {name!r} declares unknown state fields: {listing(unknown)}{hint}"
            )
        for field in declared:
            # A type that cannot be validated should fail now, and not in the middle of a run.
            _ = schema.fields[field].validate
        self._check_name(name)
        if isinstance(fn, CompiledGraphARC):
            raise TypeError(f"node {name!r} is a compiled graph; add it with add_subgraph")
        if cache_policy is not None and error_handler is not None:
            raise ValueError(
                f"node {name!r} cannot have both a cache_policy and an error_handler: "
                "the handler's update would be cached as the node's"
            )

        if isinstance(schema, StrictSchema):
            schema.stored_form.declare([input_schema])
        view = spec.view_of(input_schema) if has_fields(input_schema) else schema.view
        node = GraphNode(
            name,
            body_of(name, fn),
            writes=declared,
            input_schema=input_schema,
            view=view,
            timeout=timeout,
            retry_policy=retry_policy,
            error_handler=error_handler,
            executor=executor,
            defer=defer,
            cache_policy=with_copied_input(cache_policy),
            cache_name=UNNAMED if cache_policy is None else cache_name_of(fn),
        )
        spec.adopt(view)
        spec.nodes[name] = node
        return self

    def add_subgraph(
        self,
        name: str,
        child: CompiledGraphARC | Pregel[Any, Any, Any, Any] | Isolated,
        *,
        writes: Iterable[str],
        input: Callable[[Any], Any] | None = None,
        output: Callable[[Any], Any] | None = None,
        input_schema: Any = None,
        retry_policy: Retry = None,
        timeout: TimeoutOption = None,
        error_handler: ErrorHandler | None = None,
        defer: bool = False,
    ) -> Self:
        """Add a compiled GraphARC or LangGraph graph as a node, under this graph's budget and saver.

        `input` maps the state or payload to the child's input: by default, the fields that both have.
        `output` maps the child's result to an update: by default, what the child wrote to `writes`.
        """
        declared = writes if isinstance(writes, str) else frozenset(writes)
        graph = child._launcher if isinstance(child, CompiledGraphARC) else child
        subgraph = Subgraph(name, graph, self._spec.schema, frozenset(declared), input, output)
        self.add_node(
            name,
            subgraph.body(),
            writes=declared,
            input_schema=input_schema,
            retry_policy=retry_policy,
            timeout=timeout,
            error_handler=error_handler,
            defer=defer,
        )
        self._spec.nodes[name].child_classes = subgraph.classes
        if subgraph.is_stored:
            self._spec.nodes[name].inner = subgraph.inner
            self._spec.nodes[name].child_spec = subgraph.spec
        return self

    def _check_name(self, name: str) -> None:
        if name in self._spec.nodes:
            raise ValueError(f"a node named {name!r} is already present")
        if name in (START, END):
            raise ValueError(f"the node name {name!r} is reserved")
        if ":" in name or "|" in name:
            raise ValueError(f"the node name {name!r} has a reserved character, ':' or '|'")

    def add_edge(self, start: str | Sequence[str], end: str) -> Self:
        """Run `end` after `start`. With a list of sources it runs once, after all of them."""
        sources = start if isinstance(start, str) else list(start)
        if END in ([sources] if isinstance(sources, str) else sources):
            raise ValueError("END cannot be a start node")
        if not isinstance(sources, str) and START in sources:
            raise ValueError("START cannot be one of the sources of a join")
        if end == START:
            raise ValueError("START cannot be an end node")
        self._spec.edges.append((sources, end))
        return self

    def add_conditional_edge(
        self, source: str, router: Callable[..., Any], mapping: Mapping[Any, str] | Sequence[str]
    ) -> Self:
        """After `source`, run the nodes that `mapping` gives for the key or keys `router(state)` returns.

        A list of names maps each to itself.
        """
        self._refuse_in_dag("conditional edges")
        branch = Router(source, router, mapping, self._spec.nodes)
        return self._add_branch(branch, first_annotation(router))

    def add_fanout_edge(self, source: str, dispatcher: Callable[..., Any]) -> Self:
        """After `source`, run one parallel task for each `(node, payload)` of `dispatcher(state)`."""
        self._refuse_in_dag("fan-out edges")
        return self._add_branch(Dispatcher(source, dispatcher), None)

    def _refuse_in_dag(self, edges: str) -> None:
        if self.dag:
            raise GraphCycleError(f"graph {self.name!r} has dag=True, which rules out {edges}")

    def _add_branch(self, branch: Branch, state_class: Any) -> Self:
        key = branch.source, branch.name
        if key in self._spec.branches:
            raise ValueError(f"a branch named {branch.name!r} already exists for node {branch.source!r}")
        if has_fields(state_class):
            branch.view = self._spec.adopt(self._spec.view_of(state_class))
        self._spec.branches[key] = branch
        return self

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        engine: EngineName = "auto",
        interrupt_before: All | Sequence[str] | None = None,
        interrupt_after: All | Sequence[str] | None = None,
        store: BaseStore | None = None,
        cache: BaseCache[Any] | None = None,
        on_busy: OnBusy = "wait",
        busy_timeout: float = BUSY_TIMEOUT,
        migrate: Migrate | None = None,
        renamed_nodes: Mapping[str, str] | None = None,
    ) -> CompiledGraphARC:
        """Check the graph and make it runnable. With a `checkpointer`, its threads are stored.

        With `engine="auto"`, each run takes the direct engine if that can serve it, else LangGraph.
        A call on a thread that another run has will `"wait"` up to `busy_timeout` seconds, `"reject"` with a
        `ThreadBusyError`, or `"cancel"` that run. A thread of an older `version` goes once through
        `migrate(values, from_version)`, which returns its new values. `renamed_nodes` maps old names to new.
        The other keywords are those of LangGraph's `compile`.
        """
        if self.dag and (cycle := self._spec.find_cycle()):
            raise GraphCycleError(f"graph {self.name!r} has dag=True but also a cycle: {' -> '.join(cycle)}")
        self._spec.check_connections()
        stops = {"interrupt_before": interrupt_before, "interrupt_after": interrupt_after}
        for keyword, names in stops.items():
            stops[keyword], unknown = pauses(names, self._spec.nodes)
            if unknown:
                raise ValueError(f"{keyword} names unknown nodes: {listing(unknown)}")
        if not isinstance(cache, BaseCache | None):
            raise TypeError(
                f"cache must be a LangGraph BaseCache, such as InMemoryCache(); got {quote(cache)}"
            )
        saver = ensure_valid_checkpointer(checkpointer)
        check_keywords(on_busy, busy_timeout)
        access, upgrade = ThreadAccess(on_busy, busy_timeout), Upgrade(migrate, dict(renamed_nodes or {}))
        upgrade.check_against(self._spec)
        return CompiledGraphARC(
            None,
            self,
            engine=engine,
            access=access,
            upgrade=upgrade,
            checkpointer=saver,
            store=store,
            cache=cache,
            **stops,
        )


def show_as(arc: GraphARC, names: Mapping[str, str], edges: Iterable[Edge]) -> None:
    """Have the trace show these names and edges, however the graph is wired."""
    arc._spec.show_as(names, edges)


def topology_delta(arc: GraphARC) -> dict[str, Any]:
    """The nodes and edges of a graph, as its `topology` trace event gives them."""
    return arc._spec.topology()
