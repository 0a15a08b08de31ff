"""Spans as plain data, noted where there is no SDK and sent where there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    get_current_span,
    set_span_in_context,
)

from grapharc.observe._live.spans import Tracer


@dataclass(eq=False)
class RecordedSpan:
    name: str
    kind: SpanKind
    parent: "RecordedSpan | SpanContext"
    attributes: dict[str, Any]
    start_time: int
    end_time: int | None = None
    error: str | None = None


class RecordingTracer:
    def __init__(self) -> None:
        self._records: list[RecordedSpan] = []

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Mapping[str, Any] | None = None,
        *,
        start_time: int | None = None,
    ) -> Span:
        above = get_current_span(context)
        parent = above.record if isinstance(above, _RecordingSpan) else above.get_span_context()
        record = RecordedSpan(name, kind, parent, dict(attributes or {}), start_time or time_ns())
        self._records.append(record)
        return _RecordingSpan(above.get_span_context(), record)

    def recorded(self) -> list[RecordedSpan]:
        """Each after its parent. They are copies, since a thread that the body left may still be at work."""
        copies: dict[Any, RecordedSpan] = {}
        for record in tuple(self._records):
            parent = copies[record.parent] if isinstance(record.parent, RecordedSpan) else record.parent
            copies[record] = replace(
                record,
                parent=parent,
                attributes=record.attributes.copy(),
                end_time=record.end_time or time_ns(),
            )
        return list(copies.values())


class _RecordingSpan(NonRecordingSpan):
    """It has no id yet. To another tracer it stands for the nearest span above it that has one."""

    def __init__(self, context: SpanContext, record: RecordedSpan) -> None:
        super().__init__(context)
        self.record = record

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.record.attributes.update(attributes)

    def set_attribute(self, key: str, value: Any) -> None:
        self.record.attributes[key] = value

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        if isinstance(status, Status) and not status.is_ok:
            self.record.error = status.description or ""

    def end(self, end_time: int | None = None) -> None:
        self.record.end_time = end_time or time_ns()


def send(records: Sequence[RecordedSpan], tracer: Tracer, node: Context) -> None:
    sent: dict[RecordedSpan, Span] = {}
    node_span = get_current_span(node)
    for record in records:
        if isinstance(record.parent, RecordedSpan):
            parent = sent[record.parent]
        elif record.parent.span_id == node_span.get_span_context().span_id:
            parent = node_span
        else:
            parent = NonRecordingSpan(record.parent)
        span = sent[record] = tracer.start_span(
            record.name,
            set_span_in_context(parent, node),
            record.kind,
            record.attributes,
            start_time=record.start_time,
        )
        if record.error is not None:
            span.set_status(Status(StatusCode.ERROR, record.error))
        span.end(record.end_time)
