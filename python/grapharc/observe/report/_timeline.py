"""Where each execution, and each event outside a node, lies in time."""

import heapq
import math
from dataclasses import dataclass
from datetime import UTC, datetime

from grapharc.observe.replay import NodeExecution, ReplayedRun
from grapharc.observe.trace import TraceEvent

_TIMESTAMP_RESOLUTION_MS = 1.0


@dataclass(slots=True)
class Bar:
    """Times are milliseconds since the run began."""

    event: TraceEvent  # an execution's ending, or its start while it has none
    execution: NodeExecution | None
    start: float
    end: float
    lane: int = 0


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def place_bars(run: ReplayedRun) -> list[Bar]:
    """Bars in order of their start. Those that overlap are in different lanes.

    Timestamps are cut to the millisecond, which would make quick consecutive nodes look parallel. So
    within its millisecond, a node starts after every node whose ending was recorded before its start.
    """
    times = _offsets(run.events)
    executions = {execution.index: execution for execution in run.executions}
    outside = {id(event) for event in run.orphan_sub_events if event.phase != "topology"}
    starts: dict[tuple[object, ...], float] = {}
    bars: list[Bar] = []
    last_end = -math.inf

    for index, (event, stamped) in enumerate(zip(run.events, times, strict=True)):
        key = (event.graph, event.thread_id, event.node, event.step, event.attempt)
        now = min(max(stamped, last_end), stamped + _TIMESTAMP_RESOLUTION_MS)
        execution = executions.get(index)
        if event.phase == "start":
            starts[key] = now
            if execution:
                bars.append(Bar(event, execution, now, math.inf))
        elif execution or id(event) in outside:
            duration = max(finite(event.duration_ms) or 0.0, 0.0)
            start = starts.pop(key, None) if execution else None
            if start is None:
                start = max(stamped - duration, min(last_end, now))
            end = max(start, now) if event.duration_ms is None else start + duration
            bars.append(Bar(event, execution, start, end))
            last_end = max(last_end, end)

    horizon = max([last_end, *times, *(bar.start for bar in bars)])
    bars.sort(key=lambda bar: (bar.start, bar.event.step))
    _assign_lanes(bars)
    # An event that is stamped when it ends can have begun before the run's first timestamp.
    origin = min(bars[0].start, 0.0) if bars else 0.0
    for bar in bars:
        bar.start, bar.end = bar.start - origin, min(bar.end, horizon) - origin
    return bars


def _offsets(events: list[TraceEvent]) -> list[float]:
    """An event whose timestamp is unreadable takes the time of the one before."""
    moments = {stamp: _parse(stamp) for stamp in {event.ts for event in events}}
    origin = min(filter(None, moments.values()), default=None)
    offset, offsets = 0.0, []
    for event in events:
        if origin and (moment := moments[event.ts]):
            offset = (moment - origin).total_seconds() * 1000
        offsets.append(offset)
    return offsets


def _parse(stamp: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _assign_lanes(bars: list[Bar]) -> None:
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for bar in bars:
        while busy and busy[0][0] <= bar.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        bar.lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (bar.end, bar.lane))
