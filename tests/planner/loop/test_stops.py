"""Each stop, each counter, and what the planner is told on the way."""

import pytest
from langgraph.types import interrupt

from grapharc.planner import PROPOSAL_EXAMPLE, EdgePolicy, LoopLimits, PlanningOutcome
from tests.support.loops import (
    EMPTY,
    FAIL,
    IDLE,
    NOTE,
    REFUSED,
    UNUSABLE,
    chain,
    make_loop,
)

UNBUILDABLE = chain("unbuildable")
UNREACHABLE = PlanningOutcome(error="no route", unreachable=True)


def two_notes(state):
    return len(state.notes) >= 2


@pytest.mark.parametrize(
    ("answers", "stop", "rounds", "fragment"),
    [
        ([NOTE], "goal_met", 2, "satisfied"),
        ([chain("tally")], "max_rounds", 8, "8"),
        ([IDLE], "no_progress", 2, "2 consecutive"),
        ([REFUSED], "admission_refused", 3, "3 consecutive proposals were not admitted"),
        ([UNUSABLE], "planning_failed", 3, "no JSON"),
        ([UNREACHABLE], "planning_failed", 1, "could not be reached"),
        ([FAIL], "execution_failed", 2, "it broke"),
        ([UNBUILDABLE, FAIL], "execution_failed", 2, "it broke"),
        ([EMPTY], "no_further_work", 2, "confirmed no further work"),
        ([EMPTY, NOTE, EMPTY], "no_further_work", 3, "confirmed no further work"),
        ([EMPTY, UNUSABLE], "no_further_work", 2, "nothing usable"),
        ([EMPTY, UNREACHABLE], "planning_failed", 2, "could not be reached"),
        ([EMPTY, NOTE, UNUSABLE], "planning_failed", 5, "3 consecutive"),
        # A count is reset by its own success...
        ([UNUSABLE, UNUSABLE, REFUSED, UNUSABLE], "planning_failed", 6, "3 consecutive"),
        ([REFUSED, REFUSED, FAIL, REFUSED], "admission_refused", 6, "3 consecutive"),
        ([FAIL, IDLE, FAIL], "execution_failed", 4, "2 consecutive"),
        ([IDLE, NOTE, IDLE], "no_progress", 4, "2 consecutive"),
        # ...and by no other.
        ([REFUSED, UNUSABLE, REFUSED], "admission_refused", 4, "3 consecutive"),
        ([FAIL, REFUSED, FAIL], "execution_failed", 3, "2 consecutive"),
        ([IDLE, FAIL, IDLE], "no_progress", 3, "2 consecutive"),
    ],
)
def test_stop(play, trace, answers, stop, rounds, fragment):
    result = play(make_loop(*answers, goal_reached=two_notes, trace=trace))
    assert result.stop == stop
    assert fragment in result.detail
    assert result.succeeded == (stop == "goal_met")
    assert [record.round for record in result.rounds] == list(range(1, rounds + 1))

    *events, last = trace.read_events()
    decided = [event.state_delta["stop"] for event in events if event.phase == "round"]
    assert decided == [""] * (rounds - 1) + ["" if stop == "max_rounds" else stop]
    assert (last.node, last.state_delta["stop"]) == ("governed_loop:stop", stop)
    assert last.error == (None if stop in ("goal_met", "no_further_work") else f"{stop}: {result.detail}")


def test_an_empty_plan_ends_a_loop_without_a_goal_check(play):
    result = play(make_loop(EMPTY))
    assert (result.stop, len(result.admitted_rounds), result.executed_rounds) == ("no_further_work", 1, ())


def test_a_goal_already_met_needs_no_round(play):
    result = play(make_loop(NOTE, goal_reached=two_notes), {"notes": ["a", "b"]})
    assert (result.stop, result.rounds) == ("goal_met", ())


def test_a_halt_lets_the_graph_finish_and_is_permanent(play):
    loop = make_loop(chain("halt", "note"), bodies={"halt": lambda state: loop.request_halt("enough")})
    result = play(loop)
    assert (result.stop, result.detail, result.state.notes) == ("human_stopped", "enough", ["noted"])
    loop.goal_reached = lambda state: True
    again = play(loop)
    assert (again.stop, again.rounds) == ("human_stopped", ())


def test_plan_only_runs_nothing(play, trace):
    loop = make_loop(REFUSED, FAIL, trace=trace)
    loop.plan_only = True
    result = play(loop)
    assert (result.stop, result.executed_rounds) == ("planned", ())
    assert result.detail == result.rounds[1].execution_error == "awaiting `grapharc go`"
    assert [rejection.code for rejection in result.rejections()] == ["unregistered_node"]
    assert [event.phase for event in trace.read_events()] == ["round", "topology", "round", "stop"]


def test_needing_approval_is_a_refusal(play):
    result = play(make_loop(NOTE, edge_policy=EdgePolicy(default="ask"), approval=lambda *plan: "approved"))
    assert result.stop == "admission_refused"


def test_the_parent_depth_reaches_the_checker(play):
    assert play(make_loop(NOTE, parent_depth=1)).rejections()[0].code == "too_deep"
    with pytest.raises(ValueError, match="parent_depth"):
        make_loop(NOTE, parent_depth=-1)


def test_progress_can_be_defined(play):
    result = play(make_loop(NOTE, progress=lambda state: state.count))
    assert (result.stop, len(result.state.notes)) == ("no_progress", 2)


def test_an_interrupted_plan_did_not_run(play):
    result = play(make_loop(chain("note", "ask"), bodies={"ask": lambda state: interrupt("sure?")}))
    assert (result.stop, result.state.notes) == ("execution_failed", [])
    assert "sure?" in result.detail


@pytest.mark.parametrize("hook", ["goal_reached", "observe", "progress"])
def test_an_error_in_a_hook_propagates(play, hook):
    with pytest.raises(ZeroDivisionError):
        play(make_loop(NOTE, **{hook: lambda state: 1 / 0}))


def test_an_error_in_the_planner_propagates(play):
    with pytest.raises(KeyError):
        play(make_loop(KeyError("planner")))


def test_notes_last_one_round(play):
    rambling = PlanningOutcome(error="no JSON", raw=" " + "x" * 401)
    loop = make_loop(rambling, FAIL, EMPTY, NOTE, EMPTY, observe=lambda state: f"{len(state.notes)} seen")
    loop.goal_reached = two_notes
    result = play(loop)
    tasks = loop.planner.tasks
    assert tasks == [record.task for record in result.rounds]
    notes = ["could not be used as a proposal", "did not run", "goal check is not yet satisfied"]
    assert [[note for note in notes if note in task] for task in tasks] == [[], *([n] for n in notes), []]
    parts = ["the goal", "0 seen", "no JSON", "\n" + "x" * 400 + " …[truncated]", PROPOSAL_EXAMPLE, "2 of 8"]
    assert sorted(parts, key=tasks[1].index) == parts
    assert "it broke" in tasks[2]


def test_feedback_is_the_last_three_refusals(play):
    limits = LoopLimits(max_consecutive_rejections=9)
    loop = make_loop(REFUSED, NOTE, REFUSED, REFUSED, REFUSED, EMPTY, limits=limits)
    result = play(loop)
    feedback = loop.planner.feedback
    shown = [[n for n in range(1, 7) if f"Round {n}:" in text] for text in feedback]
    assert shown == [[], [1], [], [1, 3], [1, 3, 4], [3, 4, 5]]
    assert feedback[0] == feedback[2] == ""
    assert result.rounds[0].admission.feedback() in feedback[1]


def test_round_events_carry_the_error_and_no_spend(play, trace):
    result = play(make_loop(UNUSABLE, REFUSED, UNBUILDABLE, FAIL, trace=trace))
    events = [event for event in trace.read_events() if event.phase == "round"]
    assert [event.error for event in events] == [
        "no JSON",
        "registry/unregistered_node",
        result.rounds[2].materialization_error,
        "RuntimeError('it broke')",
    ]
    assert [e.state_delta["status"] for e in events] == ["not_proposed", "rejected", "admitted", "admitted"]
    assert {(event.tokens, event.duration_ms) for event in events} == {(None, None)}
