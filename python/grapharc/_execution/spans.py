"""Work of a traced run that has begun, and is owed exactly one ending."""

from time import perf_counter
from typing import Any

from langgraph.errors import GraphInterrupt

from grapharc._errors import NodeDeadlineExceeded, describe, safe_repr
from grapharc._execution.resumption import questions_in
from grapharc._execution.run_trace import ABANDONED, RunTrace
from grapharc._limits.budget import UsageScope

# What can be raised into the runtime's own code: by a signal, or by an enclosing node's deadline.
_INTERRUPTS = (KeyboardInterrupt, SystemExit, NodeDeadlineExceeded)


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
            trace.emit(self.node, phase, self.step, delta, milliseconds, tokens, cost, model, error, details)
        except _INTERRUPTS as interrupt:
            if trace.lacks_ending(self.step):
                milliseconds, error = (perf_counter() - self._began) * 1000, safe_repr(interrupt)
                trace.emit(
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
            step = self.trace.ctx.next_step()
            try:
                self.trace.emit(self.node, "late", step, tokens=tokens, cost_usd=cost, model=self._model())
            except _INTERRUPTS:
                if self.trace.lacks_ending(step):
                    self.trace.emit(
                        self.node, "late", step, tokens=tokens, cost_usd=cost, model=self._model()
                    )
                raise
