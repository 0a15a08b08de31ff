"""Writing traces, and everything that is read from them."""

from grapharc.observe.replay import replay
from grapharc.observe.trace import TraceEvent, TraceReadError, TraceRecorder, load_events

__all__ = ["TraceEvent", "TraceReadError", "TraceRecorder", "load_events", "replay"]
