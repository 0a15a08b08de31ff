"""Exporting a run as spans. Only `OTelSpanExporter` needs OpenTelemetry, and only once it is built."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from grapharc._errors import GraphARCError
from grapharc.observe._replay import ReplayedRun, Source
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
    "SpanExporter",
    "export_run",
    "to_spans",
]

TRACER_NAME = "grapharc"


class OTelUnavailable(ImportError, GraphARCError):
    """An `OTelSpanExporter` was asked for, and OpenTelemetry is not installed."""


@runtime_checkable
class SpanExporter(Protocol):
    """Takes the spans of a run, each after its parent."""

    def export(self, spans: Sequence[Span]) -> None: ...


class NullSpanExporter:
    """Discards spans."""

    def export(self, spans: Sequence[Span]) -> None:
        pass


class ListSpanExporter:
    """Gathers spans in `self.spans`."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def export(self, spans: Sequence[Span]) -> None:
        self.spans.extend(spans)


class OTelSpanExporter:
    """Sends spans, with their recorded times, to a tracer: the given one, a provider's, or the global one."""

    def __init__(
        self, tracer: Tracer | None = None, *, tracer_provider: TracerProvider | None = None
    ) -> None:
        try:
            from opentelemetry import trace
        except ImportError as error:
            raise OTelUnavailable(
                "exporting to OpenTelemetry needs opentelemetry-sdk, which the extra grapharc[otel] installs"
            ) from error
        if tracer is None:
            tracer = (trace if tracer_provider is None else tracer_provider).get_tracer(TRACER_NAME)
        self._api = trace
        self._tracer = tracer

    def export(self, spans: Sequence[Span]) -> None:
        api = self._api
        contexts: dict[str | None, Context] = {}
        for span in spans:
            sent = self._tracer.start_span(
                span.name,
                context=contexts.get(span.parent_id),
                start_time=span.start_unix_nano,
                attributes=span.attributes,
            )
            contexts[span.span_id] = api.set_span_in_context(sent)
            if span.status == "ok":
                sent.set_status(api.Status(api.StatusCode.OK))
            elif span.status == "error":
                sent.set_status(api.Status(api.StatusCode.ERROR, span.error or "error"))
            sent.end(end_time=span.end_unix_nano)


def export_run(
    source: Source | ReplayedRun, run_id: str | None = None, *, exporter: SpanExporter | None = None
) -> list[Span]:
    """Hand a run's spans to `exporter` in one call, and return them."""
    spans = to_spans(source, run_id)
    if exporter is not None:
        exporter.export(spans)
    return spans
