"""A node as it was declared."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import Any, get_args, get_origin

from langgraph.types import CachePolicy, Command, RetryPolicy

from grapharc._callables import is_async, return_annotation
from grapharc._graph.bodies import Body
from grapharc._langgraph.cache import UNNAMED
from grapharc._limits.timeout import TimeoutOption, time_limits
from grapharc._state.views import Reads, View

Retry = RetryPolicy | Sequence[RetryPolicy] | None
ErrorHandler = Callable[[Any, Exception], Any]


class GraphNode:
    # Gives the LangGraph graph that this node runs, if it is a subgraph that is stored.
    inner: Callable[[], Any] | None = None
    # What runs it, if its result is read by other rules than ours.
    runner_class: Callable[..., Any] | None = None
    # Unlike its `retry_policies`, these cover its routers too, and an engine applies them.
    task_retries: Sequence[RetryPolicy] = ()
    # How many steps of its task's run the body is, for callbacks.
    body_steps = 1
    # For its config and its callbacks.
    metadata: Mapping[str, Any] | None = None
    # LangGraph's `TracePolicy`, which says what tracers record of its input and its output.
    trace_policy: Any = None
    # That subgraph's `GraphSpec`, if it is one of ours.
    child_spec: Any = None
    # In a `StateGraph` an error handler is a node: the name of this one's, and the function if this is one.
    handler_node: str | None = None
    handles_with: Callable[..., Any] | None = None

    def __init__(
        self,
        name: str,
        body: Body,
        *,
        writes: frozenset[str],
        input_schema: Any,
        view: View,
        timeout: TimeoutOption = None,
        retry_policy: Retry = None,
        error_handler: ErrorHandler | None = None,
        executor: Executor | None = None,
        defer: bool = False,
        cache_policy: CachePolicy[Any] | None = None,
        cache_name: str = UNNAMED,
    ) -> None:
        # As the trace shows it.
        self.name = name
        self.who = f"node {name!r}"
        self.body = body
        self.writes = writes
        self.input_schema = input_schema
        self.view = view
        self.timeout = time_limits(timeout, self.who)
        self.retry_policies = (
            [retry_policy] if isinstance(retry_policy, RetryPolicy) else list(retry_policy or ())
        )
        self.error_handler = error_handler
        self.executor = executor
        self.defer = defer
        self.cache_policy = cache_policy
        # Its function's part of the namespace that its writes are cached in.
        self.cache_name = cache_name
        self._check_options()
        # A remote worker gives an async body a loop of its own, so any entry point can wait for it.
        self.body_can_await = executor is not None or body.acall is not None
        has_async_handler = error_handler is not None and is_async(error_handler)
        self.can_await = self.body_can_await or has_async_handler
        # Whether only the async entry points can run it.
        self.is_async = (executor is None and body.call is None) or has_async_handler

    def _check_options(self) -> None:
        if not all(isinstance(policy, RetryPolicy) for policy in self.retry_policies):
            raise TypeError(f"the retry_policy of {self.who} must be LangGraph's RetryPolicy, or several")
        if not isinstance(self.cache_policy, CachePolicy | None):
            raise TypeError(f"the cache_policy of {self.who} must be LangGraph's CachePolicy")
        if not (self.error_handler is None or callable(self.error_handler)):
            raise TypeError(f"the error_handler of {self.who} must be callable")
        if not (self.executor is None or isinstance(self.executor, Executor)):
            raise TypeError(
                f"the executor of {self.who} must be a concurrent.futures.Executor, such as a Dask "
                f"client's get_executor(); got {type(self.executor).__name__}"
            )
        if self.executor is not None and self.timeout is not None and self.timeout.idle is not None:
            raise ValueError(
                f"{self.who} runs on an executor, from where the run sees no progress; "
                "give it a run_timeout in place of the idle_timeout"
            )

    @cached_property
    def reads(self) -> Reads | None:
        """None if it needs every field. A remote body is sent a whole instance."""
        if self.body.reads_in is not None:
            return self.body.reads_in(self.view)
        has_two_forms = self.body.call is not None and self.body.acall is not None
        return None if self.executor or has_two_forms else self.view.reads_of(self.body.function)

    @property
    def has_policies(self) -> bool:
        return bool(self.retry_policies) or self.error_handler is not None

    def annotated_targets(self) -> list[str]:
        return _annotated_targets(self.body.function)

    @cached_property
    def handler_targets(self) -> list[str]:
        """Where its error handler says that it may go."""
        handler = self.error_handler or self.handles_with
        return [] if handler is None else list(dict.fromkeys(_annotated_targets(handler)))


def _annotated_targets(fn: Callable[..., Any]) -> list[str]:
    """The names in a return annotation of `Command[Literal[...]]`, which may be part of a union."""
    annotation = return_annotation(fn)
    commands = (each for each in (annotation, *get_args(annotation)) if get_origin(each) is Command)
    return [name for each in commands for name in get_args(get_args(each)[0]) if isinstance(name, str)]
