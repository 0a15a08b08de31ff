"""One run's ledger: it writes the trace, and sees to it that every `start` gets one ending."""

from __future__ import annotations

from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

from langgraph.constants import START

from grapharc._engines.progress import Progress
from grapharc._errors import safe_repr
from grapharc._execution.context import RunContext
from grapharc._execution.enclosure import enclosing_threads, noted_threads
from grapharc._execution.spans import ABANDONED, NodeSpan, RoutingSpan
from grapharc._graph.routes import Destinations
from grapharc._limits.cancellation import CancelScope
from grapharc._limits.deadline import Deadline, TaskDeadlines
from grapharc._limits.metering import MeterCallbackHandler, current_handler
from grapharc._state.isolation import Copies
from grapharc._state.strict import InvalidState
from grapharc._stopwatch import current_stopwatch
from grapharc.observe.trace import TailRecorder, TraceRecorder

# What a subgraph shares with the run whose node it is: its stop and its semaphores.
_for_subgraphs: ContextVar[tuple[CancelScope, dict[int, Any]]] = ContextVar("grapharc_for_subgraphs")


class Run:
    progress: Progress | None = None
    # For strict state: input that came from an instance of the state class, and the latest valid state.
    trusted: dict[str, Any] | None = None
    settled: dict[str, Any] | None = None

    def __init__(self, ctx: RunContext, trace: TraceRecorder | None, destinations: Destinations) -> None:
        self.ctx = ctx
        self.meter = meter = ctx.meter
        self.handler = MeterCallbackHandler(meter)
        self.timed = meter.remaining_seconds() is not None
        self.task_deadlines = TaskDeadlines(Deadline(meter, "")) if self.timed else None
        self.trace = trace
        self.destinations = destinations
        self.closed = False
        self.stop = CancelScope()
        self._enclosing = enclosing_threads()
        self.copies = Copies()
        self.is_profiled = current_stopwatch.get() is not None
        # Whoever takes an entry out writes its ending, so that is written once.
        self.unfinished: dict[NodeSpan | RoutingSpan, bool] = {}
        # The subgraphs whose topology is on the trace. One of many workers writes it.
        self.drawn: set[str] = set()
        # The semaphores of each executor that the run's nodes use, by its `id`.
        self.semaphores: dict[int, Any] = {}
        # For strict state: each node of the current step, with the fields that it wrote.
        self.writers: list[tuple[str, Collection[str]]] = []

    def prepare_node_context(self) -> None:
        """An engine calls this in the context that a node's own is copied from, and not a router's."""
        current_handler.set(self.handler)
        _for_subgraphs.set((self.stop, self.semaphores))
        if self._enclosing:
            noted_threads.set(self._enclosing)

    def refuse_step(self, invalid: InvalidState) -> Exception:
        """Trace a step that would leave invalid state, and give the error for it."""
        nodes = sorted({node for node, fields in self.writers if not set(fields).isdisjoint(invalid.fields)})
        who = (
            f"node{'s' * (len(nodes) > 1)} {', '.join(map(repr, nodes))}"
            if nodes
            else "the step being resumed"
        )
        error = invalid.blaming(who)
        self.emit(nodes[0] if nodes else START, "error", self.ctx.next_step(), error=str(error))
        return error

    def label(self, node: str) -> str:
        return node

    def join_parent(self) -> None:
        """For a subgraph, from inside its parent's node."""
        outer, self.semaphores = _for_subgraphs.get()
        self.stop.outer = outer
        outer.subgraphs.add(self.stop)
        if outer.halted:
            outer.halt()

    def is_stopping(self) -> bool:
        return self.closed or self.stop.is_stopping()

    def emit(
        self,
        node: str,
        phase: str,
        step: int,
        delta: dict[str, Any] | None = None,
        duration_ms: float | None = None,
        tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
        error: str | None = None,
    ) -> None:
        if self.trace is not None:
            ctx = self.ctx
            self.trace.event(
                run_id=ctx.run_id,
                graph=ctx.graph,
                node=node,
                phase=phase,
                step=step,
                thread_id=ctx.thread_id,
                attempt=ctx.attempt,
                state_delta=delta,
                duration_ms=duration_ms,
                tokens=tokens,
                cost_usd=cost_usd,
                model=model,
                error=error,
            )

    def lacks_ending(self, step: int) -> bool:
        """After an interrupted write, only the file can say whether it went through. A pipe cannot."""
        ctx, trace = self.ctx, self.trace
        if not (isinstance(trace, TraceRecorder) and trace.path.is_file()):
            return False
        ours = (ctx.thread_id, ctx.attempt, step)
        events = TailRecorder(trace.path).read_events(ctx.run_id)
        return all(e.phase == "start" for e in events if (e.thread_id, e.attempt, e.step) == ours)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        """End the nodes that the run leaves behind on their threads. Their writes go nowhere."""
        self.closed = True
        if self.stop.outer is not None:
            self.stop.outer.subgraphs.discard(self.stop)
        if self.progress is not None:
            self.progress.close()
        for unfinished in list(self.unfinished):
            unfinished.end("error", error=f"{ABANDONED}: {safe_repr(cause)}")
