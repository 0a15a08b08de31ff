"""What a newcomer is likely to type either works or says what to type instead."""

import pytest

from grapharc import GraphARC, WritePermissionError
from grapharc.observe.trace import TraceRecorder
from grapharc.profiling import profile
from tests.support.graphs import State, chain, idle, phases


@pytest.mark.parametrize("as_given", [str, lambda path: path])
def test_a_path_is_a_trace(tmp_path, as_given):
    chain(idle, trace=as_given(tmp_path / "t.jsonl")).compile().invoke({})
    assert phases(TraceRecorder(tmp_path / "t.jsonl")) == ["topology", "start", "end"]


def test_a_budget_that_is_none_of_ours():
    with pytest.raises(TypeError, match=r"budget must be a Budget, as in Budget\(max_tokens=.*got dict"):
        chain(idle, budget={"max_tokens": 5}).compile().invoke({})


def test_a_string_for_writes():
    with pytest.raises(WritePermissionError, match=r"use writes=\{'log'\}"):
        GraphARC(State, name="g").add_node("a", idle, writes="log")


def test_profiling_a_builder():
    with pytest.raises(TypeError, match=r"compiled GraphARC graph.*got GraphARC"):
        profile(chain(idle), {})
