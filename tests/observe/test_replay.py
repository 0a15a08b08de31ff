"""Replays and their text."""

import operator

import pytest

from grapharc.observe import ReplayedRun, ReplayError, format_replay, replay, replay_thread
from grapharc.observe.replay import ENDING_PHASES, NODE_PHASES, TERMINAL_PHASES
from tests.support.events import Memory, event


def replayed(*events):
    return replay(Memory(*events), "r")


def test_the_phase_sets():
    assert {"start", "end", "error"} == NODE_PHASES
    assert {"end", "error"} == TERMINAL_PHASES
    assert {"end", "error", "interrupt"} == ENDING_PHASES


def test_workers_are_listed_in_start_order():
    run = replayed(
        event("a", "start", 1),
        event("b", "start", 2),
        event("c", "start", 3),
        event("b", "end", 2),
        event("a", "end", 1),
    )
    assert [(each.node, each.index) for each in run.executions] == [("a", 4), ("b", 3), ("c", 2)]
    assert run.path == ["a", "b"]
    assert [run.ending_of(each) for each in run.executions] == [run.events[4], run.events[3], None]


@pytest.mark.parametrize("other", [{"graph": "h"}, {"thread_id": "u"}, {"attempt": 2}])
def test_equal_steps_in_different_places_stay_apart(other):
    run = replayed(
        event("n", "start"),
        event("n", "start", **other),
        event("n", "end", tokens=2, **other),
        event("n", "end", tokens=1),
    )
    assert [each.tokens for each in run.executions] == [1, 2]


def test_a_sub_event_finds_its_node_by_name_or_as_the_only_one_running():
    run = replayed(
        event("a", "start", 1),
        event("a", "start", 2),
        event("a:model", "model", 3),
        event("x", "tool", 4),
        event("a", "end", 2),
        event("a:model", "model", 5),
        event("x", "tool", 6),
        event("a", "end", 1),
        event("a:model", "model", 7),
    )
    assert [[sub.step for sub in each.sub_events] for each in run.executions] == [[5, 6], [3]]
    assert [orphan.step for orphan in run.orphan_sub_events] == [4, 7]


def test_an_interrupt_is_an_ending_and_no_error():
    run = replayed(event("n", "start"), event("n", "interrupt", tokens=3, duration_ms=2))
    assert (run.path, run.errors, run.tokens, run.node_ms) == (["n"], [], 3, 2)
    assert not run.executions[0].failed
    assert "INT n" in format_replay(run)
    assert ReplayedRun.model_validate_json(run.model_dump_json()) == run


def test_only_an_interrupted_execution_dumps_that_field():
    assert "interrupted" not in replayed(event("n", "end")).executions[0].model_dump()


@pytest.mark.parametrize("reducer", [operator.add, operator.iadd])
def test_folding_the_state_leaves_the_run_alone(reducer):
    run = replayed(
        *(event("n", "end", step, state_delta={"all": [step], "last": step}) for step in (1, 2, 3))
    )
    assert run.replay_state(reducers={"all": reducer}) == {"all": [1, 2, 3], "last": 3}
    assert run.replay_state(upto=1) == {"all": [1], "last": 1}


def test_a_timestamp_without_a_zone_is_utc():
    stamps = ["2026-01-01T00:00:00", "soon", "2026-01-01T01:00:01.5+01:00"]
    assert replayed(*(event("n", "tool", ts=ts) for ts in stamps)).wall_ms == 1500
    assert replayed(event("n", "end")).wall_ms is None


def test_a_thread_gives_whole_runs():
    trace = Memory(
        event("a", "end", thread_id="u"), event("b", "end"), event("c", "end", run_id="s", thread_id="u")
    )
    assert [run.path for run in replay_thread(trace, "t")] == [["a", "b"]]
    assert replay_thread(trace, "none") == []


def test_an_unknown_run_is_an_error_and_creates_nothing(tmp_path):
    with pytest.raises(ReplayError, match="no events for run_id 'x'"):
        replay(tmp_path / "missing" / "trace.jsonl", "x")
    assert not list(tmp_path.iterdir())


def test_the_text_of_a_replay_cannot_drive_a_terminal():
    run = replayed(
        event("a", "end", state_delta={"k": "é"}, duration_ms=1, tokens=2),
        event("b\x1b[2J", "error", 2, error="x\ny"),
    )
    assert format_replay(run).splitlines() == [
        "run r · graph g · thread t",
        "    1 ok  a (1.0ms, 2 tok)",
        "        k = 'é'",
        r"    2 ERR b\x1b[2J (-)",
        r"        error: x\ny",
        "  2 nodes · 2 tokens · stopped: not recorded",
    ]
    assert "k =" not in format_replay(run, deltas=False)
