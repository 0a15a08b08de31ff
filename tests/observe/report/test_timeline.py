"""Where the report puts bars."""

import pytest

from grapharc.observe.replay import replay
from grapharc.observe.report._timeline import place_bars
from grapharc.observe.trace import TraceEvent
from tests.support.traces import FIXTURES


@pytest.mark.parametrize(
    ("order", "lanes", "starts"),
    [
        ([(1, "start"), (1, "end"), (2, "start"), (2, "end")], [0, 0], [0, 0.25]),
        ([(1, "start"), (2, "start"), (1, "end"), (2, "end")], [0, 1], [0, 0]),
    ],
)
def test_the_order_of_events_decides_within_a_millisecond(recorder, order, lanes, starts):
    same = {"ts": "2026-01-01T00:00:00.000+00:00", "run_id": "r", "graph": "g", "node": "n"}
    for step, phase in order:
        duration = 0.25 if phase == "end" else None
        recorder.record(TraceEvent(step=step, phase=phase, duration_ms=duration, **same))
    bars = place_bars(replay(recorder, "r"))
    assert [bar.lane for bar in bars] == lanes
    assert [bar.start for bar in bars] == starts


def test_a_planners_first_call_began_before_the_first_timestamp():
    bars = place_bars(replay(FIXTURES / "scripted_planner.jsonl", "planned"))
    assert bars[0].start == 0
    assert {bar.lane for bar in bars} == {0}
