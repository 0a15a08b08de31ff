from difflib import SequenceMatcher

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grapharc.observe import ReplayError, diff_trace, format_diff
from tests.support.events import Memory, event
from tests.support.traces import FIXTURES

paths = st.text("abc", max_size=30) | st.text("ab", max_size=30)


def diff_of(a, b):
    """Each run is a list of (node, delta)."""
    events = [
        event(node, "end", step, run_id=run_id, state_delta=delta)
        for run_id, writes in (("a", a), ("b", b))
        for step, (node, delta) in enumerate(writes)
    ]
    return diff_trace(
        Memory(event("x", "plan", run_id="a"), event("x", "plan", run_id="b"), *events), "a", "b"
    )


@settings(max_examples=400)
@given(paths, paths)
def test_paths_are_aligned_as_difflib_aligns_them(a, b):
    diff = diff_of([(node, None) for node in a], [(node, None) for node in b])
    opcodes = SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    assert [(each.op, each.a_nodes, each.b_nodes) for each in diff.path_ops] == [
        (op, list(a[from_a:to_a]), list(b[from_b:to_b])) for op, from_a, to_a, from_b, to_b in opcodes
    ]


def test_time_plays_no_part():
    diff = diff_trace(FIXTURES / "linear.jsonl", "leek-1", "leek-2")
    assert diff.identical
    assert format_diff(diff) == "leek-1 == leek-2: same path (4 nodes), same state"


def test_every_kind_of_difference_is_listed():
    diff = diff_of([("n", {"k": 1, "old": None}), ("m", {})], [("n", {"k": 2, "termination_reason": 7})])
    assert not diff.identical
    assert format_diff(diff).splitlines() == [
        "a != b: path 2 -> 1 nodes; 1 node(s) wrote different deltas; 2 state field(s) differ; "
        "termination None -> 7",
        "  delete: ['m'] -> []",
        "  n: changed ['k']; only in A ['old']; only in B ['termination_reason']",
        "  state k: 1 -> 2",
        "  state termination_reason: None -> 7",
    ]


def test_nan_equals_nan():
    def run(number):
        return [("n", {"k": [{"score": float(number)}]})]

    assert diff_of(run("nan"), run("nan")).identical
    assert not diff_of(run("nan"), run("1")).identical


def test_runs_of_different_graphs_are_refused():
    with pytest.raises(ReplayError, match="different graphs"):
        diff_trace(Memory(event("n", "end"), event("n", "end", run_id="s", graph="h")), "r", "s")
