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
from grapharc._threads.thread_budget import checked_thread_budget
from grapharc._threads.versions import Migrate, Upgrade
from grapharc.observe.trace import TraceRecorder

StateT = TypeVar("StateT", bound=BaseModel, default=Any)
# mypy cannot infer a lambda from the second form alone.
NodeFunction = Callable[[StateT], Any] | Callable[Concatenate[StateT, ...], Any]


@public_module("grapharc.runtime.graph")
class GraphARC(Generic[StateT]):
    """Builds a graph over the pydantic model `state_schema`. Every `add_*` method returns the builder.

    The builder is generic in its state, so a type checker refuses a node that is written for another.

    - With `dag=True` the static edges may form no cycle, and there are no other edges.
    - `budget` limits each run. `trace` is a `TraceRecorder`, or the path of the file to record runs in.
    - With `strict=True` the state is a valid instance of its class after every step, defaults included.
    - A dict that a run is given as its `context` becomes a `context_schema`, if that is a model or a
      dataclass.
    - `version` is a whole number that is stored with each checkpoint. Raise it when threads need `migrate`.

    The writes of a step land when it ends: those of named nodes by name, and then those of fan-out workers in
    the order of sending. Without `strict`, a reducer counts only as the last item of `Annotated`, and its
    field's default is ignored. Building a graph warns where that changes the meaning.

    A function pays only for copies of the fields that it loads by name, as in `state.messages`. It counts as
    reading every field in these cases:

    - It passes the state on, stores it, assigns to it, or uses one of its methods or properties. So does a
      decorated function or a Runnable.
    - The class has a model validator, a `model_post_init`, or a validator that uses `info.data` for more than
      looking up `str`, `int`, `float` or `bool` fields by name. So does one with its own `__init__`,
      `__new__`, `__getattribute__` or `__deepcopy__`.
    - The state is seen through a dataclass or a `TypedDict`, or the node runs on an executor.

    A debugger finds a stand-in for the state in the frame of any other function. That answers for every
    field, but is no instance of the class.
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

        As in LangGraph, `fn` may also ask for `config`, `runtime`, `store` or `writer`. A second positional
        parameter gets such an object only if both its name and its annotation are LangGraph's, and otherwise
        the `RunContext`. A later or keyword-only parameter needs just the name. It keeps a value that a
        `partial` binds, and its own default, unless that is `None` beside LangGraph's annotation.

        - A fan-out payload for this node must be an instance of `input_schema`, if that is given.
        - `retry_policy` is a `RetryPolicy`, or a list in which the first match decides. The wait between
          attempts ends early when the run stops. `runtime.execution_info.node_attempt` counts from 1. What an
          attempt pushes, as with `push_message`, is written only if it succeeds, but a `@task` that has
          finished keeps its result.
        - An attempt that outlasts `timeout` fails with `NodeTimeoutError`. It is seconds, a `timedelta` or a
          `TimeoutPolicy`. For an `idle_timeout`, progress is `runtime.heartbeat()`, and under
          `refresh_on="auto"` also a pushed write, a custom chunk, a `@task` call or any LangChain callback.
        - A failure that is not retried goes to `error_handler(state, error)`, whose result is the node's.
        - With an `executor`, `fn` runs there, and all else stays with the run.
        - With `defer`, the node runs once, after the first step that leads to no other node. `Send`s neither
          hold it back nor are deferred, so to wait for a fan-out, draw the edge from the worker. It changes
          how edges are stored, so rename the node when you change it on a graph that has threads.
        - With a `cache_policy`, an input that the graph's cache knows gets the earlier writes and routes. A
          hit has `{"cached": true}` on its `start` event, and asks no question again. Only `recursion_limit`
          ends a cycle of hits. A task that fails or pauses is not cached. Entries are filed under the names
          of the function and the node, so after changing either, call `inner.clear_cache([name])`, and give
          graphs that differ a cache each.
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

        `input` maps the state or payload to the child's input. By default that is the fields that both have,
        except a `None` that was never set. A payload without fields needs an `input`. `output` maps the
        child's whole result to an update, and should return only the new part of a reduced field. The other
        keywords are those of `add_node`. A retry starts the child afresh.

        Without an `output`, what the child's nodes wrote to `writes` becomes this node's update:

        | The field has a reducer in | The parent gets |
        |---|---|
        | Both graphs | Each of the child's writes, in order |
        | The child alone, or neither | The child's final value, once, even if it equals the old one |
        | The parent alone | The child's last write, less what `input` passed in from the parent's state |

        - An `Overwrite` comes back as one that includes the child's later writes. A message keeps its id, and
          the removal of one that the parent never had is left out.
        - An edit of the paused child, through `inner.update_state(task.state.config, ...)`, counts as its
          write.
        - Where several writes to a field cannot be joined, the `updates` chunk is a list with a dict for
          each.
        - A GraphARC child spends the parent's iterations too, and its own budget also holds. If it has async
          nodes, the parent is async.
        - The child's own saver gives way to the parent's. One that is compiled with `checkpointer=True`
          remembers between calls, and so needs both `input` and `output`.

        A LangGraph child keeps no record of its writes, so they are worked out from its input and its result.
        So are those of a child whose checkpoints were deleted, or written by release 0.2.0. An `output`
        avoids the limits of that:

        - A write that leaves a field as it was passed in is not seen.
        - If no write to the reducer explains a change, as after an `Overwrite`, it is a `StateTypeError`.
        - Under `durability="exit"`, or after pruning, the parent's present state stands in for the child's
          input. So a resume should not also update a field in `writes`.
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
        thread_budget: Budget | None = None,
    ) -> CompiledGraphARC:
        """Check the graph and make it runnable. With a `checkpointer`, its threads are stored.

        - With `engine="auto"`, each run takes the direct engine if that can serve it, and else LangGraph.
          With `"direct"`, a run that it cannot serve is a `ValueError` that says why.
        - A call on a thread that another run has will `"wait"` up to `busy_timeout` seconds, `"reject"` with
          a `ThreadBusyError`, or `"cancel"` that run, as `on_busy` says.
        - `thread_budget` bounds each thread over all its runs. Its spend is stored with the thread after each
          model call, in the checkpoint namespace `__grapharc_spend__`. Only runs under a `thread_budget`
          count.
        - The other keywords are those of LangGraph's `compile`, but for the next two.

        A thread of an older `version` goes once through `migrate(values, from_version)`, which returns its
        new values. `renamed_nodes` maps old names to new ones.

        - Paused subgraphs keep their progress, and finished tasks do not run again. The writes of those tasks
          are in the values that `migrate` gets, and so are seen by their unfinished siblings.
        - Fan-out payloads and the state of paused subgraphs are not migrated, and `renamed_nodes` does not
          reach into a subgraph. `get_state` shows a thread as it is stored.
        - Resuming at a node, a worker or a half-arrived join that no longer exists is a `ThreadVersionError`
          that names it. New input drops them. A join forgets its arrivals if its list of sources is changed
          or reordered.
        - A stored field that the state class no longer has gives a warning, and is carried forward until
          `migrate` drops it.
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
        access = ThreadAccess(on_busy, busy_timeout, checked_thread_budget(thread_budget, saver))
        upgrade = Upgrade(migrate, dict(renamed_nodes or {}))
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
