"""One run's ledger: it writes the trace, and sees to it that every `start` gets one ending."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.routes import Destinations
from grapharc.runtime.errors import safe_repr
from grapharc.runtime.meter import Scope, current_scope
from grapharc.runtime.usage import MeterCallbackHandler, current_handler

_ABANDONED = "abandoned when the run stopped"


class Run:
    __slots__ = ("closed", "ctx", "destinations", "meter", "spares", "timed", "trace", "unfinished")

    def __init__(self, ctx: RunContext, trace: TraceRecorder | None, destinations: Destinations) -> None:
        self.ctx = ctx
        self.meter = ctx.meter
        self.timed = ctx.meter.budget.max_seconds is not None
        self.trace = trace
        self.destinations = destinations
        self.closed = False
        # The latest copy of the state that was handed out, for the next copy to reuse.
        self.spares: list[Any] = []
        # Whoever takes an entry out writes its ending, so that is written once.
        self.unfinished: dict[Execution | Routing, bool] = {}

    def emit(self, node: str, phase: str, step: int, **fields: Any) -> None:
        if self.trace is not None:
            ctx = self.ctx
            self.trace.event(
                run_id=ctx.run_id,
                thread_id=ctx.thread_id,
                attempt=ctx.attempt,
                graph=ctx.graph,
                node=node,
                phase=phase,
                step=step,
                **fields,
            )

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        """End the nodes that the run leaves behind on their threads. Their writes go nowhere."""
        self.closed = True
        for unfinished in list(self.unfinished):
            unfinished.end("error", error=f"{_ABANDONED}: {safe_repr(cause)}")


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


class Execution:
    """One node's time between its `start` and its ending, with its model calls metered."""

    __slots__ = ("_began", "_handler", "_node", "_reported", "_resets", "_run", "_scope", "_step", "_took")

    def __init__(self, run: Run, node: str, step: int) -> None:
        self._run = run
        self._node = node
        self._step = step
        self._handler = handler = MeterCallbackHandler(run.meter)
        self._scope = scope = Scope(run.meter, handler)
        if run.trace is not None:
            self._took: float | None = None
            self._reported = (0, 0.0)
            self._began = perf_counter()
            run.unfinished[self] = True
            run.emit(node, "start", step)
        self._resets = current_scope.set(scope), current_handler.set(handler)

    def leave_body(self) -> None:
        if self._run.trace is not None:
            self._took = perf_counter() - self._began
        scope_reset, handler_reset = self._resets
        current_handler.reset(handler_reset)
        current_scope.reset(scope_reset)

    def end(self, phase: str, *, delta: dict[str, Any] | None = None, error: str | None = None) -> None:
        run = self._run
        if run.trace is None:
            return
        tokens, cost, models = self._scope.tokens, self._handler.cost_usd, self._handler.models
        model = models[0] if len(models) == 1 else None
        if not run.unfinished.pop(self, False):
            self._report_late_spend(tokens, cost, model)
            return
        if run.closed and error is None:
            # It was just starting on its thread when the run ended the others.
            phase, delta, error = "error", None, _ABANDONED
        self._reported = (tokens, cost or 0.0)
        seconds = perf_counter() - self._began if self._took is None else self._took
        run.emit(
            self._node,
            phase,
            self._step,
            state_delta=delta,
            duration_ms=seconds * 1000,
            tokens=tokens,
            cost_usd=cost,
            model=model,
            error=error,
        )

    def _report_late_spend(self, tokens: int, cost: float | None, model: str | None) -> None:
        """An abandoned node has its ending, but a model call that was under way still costs."""
        earlier_tokens, earlier_cost = self._reported
        if tokens != earlier_tokens:
            cost = None if cost is None else cost - earlier_cost
            step = self._run.ctx.next_step()
            self._run.emit(
                self._node, "late", step, tokens=tokens - earlier_tokens, cost_usd=cost, model=model
            )
