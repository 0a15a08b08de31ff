"""The spans of runs and nodes."""

from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, attach, get_current
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.trace import set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from grapharc.observe._live import spans
from grapharc.observe._live.model_calls import ModelCalls, current_calls, model_handler, watch_models
from grapharc.observe._live.recording import RecordedSpan, RecordingTracer, send
from grapharc.observe._live.spans import Tracer
from grapharc.observe._observer import Ending, Failure, enclosing_observer

_PROPAGATOR = CompositePropagator([TraceContextTextMapPropagator(), W3CBaggagePropagator()])


class Tracing:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def start_run(self, facts: Mapping[str, Any]) -> "_Run":
        return _Run(self.tracer, facts)


class _Scope(Tracing):
    """The code of a node, a router or a remote body, with a span current and its model calls watched."""

    def __init__(self, tracer: Tracer, context: Context, shared: Mapping[str, Any]) -> None:
        super().__init__(tracer)
        self.context = context
        self.shared = shared
        self._calls = ModelCalls(tracer, shared)
        self._outer = get_current(), enclosing_observer.get(), current_calls.get(), model_handler.get()
        attach(context)
        enclosing_observer.set(self)
        watch_models(self._calls)

    def leave(self, failure: Failure | None = None) -> None:
        # A run that stops ends its nodes from another context, where `detach` would log an error.
        if enclosing_observer.get() is self:
            context, observer, calls, handler = self._outer
            attach(context)
            enclosing_observer.set(observer)
            current_calls.set(calls)
            model_handler.set(handler)
        self._calls.close(failure)


class _Run:
    """Its span is current only in its nodes and routers, so the reader of a stream never finds it so."""

    def __init__(self, tracer: Tracer, facts: Mapping[str, Any]) -> None:
        self._tracer = tracer
        self._shared = spans.own(facts) | spans.known({"gen_ai.conversation.id": facts["thread_id"]})
        workflow = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": facts["graph"]}
        self._span = tracer.start_span(
            f"invoke_workflow {facts['graph']}", attributes=self._shared | workflow
        )
        self._context = set_span_in_context(self._span)

    def start_node(self, name: str, step: int) -> "_Node":
        return _Node(
            self._tracer, name, self._context, self._shared | spans.own({"node": name, "step": step})
        )

    def enter_router(self) -> Callable[[], None]:
        return _Scope(self._tracer, self._context, self._shared).leave

    def end(self, ending: Ending) -> None:
        spans.end(self._span, spans.own(ending.facts), ending.failure)


class _Node(_Scope):
    def __init__(self, tracer: Tracer, name: str, run: Context, attributes: Mapping[str, Any]) -> None:
        self._span = tracer.start_span(name, run, attributes=attributes)
        super().__init__(tracer, set_span_in_context(self._span, run), attributes)

    def end(self, ending: Ending) -> None:
        self.leave(ending.failure)
        spans.end(self._span, spans.own(ending.facts), ending.failure)

    def for_worker(self) -> "_Worker":
        headers: dict[str, str] = {}
        _PROPAGATOR.inject(headers, self.context)
        return _Worker(headers, self.shared)

    def adopt(self, observed: list[RecordedSpan]) -> None:
        send(observed, self.tracer, self.context)


class _Worker:
    """It needs no SDK. Spans are noted there, and the run's own tracer sends them."""

    def __init__(self, headers: dict[str, str], shared: Mapping[str, Any]) -> None:
        self._headers = headers
        self._shared = shared

    def start(self) -> Callable[[], list[RecordedSpan]]:
        tracer = RecordingTracer()
        scope = _Scope(tracer, _PROPAGATOR.extract(self._headers, Context()), self._shared)

        def stop() -> list[RecordedSpan]:
            scope.leave()
            return tracer.recorded()

        return stop
