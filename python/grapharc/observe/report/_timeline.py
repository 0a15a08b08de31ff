"""Where each execution, and each event outside a node, lies in time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from grapharc.observe._audit import is_outside_run
from grapharc.observe._pairing import identity_of
from grapharc.observe._values import unix_nanos
from grapharc.observe.replay import NodeExecution, ReplayedRun
from grapharc.observe.trace import TraceEvent

_TIMESTAMP_RESOLUTION_MS = 1.0
# Longer than any two timestamps can be apart, and short enough that sums stay finite.
_LONGEST_BAR_MS = 1e15


@dataclass(slots=True)
class Bar:
    """Times are milliseconds since the run began."""

    event: TraceEvent  # an execution's ending, or its start while it has none
    execution: NodeExecution | None
    start: float
    end: float
    lane: int = 0
    parent: "Bar | None" = None
    children: "list[Bar]" = field(default_factory=list)
    height: int = 1  # in lanes, with its children's


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def place_bars(run: ReplayedRun) -> list[Bar]:
    """Bars in order of their start. Those that overlap are in different lanes, and children below parents.

    Timestamps are cut to the millisecond, which would make quick consecutive nodes look parallel. So
    within its millisecond, a node starts after every node whose ending was recorded before its start.
    """
    times = _offsets(run.events)
    executions = {execution.index: execution for execution in run.executions}
    outside = {id(event) for event in run.orphan_sub_events if event.phase != "topology"}
    starts: dict[object, float] = {}
    bars: list[Bar] = []
    last_end = -math.inf

    for index, (event, stamped) in enumerate(zip(run.events, times, strict=True)):
        key = identity_of(event)
        now = min(max(stamped, last_end), stamped + _TIMESTAMP_RESOLUTION_MS)
        execution = executions.get(index)
        if event.phase == "start":
            starts[key] = now
            if execution:
                bars.append(Bar(event, execution, now, math.inf))
        elif execution or id(event) in outside:
            duration = min(max(finite(event.duration_ms) or 0.0, 0.0), _LONGEST_BAR_MS)
            start = starts.pop(key, None) if execution else None
            if start is None:
                start = max(stamped - duration, min(last_end, now))
            end = max(start, now) if event.duration_ms is None else start + duration
            bars.append(Bar(event, execution, start, end))
            last_end = max(last_end, end)

    in_run = (time for event, time in zip(run.events, times, strict=True) if not is_outside_run(event))
    horizon = max([last_end, *in_run, *(bar.start for bar in bars)])
    bars.sort(key=lambda bar: (bar.start, bar.event.step))
    _stack(bars, _link(run, bars))
    # An event that is stamped when it ends can have begun before the run's first timestamp.
    origin = min(bars[0].start, 0.0) if bars else 0.0
    for bar in bars:
        bar.start, bar.end = bar.start - origin, min(bar.end, horizon) - origin
    return bars


def _offsets(events: list[TraceEvent]) -> list[float]:
    """An event whose timestamp is unreadable takes the time of the one before."""
    nanos = {stamp: unix_nanos(stamp) for stamp in {event.ts for event in events}}
    in_run = (nanos[event.ts] for event in events if not is_outside_run(event))
    origin = min((time for time in in_run if time is not None), default=0)
    offset, offsets = 0.0, []
    for event in events:
        if (time := nanos[event.ts]) is not None:
            offset = (time - origin) / 1e6
        offsets.append(offset)
    return offsets


def most_at_once(bars: list[Bar]) -> int:
    """A parent that waits for its subgraph is not counted beside it."""
    return max(_free_lanes([bar for bar in bars if not bar.children]), default=0) + 1


def _link(run: ReplayedRun, bars: list[Bar]) -> list[Bar]:
    """Tie children to their parents, and return the parents, the outer before the inner."""
    by_index = {bar.execution.index: bar for bar in bars if bar.execution}
    in_order = [by_index[execution.index] for execution in run.executions]
    for bar, position in zip(in_order, run.parent_positions(), strict=True):
        bar.parent = None if position is None else in_order[position]
    for bar in bars:
        if bar.parent:
            bar.parent.children.append(bar)
    return [bar for bar in in_order if bar.children]


def _stack(bars: list[Bar], parents: list[Bar]) -> None:
    for parent in reversed(parents):
        parent.height += _place_siblings(parent.children)
    _place_siblings([bar for bar in bars if not bar.parent])
    for parent in parents:
        for child in parent.children:
            child.lane += parent.lane + 1


def _place_siblings(bars: list[Bar]) -> int:
    """Give each bar a lane, counted from the first of them. Returns how many lanes they take."""
    rows = list(_free_lanes(bars))
    heights: defaultdict[int, int] = defaultdict(int)
    for bar, row in zip(bars, rows, strict=True):
        heights[row] = max(heights[row], bar.height)
    tops = [0, *accumulate(heights.values())]
    for bar, row in zip(bars, rows, strict=True):
        bar.lane = tops[row]
    return tops[-1]


def _free_lanes(bars: list[Bar]) -> Iterator[int]:
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for bar in bars:
        while busy and busy[0][0] <= bar.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (bar.end, lane))
        yield lane
