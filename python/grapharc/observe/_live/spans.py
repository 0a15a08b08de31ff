"""What the spans of runs, nodes and model calls have in common."""

from collections.abc import Mapping
from typing import Any, Protocol

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, Status, StatusCode

from grapharc.observe._observer import Failure


class Tracer(Protocol):
    """The part of OpenTelemetry's that is used here."""

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Mapping[str, Any] | None = None,
        *,
        start_time: int | None = None,
    ) -> Span: ...


def known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def own(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes for which the semantic conventions have no name."""
    return {f"grapharc.{name}": value for name, value in facts.items() if value is not None}


def end(span: Span, attributes: Mapping[str, Any], failure: Failure | None) -> None:
    """The status of a success stays unset, as OpenTelemetry asks of a library."""
    span.set_attributes(attributes)
    if failure is not None:
        span.set_attribute("error.type", failure.kind)
        span.set_status(Status(StatusCode.ERROR, failure.text))
    span.end()
