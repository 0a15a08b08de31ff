"""What the nodes and routers of one run share."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from langgraph.errors import GraphBubbleUp, InvalidUpdateError
from pydantic import ValidationError

from grapharc._errors import CONTRACT_ERRORS, BudgetExceeded, GraphARCError
from grapharc._execution.context import RunContext
from grapharc._execution.enclosure import enclosing_threads, noted_threads
from grapharc._execution.run_trace import RunTrace
from grapharc._execution.spans import RoutingSpan
from grapharc._graph.routes import Destinations
from grapharc._limits.cancellation import CancelScope
from grapharc._limits.deadline import Deadline, TaskDeadlines
from grapharc._limits.metering import MeterCallbackHandler, current_handler
from grapharc._locks.holder import Holder, enclosing_holders
from grapharc._state.copies import Copies, References
from grapharc._state.isolation import COPYING, Isolation
from grapharc._state.masked_errors import raise_as_it_is
from grapharc._state.secrets import Secrets
from grapharc._stopwatch import current_stopwatch

# What a subgraph shares with the run whose node it is: its context, cancel scope, semaphores and holder.
_for_subgraphs: ContextVar[tuple[RunContext, CancelScope, dict[int, Any], Holder | None]] = ContextVar(
    "grapharc_for_subgraphs"
)


def enclosing_context() -> RunContext | None:
    """That of the run from one of whose nodes this is called."""
    shared = _for_subgraphs.get(None)
    return shared and shared[0]


class Run:
    # Its hold on its thread, or that of the run which it is a subgraph of.
    holder: Holder | None = None
    # Whether the metadata of its checkpoints has its id.
    names_checkpoints = False
    routing_span = RoutingSpan

    def __init__(
        self,
        ctx: RunContext,
        trace: RunTrace | None,
        destinations: Destinations,
        secrets: Secrets,
        isolation: Isolation = COPYING,
    ) -> None:
        self.ctx = ctx
        self.meter = meter = ctx.meter
        self.handler = MeterCallbackHandler(meter)
        self.limits_spend = meter.limits_spend
        self.timed = meter.remaining_seconds() is not None
        self.task_deadlines = TaskDeadlines(Deadline(meter, "")) if self.timed else None
        self.trace = trace
        self.destinations = destinations
        self.secrets = secrets if trace is None else trace.secrets
        self.closed = False
        self.cancel_scope = CancelScope()
        self._enclosing = enclosing_threads()
        self.isolation = isolation
        self.copies = Copies() if isolation.copies else References()
        self.is_profiled = current_stopwatch.get() is not None
        # That of each executor which the run's nodes use, by its `id`.
        self.semaphores: dict[int, Any] = {}

    def stores_in(self, saver: Any) -> None:
        self._enclosing = (*self._enclosing, (saver, str(self.ctx.thread_id)))

    def prepare_node_context(self) -> None:
        """An engine calls this in the context that a node's own is copied from, and not a router's."""
        current_handler.set(self.handler)
        _for_subgraphs.set((self.ctx, self.cancel_scope, self.semaphores, self.holder))
        if self.holder is not None:
            enclosing_holders.set((*enclosing_holders.get(), self.holder))
        if self._enclosing:
            noted_threads.set(self._enclosing)

    def join_parent(self) -> None:
        """For a subgraph, from inside its parent's node."""
        _, outer, self.semaphores, self.holder = _for_subgraphs.get()
        self.cancel_scope.outer = outer
        outer.subgraphs.add(self.cancel_scope)
        if outer.halted:
            outer.halt()

    def stop(self, error: BaseException) -> None:
        """From any thread. Nothing more starts, and the run raises `error`."""
        self.cancel_scope.fail(error)
        self.cancel_scope.halt()
        # A stream that has lost its thread between two reads may never be read or closed.
        if self.trace is not None and self.holder is not None and self.holder.is_evicted:
            self.trace.end_run(error)

    def is_stopping(self) -> bool:
        return self.closed or self.cancel_scope.is_stopping()

    def trace_error(self, node: str, error: str, step: int | None = None) -> None:
        """For a failure that belongs to no span."""
        step = step or self.ctx.next_step()
        if self.trace is not None:
            self.trace.emit(node, "error", step, error=error)

    def hide_secrets(self, error: BaseException, states: Callable[[], Iterable[Any]]) -> None:
        """Before `error` is traced. It may quote any of the `states` that its node or router has seen."""
        if not isinstance(error, Exception) or isinstance(error, GraphBubbleUp | BudgetExceeded):
            return
        if isinstance(error, (*CONTRACT_ERRORS, InvalidUpdateError)):
            self.secrets.hide_in(error, *states())
        elif self.trace is not None or self.secrets.fields:
            self.secrets.hide_on_trace(error, *states())

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        self.closed = True
        self.copies.close()
        if self.cancel_scope.outer is not None:
            self.cancel_scope.outer.subgraphs.discard(self.cancel_scope)
        shown = cause
        if cause is not None and isinstance(cause, ValidationError | GraphARCError):
            shown = self.secrets.masked_error(cause)
        elif isinstance(cause, Exception) and not isinstance(cause, GraphBubbleUp) and self.secrets.fields:
            # It may come from between the nodes, as a reducer's does.
            self.secrets.hide_on_trace(cause)
        if self.trace is not None:
            self.trace.close(shown)
        if shown is not None and shown is not cause:
            raise_as_it_is(shown)
