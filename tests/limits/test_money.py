"""Budgets in US dollars."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import ValidationError

from grapharc import START, Budget, BudgetExceeded, GraphARC, RateCard, TokenRates
from grapharc.observe import attribute
from grapharc.testing import ScriptedChatModel, charge_usage
from tests.support.metered import (
    Reporting,
    Turns,
    asks,
    asks_unpriced,
    charged,
    one_node,
    usage,
)

# A call of `Reporting` costs ten cents.
DIME = RateCard(per_model={"gpt-4o": 1})


def cost_of(model, rates=None):
    graph = one_node(lambda state: model.invoke("hi") and None, Budget(max_usd=100, rates=rates)).compile()
    graph.invoke({})
    return graph.last_run.meter.cost_usd


def test_the_shipped_prices_tell_the_kinds_of_token_apart():
    cached = usage(1000, 100, input_token_details={"cache_read": 600})
    assert cost_of(Reporting(reports=cached)) == pytest.approx((400 * 2.5 + 600 * 1.25 + 100 * 10) / 1e6)
    writes = {"cache_creation": 0, "ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300}
    claude = Reporting(model="claude-haiku-4-5", reports=usage(1000, 0, input_token_details=writes))
    assert cost_of(claude) == pytest.approx((500 * 1 + 200 * 1.25 + 300 * 2) / 1e6)


def test_parts_that_exceed_their_whole_are_still_priced():
    odd = usage(10, 10, input_token_details={"cache_read": 50}, output_token_details={"reasoning": 50})
    assert cost_of(Reporting(reports=odd)) == pytest.approx((10 * 1.25 + 10 * 10) / 1e6)


def test_a_listed_rate_overrides_the_shipped_price_and_a_default_fills_the_gaps():
    assert cost_of(Reporting(), DIME) == 0.1
    assert cost_of(Reporting(), RateCard(default=0)) == 0.00055
    assert cost_of(Reporting(model="homegrown"), RateCard(default=2)) == 0.2


def test_the_call_that_reaches_the_limit_stops_the_run(either_driver, engine, trace):
    model = ScriptedChatModel(responses=["ok"], on_exhausted="repeat", cost_usd=0.1)
    run = charged(
        either_driver, trace, lambda state: [model.invoke("hi") for _ in range(20)], Budget(max_usd=0.8)
    )
    assert (str(run.error), model.call_count) == ("max_usd reached ($0.80/$0.80)", 8)


def test_a_missing_price_cannot_be_swallowed(either_driver, engine, trace):
    def node(state):
        with suppress(Exception):
            asks_unpriced(state)

    assert "'homegrown' has no price" in str(charged(either_driver, trace, node, Budget(max_usd=1)).error)
    assert charged(either_driver, trace, node, Budget(rates=DIME)).error is None


def test_nothing_is_priced_unless_the_budget_asks(either_driver, trace):
    run = charged(either_driver, trace, asks, Budget(max_tokens=1000))
    assert run.meter.cost_usd is None
    assert set(run.meter.snapshot()) == {"iterations", "tokens", "elapsed_seconds"}


def test_a_message_from_a_bare_thread_is_priced_when_it_is_charged(either_driver, trace):
    def node(state, ctx):
        with ThreadPoolExecutor(1) as pool:
            charge_usage(ctx, pool.submit(Reporting().invoke, "hi").result())

    assert charged(either_driver, trace, node, Budget(max_usd=1, rates=DIME)).meter.cost_usd == 0.1


@pytest.mark.parametrize("limited", ["parent", "child"])
def test_the_limit_holds_in_a_subgraph(either_driver, engine, limited):
    budgets = {"parent": Budget(max_iterations=9), "child": Budget(max_iterations=9)}
    budgets[limited] = Budget(max_usd=0.15, rates=DIME)
    child = one_node(lambda state: asks(state) or asks(state), budgets["child"]).compile()
    parent = GraphARC(Turns, name="parent", budget=budgets["parent"]).add_subgraph(
        "child", child, writes={"turns"}
    )
    graph = parent.add_edge(START, "child").compile()
    with pytest.raises(BudgetExceeded, match="max_usd reached"):
        either_driver.invoke(graph, {})
    assert graph.last_run.meter.cost_usd == 0.2


def test_a_trace_is_priced_afterwards_by_each_calls_model_and_kind(trace):
    def node(state):
        Reporting(model="small").invoke("hi")
        Reporting(model="large").invoke("hi")
        Reporting(model="other").invoke("hi")

    one_node(node, trace=trace).compile().invoke({}, run_id="r")
    cost = attribute(
        trace, "r", rates=RateCard(per_model={"small": 1, "large": TokenRates(input=1, output=10)})
    )
    assert (cost.cost_usd, cost.unpriced_tokens) == (0.56, 100)


def test_a_budget_with_no_money_dumps_and_prints_as_before():
    budget = Budget(max_tokens=5)
    assert list(budget.model_dump()) == ["max_iterations", "max_tokens", "max_seconds", "max_concurrency"]
    assert repr(budget) == "Budget(max_iterations=None, max_tokens=5, max_seconds=None, max_concurrency=None)"


def test_a_budget_that_an_older_release_pickled_has_no_money_limit():
    old = Budget(max_tokens=5)
    del old.__dict__["max_usd"], old.__dict__["rates"]
    loaded = pickle.loads(pickle.dumps(old))
    assert (loaded, loaded.max_usd) == (Budget(max_tokens=5), None)


def test_a_budget_in_money_can_be_stored():
    budget = Budget(max_usd=1, rates=RateCard(per_model={"a": 1, "b": TokenRates(input=1, output=2)}))
    serde = JsonPlusSerializer(allowed_msgpack_modules=[Budget])
    assert serde.loads_typed(serde.dumps_typed(budget)) == budget


@pytest.mark.parametrize("fields", [{"max_usd": float("nan")}, {"rates": {"default": float("nan")}}])
def test_what_would_disable_the_limit_is_refused(fields):
    with pytest.raises(ValidationError):
        Budget(**fields)
