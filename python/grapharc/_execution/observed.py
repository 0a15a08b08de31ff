"""A run that has an observer, which hears of each start and ending that a trace would get."""

import sys
from collections.abc import Callable
from typing import Any, cast

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from grapharc._errors import BudgetExceeded, describe
from grapharc._execution.context import RunContext
from grapharc._execution.run import Run
from grapharc._execution.run_trace import ABANDONED, RunTrace
from grapharc._execution.spans import RoutingSpan
from grapharc._graph.routes import Destinations
from grapharc._limits.cancellation import TaskSkipped
from grapharc._state.isolation import Isolation
from grapharc.observe._observer import Ending, Failure, NodeObserver, Observer, RunObserver, current_observer
from grapharc.observe._pairing import ENDING_PHASES
from grapharc.observe.trace import TraceRecorder


def new_run(ctx: RunContext, trace: RunTrace | None, destinations: Destinations, isolation: Isolation) -> Run:
    if (observer := current_observer()) is None:
        return Run(ctx, trace, destinations, isolation)
    return ObservedRun(observer, ctx, trace or UnrecordedTrace(ctx), destinations, isolation)


class _NoRecorder:
    def event(self, **fields: Any) -> None:
        pass


class UnrecordedTrace(RunTrace):
    """For a run with no trace file, whose observer is still owed an ending for each start."""

    def __init__(self, ctx: RunContext) -> None:
        super().__init__(ctx, cast(TraceRecorder, _NoRecorder()))
        self._write = lambda values: None


class ObservedRun(Run):
    def __init__(self, observer: Observer, ctx: RunContext, trace: RunTrace, *args: Any) -> None:
        super().__init__(ctx, trace, *args)
        names = ("run_id", "graph", "thread_id", "attempt", "engine")
        self._observer = observer.start_run({name: getattr(ctx, name) for name in names})
        self._nodes = _Nodes(self._observer, trace.label(""))
        trace.listen(self._nodes.on_event)

    def routing_span(self, trace: RunTrace, source: str) -> RoutingSpan:  # type: ignore[override]
        return _ObservedRoutingSpan(trace, source, self._observer.enter_router())

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        try:
            super().__exit__(kind, cause, traceback)
        except BaseException as instead:
            self._observer.end(self._ending(instead))
            raise
        self._observer.end(self._ending(cause))

    def _ending(self, cause: BaseException | None) -> Ending:
        # A subgraph may share its parent's meter.
        facts = {"tokens": self.meter.tokens} if self.cancel_scope.outer is None else {}
        if isinstance(cause, GeneratorExit | TaskSkipped):
            return Ending(facts | {"abandoned": True})
        if cause is None or isinstance(cause, GraphBubbleUp):
            has_paused = self._nodes.has_paused or isinstance(cause, GraphInterrupt)
            return Ending({**facts, "interrupted": has_paused or None})
        return Ending(facts, Failure(type(cause).__qualname__, describe(cause)))


class _Nodes:
    """Follows a run's events. It does not refer to the run, which is freed without the cycle collector."""

    def __init__(self, observer: RunObserver, prefix: str) -> None:
        self._observer = observer
        self._prefix = prefix
        self._running: dict[int, NodeObserver] = {}
        self.has_paused = False

    def on_event(self, values: tuple[Any, ...]) -> None:
        node, phase, step, _, duration_ms, tokens, cost_usd, _, error = values[4:13]
        name = node.removeprefix(self._prefix)
        if phase == "start":
            self._running[step] = self._observer.start_node(name, step)
        elif phase in ENDING_PHASES:
            observer = self._running.pop(step, None)
            if observer is None and duration_ms is None:
                # A node that was refused, or a router, has a failure and no start.
                observer = self._observer.start_node(name, step)
            if phase == "interrupt":
                self.has_paused = True
            if observer is not None:
                facts = {"tokens": tokens, "cost_usd": cost_usd, "interrupted": phase == "interrupt" or None}
                observer.end(Ending(facts, None if error is None else Failure(_kind_of(error), error)))


class _ObservedRoutingSpan(RoutingSpan):
    __slots__ = ("_leave_router",)

    def __init__(self, trace: RunTrace, source: str, leave_router: Callable[[], None]) -> None:
        super().__init__(trace, source)
        self._leave_router = leave_router

    def leave(self) -> bool:
        self._leave_router()
        return super().leave()


def _kind_of(error: str) -> str:
    """An event has only the text. Unless the runtime ended the node, its exception is being handled."""
    if error.startswith(ABANDONED):
        return "abandoned"
    if error.startswith("budget: "):
        return BudgetExceeded.__name__
    return type(sys.exception()).__qualname__
