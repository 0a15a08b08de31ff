"""Traces written by 0.1.7 give the values that 0.1.7 computed from them."""

import json

import pytest

from grapharc.observe import attribute, replay, summarize, to_mermaid
from tests.support.traces import FIXTURES

NAMES = [
    "conditional_loop",
    "fan_out",
    "linear",
    "model_cost",
    "node_error",
    "resumed_thread",
    "scripted_planner",
]


def apply_known_differences(name, cost):
    if name == "scripted_planner":
        cost["unpriced_tokens"] = 1761  # The planner's own tokens have no price.
    if name == "model_cost":
        draft = next(entry for entry in cost["per_node"] if entry["node"] == "draft")
        draft["models"] = ["toy/small"]  # Named by the `end` event alone.


@pytest.mark.parametrize("name", NAMES)
def test_a_trace_gives_its_expected_values(name):
    path = FIXTURES / f"{name}.jsonl"
    runs = json.loads(path.with_suffix(".expected.json").read_text("utf-8"))
    assert runs
    for run_id, expected in runs.items():
        apply_known_differences(name, expected["attribute"])
        run = replay(path, run_id)
        assert {
            "summarize": summarize(path, run_id).model_dump(),
            "to_mermaid": to_mermaid(path, run_id),
            "replay": {"path": run.path, "final_state": run.replay_state()},
            "attribute": attribute(path, run_id).model_dump(),
        } == expected
