"""Work of a traced run that has begun, and is owed exactly one ending."""

from threading import RLock
from time import perf_counter
from typing import Any

from langgraph.errors import GraphInterrupt

from grapharc._errors import NodeDeadlineExceeded, describe, safe_repr
from grapharc._execution.resumption import questions_in
from grapharc._execution.run_trace import ABANDONED, RunTrace
from grapharc._limits.budget import USD_PLACES, UsageScope
from grapharc._limits.model_call import corrections

# What can be raised into the runtime's own code: by a signal, or by an enclosing node's deadline.
_INTERRUPTS = (KeyboardInterrupt, SystemExit, NodeDeadlineExceeded)
# Calls that end at once on several threads must not report the same spend.
_late_lock = RLock()


class RoutingSpan:
    """A router or a dispatcher at work. It appears on the trace only if it fails."""

    __slots__ = ("_source", "_trace")

    def __init__(self, trace: RunTrace, source: str) -> None:
        self._trace = trace
        self._source = source
        trace.unfinished[self] = True

    def leave(self) -> bool:
        return self._trace.unfinished.pop(self, False)

    def fail(self, error: BaseException) -> None:
        if not isinstance(error, GraphInterrupt):
            self.end("error", error=describe(error))

    def end(self, phase: str, *, error: str) -> None:
        if self.leave():
            self._trace.emit(self._source, phase, self._trace.ctx.next_step(), error=error)


class NodeSpan(UsageScope):
    """A node of a traced run, between its `start` and its ending."""

    # Where it has routed, if it is an error handler.
    goto: list[str] | None = None
    # The entries for its model calls that are on the trace.
    _traced: list[dict[str, Any]] | None = None

    def __init__(self, trace: RunTrace, reporter: object, node: str, step: int) -> None:
        UsageScope.__init__(self, trace.ctx.meter, reporter)
        self.trace = trace
        self.node = node
        self.step = step
        self._began = perf_counter()
        trace.unfinished[self] = True
        if (resumption := trace.resumption) is None:
            trace.emit(node, "start", step)
        else:
            trace.start_resumed(node, step, resumption)
        self._began = perf_counter()

    def pause(self, raised: GraphInterrupt) -> None:
        if (outcome := self.trace.outcome) is not None:
            outcome.note_question(self.node)
        self.end("interrupt", details={"questions": questions_in(raised.args[0]) or None})

    def end(
        self,
        phase: str,
        delta: dict[str, Any] | None = None,
        left: float = 0,
        *,
        error: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        """`left` is when the body returned, if that was before now."""
        trace = self.trace
        # No call lies between here and the second `try`, so no interrupt or other thread comes between.
        try:
            del trace.unfinished[self]
        except KeyError:
            self.report_late_spend()
            return
        tokens, cost = self.tokens, self.cost_usd
        self.reported = (tokens, cost or 0.0)
        if trace.closed:
            phase, delta, error, details = "error", None, error or ABANDONED, None
        try:
            milliseconds = ((left or perf_counter()) - self._began) * 1000
            model = self._model() if self.models else None
            if self.goto and phase == "end":
                details = {"goto": self.goto}
            if (self.calls or self.remote_calls) and (calls := self._untraced_calls()):
                details = details | calls if details else calls
            trace.emit(self.node, phase, self.step, delta, milliseconds, tokens, cost, model, error, details)
        except _INTERRUPTS as interrupt:
            if trace.lacks_ending(self.step):
                milliseconds, error = (perf_counter() - self._began) * 1000, safe_repr(interrupt)
                self._traced = None
                model, calls = self._model(), self._untraced_calls()
                trace.emit(
                    self.node, "error", self.step, None, milliseconds, tokens, cost, model, error, calls
                )
            raise

    def _model(self) -> str | None:
        return self.models[0] if len(self.models) == 1 else None

    def _untraced_calls(self) -> dict[str, Any] | None:
        traced, self._traced = self._traced, (entries := self.entries())
        news = corrections(traced, entries) if traced else entries
        return {"calls": news} if news else None

    def report_late_spend(self) -> None:
        """The node has its ending, but a model call that was under way still costs, or is corrected."""
        with _late_lock:
            earlier_tokens, earlier_cost = self.reported or (0, 0.0)
            tokens, cost = self.tokens, self.cost_usd
            if (tokens, cost or 0.0) == (earlier_tokens, earlier_cost):
                return
            self.reported, calls = (tokens, cost or 0.0), self._untraced_calls()
        cost = None if cost is None else round(cost - earlier_cost, USD_PLACES)
        spend = (tokens - earlier_tokens, cost, self._model(), None, calls)
        step = self.trace.ctx.next_step()
        try:
            self.trace.emit(self.node, "late", step, None, None, *spend)
        except _INTERRUPTS:
            if self.trace.lacks_ending(step):
                self.trace.emit(self.node, "late", step, None, None, *spend)
            raise


class RoutingSpend(NodeSpan):
    """The model calls of a router or a dispatcher. Its node has ended, so each is a `late` event."""

    reported: tuple[int, float] | None = (0, 0.0)

    def __init__(self, trace: RunTrace, reporter: object, node: str) -> None:
        UsageScope.__init__(self, trace.ctx.meter, reporter)
        self.trace = trace
        self.node = node
