"""Files that parse, and hold numbers or nesting that nothing downstream can use."""

from pathlib import Path

import pytest

from grapharc.cli import config
from grapharc.observe.trace import TraceReadError, load_events
from tests.support.traces import line


def write_trace(*events):
    Path("trace.jsonl").write_bytes(b"".join(line(ts="2026-01-01", **event) for event in events))
    return "trace.jsonl"


@pytest.mark.parametrize("tokens", [10**400, -(10**400), 10**4300 - 1], ids=["large", "negative", "longest"])
def test_a_token_count_that_cannot_be_priced_or_totalled_is_a_bad_line(text, tokens):
    trace = write_trace({"tokens": 5}, {"tokens": tokens})
    with pytest.raises(TraceReadError, match="line 2"):
        load_events(trace, "r")
    code, out, _ = text("metrics", trace, "r", "--skip-bad-lines")
    assert code == 0
    assert "tokens: 5\n" in out


def test_durations_that_overflow_still_give_a_report(text):
    endless = {"duration_ms": 1.7e308}
    trace = write_trace(endless | {"phase": "late"}, {"phase": "start"}, endless, {"phase": "start"}, endless)
    assert text("report", trace)[0] == 0
    assert (
        "Infinity" not in Path("run.html").read_text("utf-8").partition('"bars":')[2].partition("atOnce")[0]
    )


@pytest.mark.parametrize("number", [str(10**400), "0x" + "f" * 5000], ids=["decimal", "hex"])
def test_a_limit_beyond_64_bits_is_refused_by_name(text, number):
    Path("grapharc.toml").write_text(f"max_tokens = {number}")
    code, _, err = text("plan", "look", "--scripted")
    assert code == 2
    assert "max_tokens must be below 2**63 (from config)" in err


def test_seconds_too_long_to_print_are_endless():
    Path("grapharc.toml").write_text("max_seconds = 0x" + "f" * 5000)
    assert config.load().values == {"max_seconds": float("inf")}


def test_a_plan_too_deep_to_be_marked_is_not_executed(text):
    text("plan", "look", "--scripted", "--trace", "trace.jsonl")
    plan = Path("plan.json")
    plan.write_text(plan.read_text().rstrip()[:-1] + ', "extra": ' + "[" * 1100 + "]" * 1100 + "}")
    code, _, err = text("go", plan)
    if code == 0:
        # Newer Pythons can write what they can read.
        assert "executed_run_id" in plan.read_text()
    else:
        assert (code, "unreadable plan file" in err) == (2, True)
        assert "end" not in {event.phase for event in load_events("trace.jsonl")}
