"""One run's ledger: it writes the trace, and sees to it that every `start` gets one ending."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import cached_property
from time import perf_counter
from typing import Any

from langgraph.constants import END, START

from grapharc.observe.trace import TailRecorder, TraceRecorder
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.isolation import Copies
from grapharc.runtime.contract.routes import Destinations
from grapharc.runtime.contract.stops import Stop
from grapharc.runtime.contract.strict import InvalidState
from grapharc.runtime.deadline import Deadline, TaskDeadlines
from grapharc.runtime.enclosure import enclosing_threads, noted_threads
from grapharc.runtime.errors import NodeDeadlineExceeded, safe_repr
from grapharc.runtime.meter import Scope
from grapharc.runtime.progress import Progress
from grapharc.runtime.usage import MeterCallbackHandler, current_handler

_ABANDONED = "abandoned when the run stopped"
# What can be raised into the runtime's own code: by a signal, or by an enclosing node's deadline.
_INTERRUPTS = (KeyboardInterrupt, SystemExit, NodeDeadlineExceeded)

_current_stop: ContextVar[Stop] = ContextVar("grapharc_stop")


class Run:
    progress: Progress | None = None
    _outer_stop: Stop | None = None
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
        self.stop = Stop()
        self._enclosing = enclosing_threads()
        self.copies = Copies()
        # Whoever takes an entry out writes its ending, so that is written once.
        self.unfinished: dict[Execution | Routing, bool] = {}

    def prepare_node_context(self) -> None:
        """An engine calls this in the context that a node's own is copied from, and not a router's."""
        current_handler.set(self.handler)
        _current_stop.set(self.stop)
        if self._enclosing:
            noted_threads.set(self._enclosing)

    @cached_property
    def drawn(self) -> set[str]:
        """The subgraphs whose topology is on the trace. One of many workers writes it."""
        return set()

    @cached_property
    def writers(self) -> list[tuple[str, Collection[str]]]:
        """For strict state: each node of the current step, with the fields that it wrote."""
        return []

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

    def stop_with_parent(self) -> None:
        """For a subgraph, from inside its parent's node."""
        self._outer_stop = outer = _current_stop.get()
        outer.subgraphs.add(self.stop)
        if outer.halted:
            outer.halt()

    def is_stopping(self) -> bool:
        return self.closed or self.stop.halted or self.stop.error is not None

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
        if self._outer_stop is not None:
            self._outer_stop.subgraphs.discard(self.stop)
        if self.progress is not None:
            self.progress.close()
        for unfinished in list(self.unfinished):
            unfinished.end("error", error=f"{_ABANDONED}: {safe_repr(cause)}")


class SubgraphRun(Run):
    """A child's run on its parent's trace. Its nodes are named `parent/child`, and each `start` gives
    the step of the parent's node. Their tokens are on their own events, and not again on the parent's.
    """

    def __init__(
        self,
        ctx: RunContext,
        parent: Execution,
        destinations: Destinations,
        topology: Callable[[], dict[str, Any]],
    ) -> None:
        super().__init__(ctx, parent.run.trace, destinations)
        self._parent = parent
        self.drawn = parent.run.drawn
        self._prefix = f"{parent.run.label(parent.node)}/"
        if ctx.graph not in self.drawn:
            self.drawn.add(ctx.graph)
            super().emit("topology", "topology", 0, self._labelled(topology()))

    def label(self, node: str) -> str:
        return self._prefix + node

    def _labelled(self, topology: dict[str, Any]) -> dict[str, Any]:
        def label(names: Any) -> Any:
            if isinstance(names, list):
                return list(map(label, names))
            return names if names in (START, END) else self.label(names)

        edges = [[label(source), label(target), kind] for source, target, kind in topology.pop("edges")]
        return {key: label(names) for key, names in topology.items()} | {
            "edges": edges,
            "parent": self._prefix[:-1],
        }

    def emit(
        self, node: str, phase: str, step: int, delta: dict[str, Any] | None = None, *args: Any, **fields: Any
    ) -> None:
        link = {"parent_step": self._parent.step} if phase == "start" else delta
        super().emit(self.label(node), phase, step, link, *args, **fields)


class Routing:
    """A router or a dispatcher at work. It appears on the trace only if it fails."""

    __slots__ = ("_run", "_source")

    def __init__(self, run: Run, source: str) -> None:
        self._run = run
        self._source = source
        run.unfinished[self] = True

    def leave(self) -> bool:
        return self._run.unfinished.pop(self, False)

    def end(self, phase: str, *, error: str) -> None:
        if self.leave():
            self._run.emit(self._source, phase, self._run.ctx.next_step(), error=error)


class Execution(Scope):
    """A node of a traced run, between its `start` and its ending."""

    def __init__(self, run: Run, node: str, step: int) -> None:
        Scope.__init__(self, run.meter, run.handler)
        self.run = run
        self.node = node
        self.step = step
        self._began = perf_counter()
        run.unfinished[self] = True
        run.emit(node, "start", step)
        self._began = perf_counter()

    def end(
        self, phase: str, delta: dict[str, Any] | None = None, left: float = 0, *, error: str | None = None
    ) -> None:
        """`left` is when the body returned, if that was before now."""
        run = self.run
        # No call lies between here and the second `try`, so no interrupt or other thread comes between.
        try:
            del run.unfinished[self]
        except KeyError:
            self.report_late_spend()
            return
        tokens, cost = self.tokens, self.cost_usd
        self.reported = (tokens, cost or 0.0)
        if run.closed:
            phase, delta, error = "error", None, error or _ABANDONED
        try:
            milliseconds = ((left or perf_counter()) - self._began) * 1000
            model = self._model() if self.models else None
            run.emit(self.node, phase, self.step, delta, milliseconds, tokens, cost, model, error)
        except _INTERRUPTS as interrupt:
            if run.lacks_ending(self.step):
                milliseconds, error = (perf_counter() - self._began) * 1000, safe_repr(interrupt)
                run.emit(
                    self.node, "error", self.step, None, milliseconds, tokens, cost, self._model(), error
                )
            raise

    def _model(self) -> str | None:
        return self.models[0] if len(self.models) == 1 else None

    def report_late_spend(self) -> None:
        """The node has its ending, but a model call that was under way still costs."""
        earlier_tokens, earlier_cost = self.reported or (0, 0.0)
        if tokens := self.tokens - earlier_tokens:
            cost = None if self.cost_usd is None else self.cost_usd - earlier_cost
            self.reported = (self.tokens, self.cost_usd or 0.0)
            step = self.run.ctx.next_step()
            try:
                self.run.emit(self.node, "late", step, tokens=tokens, cost_usd=cost, model=self._model())
            except _INTERRUPTS:
                if self.run.lacks_ending(step):
                    self.run.emit(self.node, "late", step, tokens=tokens, cost_usd=cost, model=self._model())
                raise
