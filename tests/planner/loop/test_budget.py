"""One meter covers the planner and every round."""

from grapharc.observe import RateCard, summarize
from grapharc.planner import PlannerNode
from grapharc.runtime.budget import Budget, BudgetExceeded
from tests.support.loops import (
    EMPTY,
    NOTE,
    chain,
    make_loop,
)
from tests.support.metered import Reporting, asks


def test_spend_adds_up_over_rounds_and_failures(play):
    loop = make_loop(chain("spend", "note"), chain("spend", "fail"), EMPTY, budget=Budget(max_tokens=1000))
    result = play(loop)
    assert (result.usage["tokens"], result.usage["iterations"]) == (230, 4)
    assert [(record.tokens, record.iterations) for record in result.rounds] == [(10, 2), (10, 2), (10, 0)]
    assert "tokens: 890, iterations: unlimited, seconds: unlimited" in loop.planner.tasks[1]
    assert play(loop).usage["tokens"] == 10


def test_a_plan_may_use_the_last_iteration(play):
    result = play(make_loop(chain("note", "note"), budget=Budget(max_iterations=2)))
    assert (result.stop, result.detail) == ("budget_exhausted", "max_iterations reached (2/2)")
    assert [record.executed for record in result.rounds] == [True]


def test_a_plan_over_what_is_left_is_refused(play):
    result = play(make_loop(chain("note", "note"), budget=Budget(max_iterations=3)))
    assert result.rounds[1].rejections[0].code == "over_iteration_budget"


def test_a_round_gets_what_is_left(play):
    seen = []
    loop = make_loop(
        NOTE,
        chain("peek"),
        EMPTY,
        bodies={"peek": lambda state, ctx: seen.append(ctx.meter.budget)},
        budget=Budget(max_iterations=5, max_tokens=100, max_seconds=60, max_concurrency=3),
    )
    loop.materializer.budget = Budget(max_iterations=0)
    play(loop)
    [budget] = seen
    assert (budget.max_iterations, budget.max_tokens, budget.max_concurrency) == (4, 80, 3)
    assert 0 < budget.max_seconds < 60


def test_running_out_inside_a_round_discards_it(play):
    result = play(make_loop(chain("note", "spend", "note"), budget=Budget(max_tokens=50)))
    assert (result.stop, result.state.notes, result.usage["tokens"]) == ("budget_exhausted", [], 110)
    assert result.rounds[0].execution_error == result.detail


def test_planning_can_use_up_the_budget(play):
    result = play(make_loop(NOTE, budget=Budget(max_tokens=10)))
    assert (result.stop, len(result.admitted_rounds), result.executed_rounds) == ("budget_exhausted", 1, ())


def test_the_planner_may_raise_budget_exceeded(play):
    result = play(make_loop(BudgetExceeded("spent")))
    assert (result.stop, result.detail, result.rounds[0].planner_error) == (
        "budget_exhausted",
        "spent",
        "spent",
    )


def test_no_time_means_no_round(play):
    result = play(make_loop(NOTE, budget=Budget(max_seconds=0)))
    assert (result.stop, result.rounds) == ("budget_exhausted", ())


def test_money_adds_up_over_planning_and_rounds(play, trace):
    budget = Budget(max_usd=0.35, rates=RateCard(per_model={"gpt-4o": 1}))
    loop = make_loop(bodies={"ask": asks}, budget=budget, trace=trace)
    loop.planner = PlannerNode(Reporting(text=chain("ask").model_dump_json()), trace=trace)
    loop.materializer.trace = trace
    result = play(loop)
    assert (result.stop, result.usage["tokens"], result.usage["cost_usd"]) == ("budget_exhausted", 400, 0.4)
    assert result.detail == "max_usd reached ($0.10/$0.05)"
    metrics = summarize(trace, result.run_id)
    assert (metrics.tokens, metrics.cost_usd) == (400, 0.4)


def test_a_planning_model_that_reports_nothing_is_estimated(play):
    loop = make_loop(budget=Budget(max_tokens=50))
    loop.planner = PlannerNode(Reporting(text=NOTE.model_dump_json(), reports=None))
    result = play(loop)
    assert result.stop == "budget_exhausted"
    assert result.usage["estimated_tokens"] == result.rounds[0].tokens > 50


def test_a_planning_model_with_no_price_stops_the_loop(play):
    loop = make_loop(budget=Budget(max_usd=1))
    loop.planner = PlannerNode(Reporting(model="homegrown", text=NOTE.model_dump_json()))
    result = play(loop)
    assert (result.stop, result.executed_rounds) == ("budget_exhausted", ())
    assert "'homegrown' has no price" in result.detail
