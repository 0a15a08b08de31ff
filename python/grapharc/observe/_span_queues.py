"""Keeps the queues of the OpenTelemetry SDK from overflowing. A full one drops spans, and only logs that."""

from typing import Any

# Of the SDK's batches, by default. It is also the guess for a queue inside a processor of another kind.
_BATCH_SIZE = 512


class SpanQueues:
    """Those behind a tracer. One that is not the SDK's has none."""

    def __init__(self, tracer: Any) -> None:
        # The SDK has no public way to list its processors, or to ask for a queue's size.
        tracer = getattr(tracer, "_tracer", tracer)
        processor = getattr(tracer, "span_processor", None)
        self._processors = [] if processor is None else _leaves(processor)
        # The other half is for the program's own spans.
        self.room = max(1, min([_BATCH_SIZE, *(_capacity(each) // 2 for each in self._processors)]))

    def flush(self) -> bool:
        """Wait until they are empty. A processor of the user's own may answer None."""
        return all(each.force_flush() is not False for each in self._processors)


def _leaves(processor: Any) -> list[Any]:
    members = getattr(processor, "_span_processors", None)
    return [processor] if members is None else [leaf for member in members for leaf in _leaves(member)]


def _capacity(processor: Any) -> int:
    """The size moved into a helper in release 1.34."""
    size = getattr(getattr(processor, "_batch_processor", None), "_max_queue_size", None)
    return int(size or getattr(processor, "max_queue_size", _BATCH_SIZE))
