"""The real OpenTelemetry SDK, with its batch processor, and what arrives through it."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from grapharc.observe import instrument, uninstrument


class Collector:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(BatchSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def spans(self):
        self.provider.force_flush()
        return self._exporter.get_finished_spans()

    def named(self, name):
        return sorted((span for span in self.spans() if span.name == name), key=lambda span: span.start_time)

    def one(self, name):
        (span,) = self.named(name)
        return span

    def paths(self):
        """Each span's name after those of its ancestors. A parent that did not arrive is a KeyError."""
        by_id = {(span.context.trace_id, span.context.span_id): span for span in self.spans()}

        def path(span):
            parent = span.parent and by_id[span.parent.trace_id, span.parent.span_id]
            return f"{path(parent)} > {span.name}" if parent else span.name

        return sorted(map(path, by_id.values()))

    def errors(self):
        failed = [span for span in self.spans() if span.status.status_code is StatusCode.ERROR]
        return sorted((span.name, span.attributes["error.type"]) for span in failed)


@pytest.fixture
def collector(caplog):
    """Spans are on. The SDK and LangChain only log a misuse, so any such line fails the test."""
    collector = Collector()
    instrument(collector.provider)
    yield collector
    uninstrument()
    collector.provider.shutdown()
    logged = caplog.get_records("call")
    assert not [one.getMessage() for one in logged if one.name.startswith(("opentelemetry", "grapharc"))]
    assert not [one.getMessage() for one in logged if "ModelCallHandler" in one.getMessage()]
