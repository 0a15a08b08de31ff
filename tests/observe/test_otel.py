import sys
import time

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from grapharc.observe import (
    ListSpanExporter,
    OTelSpanExporter,
    OTelUnavailable,
    SpanExportError,
    export_run,
    to_spans,
)
from tests.support.events import Memory, event, topology

START = 1_767_225_600_123_000_000


def test_the_sdk_receives_the_tree():
    trace = Memory(
        topology(nodes=["a"]),
        event("a", "start", 1),
        event("a:model", "model", 2, model="m", tokens=3),
        event("a", "end", 1, duration_ms=1.5, tokens=3, state_delta={"n": 1, "items": [1], "none": None}),
        event("b", "error", 3, error="boom"),
        event("c", "start", 4),
        event("c", "interrupt", 4),
    )
    received = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(received))

    export_run(trace, "r", exporter=OTelSpanExporter(tracer_provider=provider))

    root, a, call, b, c = spans = received.get_finished_spans()
    assert [span.name for span in spans] == ["g", "a", "a:model", "b", "c"]
    assert [span.parent for span in spans] == [None, root.context, a.context, root.context, root.context]
    assert (a.start_time, a.end_time, root.end_time) == (START, START + 1_500_000, START + 1_500_000)
    assert [span.status.status_code for span in (root, a, b, c)] == [
        StatusCode.ERROR,
        StatusCode.OK,
        StatusCode.ERROR,
        StatusCode.UNSET,
    ]
    assert b.status.description == "boom"
    assert [a.attributes[f"grapharc.delta.{key}"] for key in ("n", "items", "none")] == [1, "[1]", "None"]
    assert call.attributes["grapharc.model"] == "m"
    assert c.attributes["grapharc.interrupted"] is True
    assert root.instrumentation_scope.name == "grapharc"


def test_ids_stay_unique_when_steps_repeat():
    exporter = ListSpanExporter()
    export_run(Memory(*(event("n", "end", graph=graph) for graph in "ghi")), "r", exporter=exporter)
    assert [span.span_id for span in exporter.spans] == ["r:run", "r:1:1", "r:1:1#2", "r:1:1#3"]


def test_unusable_times():
    spans = to_spans(
        Memory(event("a", "end", ts="soon"), event("b", "end", 2, duration_ms=float("nan"))), "r"
    )
    assert [(span.name, span.duration_ns) for span in spans] == [("g", 0), ("b", 0)]
    assert to_spans(Memory(event("a", "end", ts="soon")), "r") == []


def test_a_missing_sdk_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(OTelUnavailable, match="opentelemetry-sdk"):
        OTelSpanExporter()


class Slow(InMemorySpanExporter):
    def export(self, spans):
        time.sleep(0.002)
        return super().export(spans)


class Silent(SpanProcessor):
    def force_flush(self, timeout_millis=None):
        pass


@pytest.mark.parametrize("given", ["tracer", "tracer_provider"])
@pytest.mark.parametrize("queue_size", [1, 16])
def test_a_small_queue_drops_nothing(given, queue_size):
    received, provider = Slow(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(Silent())
    provider.add_span_processor(BatchSpanProcessor(received, queue_size, max_export_batch_size=queue_size))
    exporter = OTelSpanExporter(**{given: provider.get_tracer("t") if given == "tracer" else provider})

    export_run(Memory(*(event("n", "end", step) for step in range(1, 100))), "r", exporter=exporter)

    assert len(received.get_finished_spans()) == 100
    provider.shutdown()


def test_a_provider_that_is_shut_down_is_an_error():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(InMemorySpanExporter()))
    provider.shutdown()
    with pytest.raises(SpanExportError, match="after 0 of 2 spans"):
        export_run(Memory(event("n", "end")), "r", exporter=OTelSpanExporter(tracer_provider=provider))


def test_spans_name_their_models(collector):
    small, big = ({"model": name, "input_tokens": 3, "output_tokens": 1} for name in ("small", "big"))
    trace = Memory(
        event("old", "error", 1, model="small", error="boom"),
        event("one", "end", 2, calls=[small, small]),
        event("two", "end", 3, calls=[small, big, {"model": None, "estimated": True}]),
    )
    export_run(trace, "r", exporter=OTelSpanExporter(tracer_provider=collector.provider))

    old, one, two = (collector.one(name).attributes for name in ("old", "one", "two"))
    assert old["grapharc.model"] == old["gen_ai.response.model"] == one["gen_ai.response.model"] == "small"
    assert (one["gen_ai.usage.input_tokens"], one["gen_ai.usage.output_tokens"]) == (6, 2)
    assert (two["grapharc.models"], two["grapharc.estimated"]) == (("small", "big"), True)
