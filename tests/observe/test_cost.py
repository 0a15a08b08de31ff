import pytest

from grapharc.observe import RateCard, ReplayError, attribute, attribute_thread, by_node, tokens_by_model
from tests.support.events import Memory, event

RATES = RateCard(per_model={"small": 1, "big": 10, "big-2": 20})


def priced(*events, rates=RATES):
    return attribute(Memory(*events), "r", rates=rates)


def calling(*calls, **ending):
    """A node that makes model calls, each given as (model, tokens)."""
    made = [event("n:model", "model", model=model, tokens=tokens) for model, tokens in calls]
    return [event("n", "start"), *made, event("n", **{"phase": "end"} | ending)]


@pytest.mark.parametrize(
    ("model", "rate"), [("big", 10), ("big-1", 10), ("big-2-x", 20), ("bi", None), (None, None)]
)
def test_the_longest_prefix_gives_the_rate(model, rate):
    assert RATES.rate_for(model) == rate


@pytest.mark.parametrize(
    ("events", "recorded", "estimated", "unpriced"),
    [
        pytest.param(calling(("big", 100), tokens=100, cost_usd=0.5), 0.5, None, 0, id="recorded wins"),
        pytest.param(
            calling(("big", 100), ("small", 100), ("odd", 5), tokens=205), None, 1.1, 5, id="by call"
        ),
        pytest.param(calling(("small", 100), ("big", 100), tokens=300), None, 0.3, 0, id="by first model"),
        pytest.param(calling(tokens=100, model="big"), None, 1, 0, id="by the ending's model"),
        pytest.param(calling(phase="error", tokens=100, model="big"), None, 1, 0, id="error"),
        pytest.param(calling(phase="error", cost_usd=0.5), 0.5, None, 0, id="error with only a cost"),
        pytest.param(calling(phase="interrupt", tokens=100, model="big"), None, 1, 0, id="interrupt"),
        pytest.param(
            [event("p", "plan", tokens=7), event("p", "plan", tokens=100, model="big")], None, 1, 7, id="plan"
        ),
    ],
)
def test_pricing(events, recorded, estimated, unpriced):
    cost = priced(*events)
    assert (cost.recorded_cost_usd, cost.estimated_cost_usd, cost.unpriced_tokens) == (
        recorded,
        estimated,
        unpriced,
    )
    assert cost.complete is not bool(unpriced)
    assert ("lower bound" in cost.format()) is bool(unpriced)


def test_a_running_node_is_no_error():
    assert priced(event("n", "start")).errors == 0


def test_tokens_that_an_error_does_not_cover_stay_outside_the_total():
    cost = priced(*calling(("big", 9), phase="error", tokens=4))
    assert (cost.tokens, cost.tokens_before_error) == (4, 5)
    assert "spent inside nodes that then failed" in cost.format()


@pytest.mark.parametrize("tokens", [10, 15])
def test_a_token_counts_for_its_model_once(tokens):
    assert tokens_by_model(Memory(*calling(("big", 10), tokens=tokens, model="big"))) == {"big": tokens}


def test_nodes_are_merged_over_runs():
    trace = Memory(
        event("cheap", "end", tokens=500, model="small"),
        event("dear", "end", 2, tokens=100, model="big"),
        event("dear", "end", 3, run_id="s", tokens=100, model="small"),
    )
    assert [(each.node, each.cost_usd, each.models) for each in by_node(trace, rates=RATES)] == [
        ("dear", 1.1, ["big", "small"]),
        ("cheap", 0.5, ["small"]),
    ]
    thread = attribute_thread(trace, "t", rates=RATES)
    assert (thread.tokens, thread.cost_usd, [each.executions for each in thread.per_node]) == (
        700,
        1.6,
        [1, 2],
    )


def test_bad_requests():
    with pytest.raises(TypeError, match="needs a run_id"):
        attribute(Memory())
    with pytest.raises(ReplayError, match="no events for thread_id 't'"):
        attribute_thread(Memory(), "t")
