"""The bytes of a line, and the two routes by which an event becomes one."""

import dataclasses
import json
import math
import re
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

from grapharc.observe.trace import TraceEvent, TraceRecorder, _jsonable, load_events
from tests.support.processes import run_python
from tests.support.traces import FIELDS, FIXTURES, Relaying, emit, quick, strict_json


def without_times(data):
    return re.sub(rb'(?m)^\{"ts": "[^"]*"', b"{", data)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.jsonl")), ids=lambda fixture: fixture.stem)
def test_traces_of_0_1_7_are_rewritten_byte_for_byte(fixture, tmp_path):
    recorded, emitted = TraceRecorder(tmp_path / "recorded"), TraceRecorder(tmp_path / "emitted")
    for event in load_events(fixture):
        recorded.record(event)
        emitted.event(**event.model_dump(exclude={"ts"}))
    assert recorded.path.read_bytes() == fixture.read_bytes()
    assert without_times(emitted.path.read_bytes()) == without_times(fixture.read_bytes())


@pytest.mark.parametrize("kind", [TraceRecorder, Relaying])
def test_line_with_every_field(kind, path):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    emit(
        kind(path),
        thread_id="t",
        state_delta={},
        duration_ms=1,
        tokens=0,
        cost_usd=1e-5,
        model="",
        error="é/\x7f\x1f",
    )
    ts, rest = re.fullmatch(r'\{"ts": "(.{23}\+00:00)", (.*)\}\n', path.read_bytes().decode()).groups()
    assert before <= datetime.fromisoformat(ts) <= datetime.now(UTC)
    assert rest == (
        '"run_id": "r", "thread_id": "t", "attempt": 1, "graph": "g", "node": "n", "phase": "end", '
        '"step": 1, "state_delta": {}, "duration_ms": 1.0, "tokens": 0, "cost_usd": 1e-05, '
        '"model": "", "error": "é/\x7f\\u001f"'
    )


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)


finite = st.floats(allow_nan=False, allow_infinity=False)
json_data = nested(st.none() | st.booleans() | st.integers() | finite | st.text(), st.text())
any_text = st.text(st.characters(exclude_categories=()) | st.just("\ud800"))
long_text = st.builds(
    lambda text, end: "é" * 1990 + text + end, any_text, st.sampled_from(["", "…[truncated 7 chars]"])
)
odd_keys = any_text | st.integers(0, 2) | st.sampled_from(["0", "None", None, (1, 2)])
odd_data = nested(any_text | long_text | st.floats() | st.binary() | st.sets(st.integers()), odd_keys)


@quick
@given(delta=st.dictionaries(st.text(), json_data))
def test_plain_data_is_written_as_the_json_module_writes_it(tmp_path_factory, delta):
    recorder = TraceRecorder(tmp_path_factory.mktemp("json") / "trace")
    emit(recorder, state_delta=delta)
    assert recorder.path.read_bytes().endswith(f": {json.dumps(delta, ensure_ascii=False)}}}\n".encode())


def test_floats_are_spelled_like_repr(recorder, path):
    seeds = [sign * base**power for sign in (1, -1) for base in (2.0, 10.0) for power in range(-70, 70)]
    floats = [
        0.0,
        -0.0,
        *seeds,
        *(math.nextafter(seed, toward) for seed in seeds for toward in (0, math.inf)),
    ]
    emit(recorder, state_delta={"x": floats})
    assert repr(floats) in path.read_text()


@quick
@given(
    delta=st.none() | st.dictionaries(odd_keys, odd_data),
    error=st.none() | any_text | long_text,
    duration_ms=st.none() | st.floats() | st.integers(-(2**70), 2**70),
)
def test_both_routes_write_the_same_readable_line(tmp_path_factory, delta, error, duration_ms):
    path = tmp_path_factory.mktemp("routes") / "trace"
    for kind in (TraceRecorder, Relaying):
        emit(kind(path), state_delta=delta, error=error, duration_ms=duration_ms)
    direct, relayed = without_times(path.read_bytes()).splitlines()
    assert direct == relayed
    assert strict_json(path.read_bytes().splitlines()[0]).get("state_delta") == _jsonable(delta)
    assert [event.state_delta for event in load_events(path)] == [_jsonable(delta)] * 2


def test_scalars_are_coerced_as_pydantic_does(recorder, path):
    emit(recorder, step="3", attempt=True, tokens=2.0, duration_ms="1.5")
    assert path.read_text().endswith('"step": 3, "duration_ms": 1.5, "tokens": 2}\n')
    assert '"attempt": 1,' in path.read_text()


@pytest.mark.parametrize(
    "field",
    [
        {"tokens": 1.5},
        {"run_id": 1},
        {"graph": None},
        {"attempt": None},
        {"state_delta": []},
        {"step": 10**5000},
    ],
    ids=lambda field: next(iter(field)),
)
def test_a_bad_field_is_refused_before_anything_is_written(recorder, path, field):
    with pytest.raises(ValidationError):
        emit(recorder, **field)
    assert not path.exists()


def test_an_event_spoiled_after_validation_is_refused(recorder, path):
    event = TraceEvent(ts="t", **FIELDS)
    event.graph = None
    with pytest.raises(ValidationError):
        recorder.record(event)
    assert not path.exists()


def test_a_ready_made_event_is_dumped_by_pydantic(recorder, path):
    @dataclasses.dataclass
    class Point:
        x: int

    class Note(BaseModel):
        text: str | None = None

    class Tagged(TraceEvent):
        tag: str = "mine"

    recorder.record(Tagged(ts="t", **FIELDS, state_delta={"point": Point(1), "note": Note()}))
    assert path.read_text().endswith('"state_delta": {"point": {"x": 1}, "note": {}}, "tag": "mine"}\n')


def test_a_clipped_string_that_an_override_lengthens_keeps_a_true_count(path):
    class Prefixing(TraceRecorder):
        def record(self, event):
            delta = {"text": "12345" + event.state_delta["text"]}
            super().record(event.model_copy(update={"state_delta": delta}))

    emit(Prefixing(path), state_delta={"text": "x" * 3000})
    assert load_events(path)[0].state_delta == {"text": "12345" + "x" * 1995 + "…[truncated 1005 chars]"}


def test_a_subclass_that_overrides_record_gets_rendered_events(path):
    seen = []

    class Collecting(TraceRecorder):
        def record(self, event):
            seen.append(event)

    emit(Collecting(path), state_delta={"pair": (1, b"")})
    assert [event.state_delta for event in seen] == [{"pair": [1, "b''"]}]
    assert not path.exists()


@pytest.mark.parametrize("on_class", [False, True])
def test_a_patch_of_record_is_honoured_while_it_lasts(recorder, on_class):
    emit(recorder, step=1)
    with mock.patch.object(TraceRecorder if on_class else recorder, "record") as record:
        emit(recorder, step=2)
    emit(recorder, step=3)
    assert record.call_args.args[0].step == 2
    assert [event.step for event in recorder.read_events()] == [1, 3]


def test_record_may_be_borrowed_from_another_recorder(recorder, tmp_path):
    other = TraceRecorder(tmp_path / "other")
    recorder.record = other.record
    emit(recorder)
    assert (len(recorder.read_events()), len(other.read_events())) == (0, 1)


def test_the_trace_loads_no_graph_library():
    source = "import sys, grapharc.observe.trace; print([m for m in sys.modules if m.startswith('lang')])"
    assert run_python(source) == "[]"
