"""The audit trail: a file with one JSON event on each line."""

from grapharc.observe._event import TraceEvent, _jsonable
from grapharc.observe._recorder import TailRecorder, TraceRecorder, load_events
from grapharc.observe.reader import TraceReadError

__all__ = ["TailRecorder", "TraceEvent", "TraceReadError", "TraceRecorder", "_jsonable", "load_events"]
