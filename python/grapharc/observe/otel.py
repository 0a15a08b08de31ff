"""Runs as spans, live or from a trace. OpenTelemetry is imported only by a call that needs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from grapharc._errors import GraphARCError
from grapharc.observe import _observer
from grapharc.observe._replay import ReplayedRun, Source
from grapharc.observe._span_queues import SpanQueues
from grapharc.observe._spans import Span, to_spans

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Tracer, TracerProvider

__all__ = [
    "TRACER_NAME",
    "ListSpanExporter",
    "NullSpanExporter",
    "OTelSpanExporter",
    "OTelUnavailable",
    "Span",
    "SpanExportError",
    "SpanExporter",
    "export_run",
    "instrument",
    "to_spans",
    "uninstrument",
]

TRACER_NAME = "grapharc"
"""The instrumentation scope of the spans."""

# What a stored span's attributes are called in the semantic conventions.
_GEN_AI_NAMES = {
    "grapharc.model": "gen_ai.response.model",
    "grapharc.input_tokens": "gen_ai.usage.input_tokens",
    "grapharc.output_tokens": "gen_ai.usage.output_tokens",
}


class OTelUnavailable(ImportError, GraphARCError):
    """`instrument()` or an `OTelSpanExporter` was asked for, and OpenTelemetry is not installed."""


class SpanExportError(GraphARCError):
    """A span processor was shut down or could not empty its queue, so further spans would have been lost."""


def instrument(tracer_provider: TracerProvider | None = None) -> None:
    """Turn on OpenTelemetry spans for each run that starts from now on, and for its nodes and model calls.

    They go to `tracer_provider`, or to the global provider, which may be set later. A second call replaces
    the first. Raises `OTelUnavailable` if the `otel` extra is not installed.

    A run's span is `invoke_workflow GRAPH`, a node's has the node's name, and a model call's is `chat MODEL`.
    No span has a prompt, a reply or a write, and a failed call's has only the class of its error. A worker on
    an executor needs no SDK, since its spans are sent by the run. A planner's own calls have no span.

    Live spans never make a run wait, so a fan-out of thousands can overflow a batch processor's queue. Raise
    its `max_queue_size` for those.
    """
    api = _trace_api()
    from grapharc.observe._live import Tracing

    _observer.install(Tracing(api.get_tracer(TRACER_NAME, tracer_provider=tracer_provider)))


def uninstrument() -> None:
    """Undo `instrument()`. A run that has begun keeps its spans to the end."""
    _observer.install(None)


def _trace_api() -> Any:
    try:
        from opentelemetry import trace
    except ImportError as error:
        raise OTelUnavailable(
            "sending spans to OpenTelemetry needs opentelemetry-sdk, which the extra grapharc[otel] installs"
        ) from error
    return trace


@runtime_checkable
class SpanExporter(Protocol):
    """Takes the spans of a run, each after its parent."""

    def export(self, spans: Sequence[Span]) -> None:
        """Take the spans of one run."""


class NullSpanExporter:
    """Discards spans."""

    def export(self, spans: Sequence[Span]) -> None:
        """Do nothing."""


class ListSpanExporter:
    """Gathers spans in `self.spans`."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def export(self, spans: Sequence[Span]) -> None:
        """Append them to `self.spans`."""
        self.spans.extend(spans)


class OTelSpanExporter:
    """Sends spans, with their recorded times, to a tracer: the given one, a provider's, or the global one.

    It waits for the provider's processors as it goes, so that a batch processor's queue drops no span.
    `export` raises `SpanExportError` if one of them is shut down or cannot be flushed.
    """

    def __init__(
        self, tracer: Tracer | None = None, *, tracer_provider: TracerProvider | None = None
    ) -> None:
        trace = _trace_api()
        if tracer is None:
            tracer = (trace if tracer_provider is None else tracer_provider).get_tracer(TRACER_NAME)
        self._api = trace
        self._tracer = tracer

    def export(self, spans: Sequence[Span]) -> None:
        """Send them, and wait until the processors have taken all."""
        api, queues = self._api, SpanQueues(self._tracer)
        contexts: dict[str | None, Context] = {}
        for number, span in enumerate(spans):
            if number % queues.room == 0:
                _flush(queues, number, len(spans))
            sent = self._tracer.start_span(
                span.name,
                context=contexts.get(span.parent_id),
                start_time=span.start_unix_nano,
                attributes=_with_gen_ai_names(span.attributes),
            )
            contexts[span.span_id] = api.set_span_in_context(sent)
            if span.status == "ok":
                sent.set_status(api.Status(api.StatusCode.OK))
            elif span.status == "error":
                sent.set_status(api.Status(api.StatusCode.ERROR, span.error or "error"))
            sent.end(end_time=span.end_unix_nano)
        _flush(queues, len(spans), len(spans))


def _flush(queues: SpanQueues, handed_over: int, total: int) -> None:
    if not queues.flush():
        raise SpanExportError(
            f"a span processor is shut down or did not flush in time, after {handed_over} of {total} spans "
            "were handed to it; export the run again with a working provider"
        )


def _with_gen_ai_names(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes | {name: attributes[ours] for ours, name in _GEN_AI_NAMES.items() if ours in attributes}


def export_run(
    source: Source | ReplayedRun, run_id: str | None = None, *, exporter: SpanExporter | None = None
) -> list[Span]:
    """Hand a run's spans to `exporter` in one call, and return them."""
    spans = to_spans(source, run_id)
    if exporter is not None:
        exporter.export(spans)
    return spans
