"""The strict reader and the lenient one."""

import pickle
import tracemalloc
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from grapharc import _core
from grapharc.observe import reader
from grapharc.observe.trace import TailRecorder, TraceEvent, TraceReadError, TraceRecorder, load_events
from tests.support.traces import emit, line, quick, steps


def with_member(text):
    return line()[:-2] + b", " + text + b"}\n"


BAD_LINES = {
    "torn": line()[:30] + b"\n",
    "two events": line().rstrip() + line(),
    "array": b"[1]\n",
    "missing key": b'{"ts": "t", "run_id": "r"}\n',
    "null attempt": line(attempt=None),
    "fractional tokens": line(tokens=1.5),
    "list delta": line(state_delta=[]),
    "int run id": line(run_id=1),
    "bad UTF-8": with_member(b'"state_delta": {"k": ["\xe2\x82"]}'),
    "surrogate": line(state_delta={"\ud800": 1}),
    "deep": with_member(b'"state_delta": {"k": ' + b"[" * 250 + b"]" * 250 + b"}"),
    "huge int": with_member(b'"state_delta": {"k": ' + b"9" * 5000 + b"}"),
    "late BOM": BOM_UTF8 + line(),
}


@pytest.mark.parametrize("run_id", [None, "r", "other"])
@pytest.mark.parametrize("case", BAD_LINES)
def test_a_bad_line_is_reported_whichever_run_is_read(path, case, run_id):
    path.write_bytes(line(step=1) + b"\n" + BAD_LINES[case] + line(step=2))
    with pytest.raises(TraceReadError) as raised:
        load_events(path, run_id)
    error = raised.value
    assert str(error) == f"unreadable trace file: {path}: line 3 is not a trace event"
    assert (error.path, error.line_number) == (path, 3)
    assert isinstance(error.cause, UnicodeDecodeError if case == "bad UTF-8" else ValidationError)
    assert steps(TailRecorder(path).read_events(run_id)) == ([] if run_id == "other" else [1, 2])


def test_unusual_lines_that_are_valid(path):
    path.write_bytes(
        line(step="1", tokens=2.0, unknown=[{}], model=None)
        + line(step=2, duration_ms=float("nan"), state_delta={"k": float("-inf")})
        + line(step=3).replace(b'"r"', b'"\\u0072"')
        + b'{"step":4,"phase":"","node":"","graph":"","run_id":"r","ts":""}\n'
        + line(step=10**30)
    )
    assert steps(load_events(path, "r")) == [1, 2, 3, 4, 10**30]
    assert load_events(path, "other") == []


FULL_LINE = line(thread_id="t", attempt=2, state_delta={"k": [1.5, None, "é"]}, duration_ms=0.5, tokens=3)
pieces = st.sampled_from(
    [b"", b"null", b"true", b'"', b"NaN", b"1e999", b"-", b".", b"\\", b"\xff", b"\t", b"}", b","]
)


@quick
@given(
    st.lists(st.tuples(st.integers(0, len(FULL_LINE)), st.integers(0, 4), pieces), min_size=20, max_size=20)
)
def test_the_native_check_passes_over_no_line_that_pydantic_refuses(edits):
    lines = [(FULL_LINE[:at] + piece + FULL_LINE[at + cut :]).replace(b"\n", b"") for at, cut, piece in edits]
    _, selected = _core.select_lines(b"\n".join([FULL_LINE.rstrip(), *lines]), "other")
    places = {place for place, _ in selected}
    assert 0 not in places
    for place, passed_over in enumerate(lines, 1):
        if place not in places:
            assert TraceEvent.model_validate_json(passed_over).run_id != "other"


@pytest.mark.parametrize("block_bytes", [1, 7, 1 << 18])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_line_endings_blank_lines_and_a_bom(path, monkeypatch, ending, block_bytes):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", block_bytes)
    separator = line(step=2, error="a b").replace(b"a b", "a\u2028b".encode())
    lines = [BOM_UTF8 + line(step=1), b"\n" * 40, " \t\xa0\n".encode(), separator, line(step=3).rstrip()]
    text = b"".join(lines).replace(b"\n", ending)
    path.write_bytes(text)
    assert steps(load_events(path)) == steps(load_events(path, "r")) == [1, 2, 3]
    assert steps(TailRecorder(path).read_events()) == ([] if ending == b"\r" else [1, 2])
    path.write_bytes(text + ending + b"?")
    with pytest.raises(TraceReadError, match="line 45 "):
        load_events(path, "other")


def test_one_run_is_read_without_holding_the_file(path):
    path.write_bytes(line(run_id="other", error="x" * 1000) * 16_000 + line())
    tracemalloc.start()
    try:
        events = load_events(path, "r")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(events) == 1
    assert peak < path.stat().st_size / 8


def test_run_ids_and_load_events_go_through_read_events(path):
    class Reversing(TraceRecorder):
        def read_events(self, run_id=None):
            return super().read_events(run_id)[::-1]

    path.write_bytes(line(run_id="b", step=1) + line(run_id="a") + line(run_id="b", step=2) + line(run_id=""))
    assert TraceRecorder(path).run_ids() == ["b", "a", ""]
    assert Reversing(path).run_ids() == ["", "b", "a"]
    assert steps(load_events(Reversing(path), "b")) == [2, 1]
    assert len(load_events(str(path), "")) == 1


def test_reading_creates_nothing(tmp_path):
    path = tmp_path / "absent" / "trace"
    assert load_events(path) == TailRecorder(path).read_events() == []
    assert list(tmp_path.iterdir()) == []


def test_only_the_strict_reader_reports_a_file_it_cannot_open(tmp_path):
    with pytest.raises((IsADirectoryError, PermissionError)):
        load_events(tmp_path)
    assert TailRecorder(tmp_path).read_events() == []


def test_a_tail_recorder_refuses_to_write(path):
    with pytest.raises(RuntimeError, match="read-only"):
        emit(TailRecorder(path))
    assert not path.exists()


def test_a_read_error_can_cross_processes(path):
    error = TraceReadError(path, 3, ValueError("why"))
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.line_number, copy.cause.args) == (str(error), 3, ("why",))
