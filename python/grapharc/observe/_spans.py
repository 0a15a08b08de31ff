"""A run as a tree of spans, in no vendor's format."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any, Literal

from pydantic import BaseModel, Field

from grapharc._names import public_module
from grapharc.observe._audit import during_run
from grapharc.observe._replay import NodeExecution, ReplayedRun, Source, as_run
from grapharc.observe._values import unix_nanos
from grapharc.observe.trace import TraceEvent


@public_module("grapharc.observe.otel")
class Span(BaseModel):
    """A run, an execution or a sub-event, placed in time."""

    name: str
    span_id: str
    parent_id: str | None = None
    start_unix_nano: int
    end_unix_nano: int
    attributes: dict[str, Any] = Field(default_factory=dict)
    status: Literal["unset", "ok", "error"] = "unset"
    error: str | None = None

    @property
    def duration_ns(self) -> int:
        """The time from its start to its end."""
        return self.end_unix_nano - self.start_unix_nano


def to_spans(source: Source | ReplayedRun, run_id: str | None = None) -> list[Span]:
    """The spans of a run, each after its parent. What has no readable timestamp is left out.

    The run is the root. Executions and orphans are its children, and sub-events are their execution's.
    Attributes start with `grapharc.`, and include a node's writes as `grapharc.delta.KEY`. An interrupted
    execution has no status, and has `grapharc.interrupted`.
    """
    run = as_run(source, run_id)
    times = [time for event in during_run(run.events) if (time := unix_nanos(event.ts)) is not None]
    if not times:
        return []
    root_id = f"{run.run_id}:run"
    below = list(_descendants(run, root_id))
    root = Span(
        name=run.graph,
        span_id=root_id,
        start_unix_nano=min(times),
        end_unix_nano=max(times + [span.end_unix_nano for span in below]),
        attributes=_attributes(
            run_id=run.run_id,
            graph=run.graph,
            thread_id=run.thread_id or run.run_id,
            nodes=len(run.path),
            tokens=run.tokens,
            termination_reason=run.termination_reason or "",
        ),
        status="error" if run.errors else "ok",
    )
    return [root, *below]


class _SpanIds:
    """Ids made of a step and an attempt. Steps can repeat in a run, so a repeat gets `#2`, `#3` and so on."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._uses: Counter[str] = Counter()

    def take(self, *parts: object) -> str:
        wanted = ":".join(map(str, (self._run_id, *parts)))
        while uses := self._uses[wanted]:
            self._uses[wanted] += 1
            wanted = f"{wanted}#{uses + 1}"
        self._uses[wanted] = 1
        return wanted


def _descendants(run: ReplayedRun, root_id: str) -> Iterator[Span]:
    ids = _SpanIds(run.run_id)
    span_ids: dict[int | None, str] = {}
    for position, (execution, parent) in enumerate(zip(run.executions, run.parent_positions(), strict=True)):
        if span := _execution_span(run, execution, span_ids.get(parent, root_id), ids):
            span_ids[position] = span.span_id
            yield span
            yield from _event_spans(execution.sub_events, span.span_id, ids)
    yield from _event_spans(
        [each for each in run.orphan_sub_events if each.phase != "topology"], root_id, ids
    )


def _execution_span(run: ReplayedRun, execution: NodeExecution, parent_id: str, ids: _SpanIds) -> Span | None:
    if (start := unix_nanos(execution.started_at)) is None:
        return None
    return Span(
        name=execution.node,
        span_id=ids.take(execution.step, execution.attempt),
        parent_id=parent_id,
        start_unix_nano=start,
        end_unix_nano=start + _nanos(execution.duration_ms),
        attributes=_attributes(
            execution.state_delta,
            run_id=run.run_id,
            graph=run.graph,
            node=execution.node,
            step=execution.step,
            attempt=execution.attempt,
            tokens=execution.tokens,
            cost_usd=execution.cost_usd,
            interrupted=execution.interrupted or None,
            **_model_fields(run.ending_of(execution)),
        ),
        status="error" if execution.error else "ok" if execution.ok else "unset",
        error=execution.error,
    )


def _event_spans(events: list[TraceEvent], parent_id: str, ids: _SpanIds) -> Iterator[Span]:
    for event in events:
        if (start := unix_nanos(event.ts)) is None:
            continue
        yield Span(
            name=event.node,
            span_id=ids.take(event.step, event.attempt, event.phase),
            parent_id=parent_id,
            start_unix_nano=start,
            end_unix_nano=start + _nanos(event.duration_ms),
            attributes=_attributes(
                event.state_delta,
                run_id=event.run_id,
                graph=event.graph,
                node=event.node,
                phase=event.phase,
                step=event.step,
                attempt=event.attempt,
                thread_id=event.thread_id,
                tokens=event.tokens,
                cost_usd=event.cost_usd,
                **_model_fields(event),
            ),
            status="error" if event.error else "ok",
            error=event.error,
        )


def _model_fields(event: TraceEvent | None) -> dict[str, Any]:
    """The `model` that an event names, or its `models` if there are several, and its calls' usage."""
    if event is None:
        return {}
    calls = event.calls or ()
    names = (event.model, *(call.get("model") for call in calls))
    models = list(dict.fromkeys(name for name in names if isinstance(name, str)))
    fields: dict[str, Any] = {"models": models} if len(models) > 1 else {"model": next(iter(models), None)}
    for key in ("input_tokens", "output_tokens"):
        if counts := [call[key] for call in calls if isinstance(call.get(key), int)]:
            fields[key] = sum(counts)
    return fields | {"estimated": any(call.get("estimated") for call in calls) or None}


def _nanos(milliseconds: float | None) -> int:
    nanos = (milliseconds or 0.0) * 1e6
    return int(nanos) if isfinite(nanos) else 0


def _attributes(delta: Mapping[str, Any] | None = None, /, **fields: object) -> dict[str, Any]:
    """The fields that are set, and the delta. OpenTelemetry takes neither `None` nor nested values."""
    written = {
        f"grapharc.delta.{key}": value if isinstance(value, str | int | float) else repr(value)
        for key, value in (delta or {}).items()
    }
    # The SDK keeps the last 128 by default, and a wide delta must not push out the fields.
    return written | {f"grapharc.{name}": value for name, value in fields.items() if value is not None}
