"""The keys of an event that 0.1.7 lacks."""

import json

import pytest

from grapharc.observe import TraceRecorder
from grapharc.observe._recorder import event_writer

VALUES = ("r", None, 1, "g", "n", "start", 1, None, None, None, None, None, None)
DETAILS = {
    "answers": [
        {"id": "q", "value": None},
        {
            "id": "p",
            "value": {
                1,
            },
        },
    ],
    "actor": "ada",
}
WRITTEN = {"answers": [{"id": "q", "value": None}, {"id": "p", "value": [1]}], "actor": "ada"}


class OwnRecord(TraceRecorder):
    def record(self, event):
        super().record(event)


class AnyKeyword(TraceRecorder):
    def event(self, **fields):
        super().event(**fields)


class OldKeywords(TraceRecorder):
    def event(
        self,
        *,
        run_id,
        graph,
        node,
        phase,
        step,
        thread_id,
        attempt,
        state_delta,
        duration_ms,
        tokens,
        cost_usd,
        model,
        error,
    ):
        super().event(run_id=run_id, graph=graph, node=node, phase=phase, step=step)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(TraceRecorder, WRITTEN), (OwnRecord, WRITTEN), (AnyKeyword, WRITTEN), (OldKeywords, {})],
)
def test_details_follow_the_other_keys_through_any_recorder_that_takes_them(tmp_path, kind, expected):
    recorder = kind(tmp_path / "trace.jsonl")
    event_writer(recorder)((*VALUES, DETAILS))
    assert dict(list(json.loads(recorder.path.read_text()).items())[7:]) == expected
    assert recorder.read_events()[0].actor == expected.get("actor")


def test_an_event_without_details_dumps_only_the_old_keys(tmp_path):
    recorder = TraceRecorder(tmp_path / "trace.jsonl")
    event_writer(recorder)(VALUES)
    assert list(recorder.read_events()[0].model_dump())[-1] == "error"


def test_an_unknown_keyword_is_refused(tmp_path):
    with pytest.raises(TypeError, match="'acter'"):
        TraceRecorder(tmp_path / "t").event(run_id="r", graph="g", node="n", phase="end", step=1, acter="ada")
