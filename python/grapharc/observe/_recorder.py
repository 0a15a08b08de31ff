"""The recorders: one that writes and reads a trace, and one that only watches it."""

import inspect
import operator
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from types import MethodType
from typing import Any

from grapharc import _core
from grapharc._names import public_module
from grapharc.observe._audit import is_outside_run
from grapharc.observe._event import TraceEvent, _jsonable, rendered_delta
from grapharc.observe._redacting import Redact, redacted
from grapharc.observe.reader import read_leniently, read_strictly

# Under a millisecond of scanning.
_QUICK_SCAN_BYTES = 256 * 1024

# The fields of a `TraceEvent` from `run_id` to `error`, and then a dict of the later ones if it has any.
EventValues = tuple[Any, ...]

# A recorder, and the event that its `record` need not redact a second time.
_just_redacted: ContextVar[tuple[object, object]] = ContextVar("grapharc_just_redacted", default=(None, None))


@public_module("grapharc.observe.trace")
class TraceRecorder:
    """Appends events to a JSON Lines file and reads them back.

    Threads may share a recorder, and recorders in any number of processes may share a file.
    A subclass that appends to `self.path` by itself holds `self._lock` while it does.
    With `audit`, each run also gets a `run_start` event with its input, and a `run_end` with its outcome.

    `redact` is called with each event before it is written, as a dict of the JSON data of its line, and
    returns the dict to write. It may edit the one that it is given. If it raises or returns no event, a
    warning is logged, and only the event's ids, names, times and costs are written.
    """

    audit = False
    _redact: Redact | None = None

    def __init__(
        self, path: str | os.PathLike[str], *, audit: bool = False, redact: Redact | None = None
    ) -> None:
        if not (redact is None or callable(redact)):
            raise TypeError(f"redact must be a function of an event's dict, got {type(redact).__name__}")
        self.audit = bool(audit)
        self._redact = redact
        self._bind_to_file(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def _bind_to_file(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock: AbstractContextManager[object] = threading.Lock()
        self._appender = _core.TraceAppender()
        self._thread_index = _core.ThreadIndex()
        _recorders[id(self)] = self

    def event(
        self,
        *,
        run_id: str,
        graph: str,
        node: str,
        phase: str,
        step: int,
        thread_id: str | None = None,
        attempt: int = 1,
        state_delta: dict[str, Any] | None = None,
        duration_ms: float | None = None,
        tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
        error: str | None = None,
        **details: Any,
    ) -> None:
        """Record an event that happens now. No value in `state_delta` can make this fail.

        `details` are the fields of `TraceEvent` that follow `error`.
        """
        if details and (unknown := details.keys() - _DETAIL_NAMES):
            raise TypeError(f"event() got an unexpected keyword argument {min(unknown)!r}")
        values = (
            run_id,
            thread_id,
            attempt,
            graph,
            node,
            phase,
            step,
            state_delta,
            duration_ms,
            tokens,
            cost_usd,
            model,
            error,
        )
        # Only an override of `record` could tell that no `TraceEvent` was built.
        if details:
            self._record_values((*values, details))
        elif self._redact is None and type(self).record is _RECORD and "record" not in self.__dict__:
            self._append_values(values)
        else:
            self._record_values(values)

    def _append_values(self, values: EventValues) -> None:
        appended = self._appender.append_event(self.path, self._lock, values)
        if appended is False:
            self._record_values(values)
        elif appended is not True:
            self._append_to_stream(appended)

    def _record_values(self, values: EventValues) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        fields, details = _named(values)
        fields["state_delta"] = rendered_delta(fields["state_delta"])
        fields |= {name: _jsonable(value) for name, value in details.items()}
        event = TraceEvent(ts=now, **fields)
        if self._redact is None:
            self.record(event)
            return
        # Here already, since an override of `record` may send the event elsewhere.
        token = _just_redacted.set((self, event := redacted(event, self._redact)))
        try:
            self.record(event)
        finally:
            _just_redacted.reset(token)

    def record(self, event: TraceEvent) -> None:
        """Append `event` as one line, which has reached the operating system on return."""
        if self._redact is not None and any(map(operator.is_not, _just_redacted.get(), (self, event))):
            event = redacted(event, self._redact)
        line = _core.encode_event(event)
        # An event can be changed after it is validated, and one bad line fails every strict read.
        TraceEvent.model_validate_json(line)
        if not self._appender.append(self.path, self._lock, line):
            self._append_to_stream(line)

    def _append_to_stream(self, line: bytes) -> None:
        # A pipe or a device may block for ever. Python's own I/O lets threads and signals through.
        try:
            with self._lock, open(self.path, "ab") as stream:
                stream.write(line)
        except OSError as error:
            if error.errno is not None:
                error.filename = os.fspath(self.path)
            raise

    def thread_summary(self, thread_id: str) -> tuple[int, int]:
        """The highest step and the highest attempt of a thread, or `(0, 0)` for a new one.

        Each call reads only what has been appended since the last.
        """
        if not isinstance(thread_id, str):
            return 0, 0
        return self._thread_index.summary(self.path, thread_id)

    def summary_may_block(self) -> bool:
        """Whether an event loop should leave `thread_summary` to a worker thread."""
        if not _is_bound(self.thread_summary, _THREAD_SUMMARY, self):
            return True
        return self._thread_index.lags(self.path, _QUICK_SCAN_BYTES)

    def read_events(self, run_id: str | None = None) -> list[TraceEvent]:
        """The events in file order, of one run if `run_id` is given.

        Raises `TraceReadError` for a line that is not an event, whichever run it belongs to.
        """
        return read_strictly(self.path, run_id)

    def run_ids(self) -> list[str]:
        """The ids of the runs, by first appearance."""
        return list(dict.fromkeys(event.run_id for event in self.read_events() if not is_outside_run(event)))


@public_module("grapharc.observe.trace")
class TailRecorder(TraceRecorder):
    """A read-only view of a trace that something else may be writing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._bind_to_file(path)

    def record(self, event: TraceEvent) -> None:
        """Refuse, with `RuntimeError`."""
        raise RuntimeError(f"cannot record to {self.path}: a TailRecorder is read-only")

    def read_events(self, run_id: str | None = None) -> list[TraceEvent]:
        """The events on whole, sound lines. Empty if the file cannot be read."""
        return read_leniently(self.path, run_id)


def load_events(
    source: TraceRecorder | str | os.PathLike[str], run_id: str | None = None
) -> list[TraceEvent]:
    """The events that a recorder gives, or those of a strict read of a path."""
    if isinstance(source, str | os.PathLike):
        return read_strictly(Path(source), run_id)
    return source.read_events(run_id)


def event_writer(recorder: TraceRecorder) -> Callable[[EventValues], None]:
    """`recorder.event` for values in a tuple. It is only called if it, or `record`, is overridden."""
    if _is_bound(recorder.event, _EVENT, recorder) and _is_bound(recorder.record, _RECORD, recorder):
        return recorder._append_values if recorder._redact is None else recorder._record_values

    def write(values: EventValues) -> None:
        fields, details = _named(values)
        if details:
            fields |= {name: value for name, value in details.items() if takes_keyword(recorder.event, name)}
        recorder.event(**fields)

    return write


def redacted_error(recorder: object, run_id: str, graph: str, node: str, error: str) -> str:
    """As the recorder's `redact` would have it, for an error's text that goes elsewhere."""
    if not isinstance(recorder, TraceRecorder) or recorder._redact is None:
        return error
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    event = TraceEvent(ts=now, run_id=run_id, graph=graph, node=node, phase="error", step=0, error=error)
    return redacted(event, recorder._redact).error or ""


def _named(values: EventValues) -> tuple[dict[str, Any], dict[str, Any]]:
    details = values[-1] if len(values) > len(_FIELD_NAMES) else {}
    return dict(zip(_FIELD_NAMES, values, strict=False)), details


def takes_keyword(function: Callable[..., object], keyword: str) -> bool:
    """An override that was written for 0.1.7 may name just the fields that it had."""
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


# Taken now, so that a later patch of the class counts as an override.
_EVENT = TraceRecorder.event
_RECORD = TraceRecorder.record
_THREAD_SUMMARY = TraceRecorder.thread_summary
_NAMES = tuple(TraceEvent.model_fields)
_FIELD_NAMES, _DETAIL_NAMES = _NAMES[1 : _NAMES.index("error") + 1], _NAMES[_NAMES.index("error") + 1 :]

# By id, because a subclass need not be hashable.
_recorders: weakref.WeakValueDictionary[int, TraceRecorder] = weakref.WeakValueDictionary()


def _is_bound(method: object, function: object, instance: object) -> bool:
    return type(method) is MethodType and method.__func__ is function and method.__self__ is instance


def _reset_in_child() -> None:
    """Let go of the parent's file positions, and of locks held by threads that were not forked."""
    _core.close_trace_files()
    for recorder in _recorders.values():
        recorder._thread_index = _core.ThreadIndex()
        fresh = threading.Lock()
        # A lock of another kind is a subclass's own business.
        if type(recorder._lock) is type(fresh):
            recorder._lock = fresh


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
