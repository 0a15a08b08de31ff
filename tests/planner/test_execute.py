"""Running a graph from synchronous code."""

import pytest

from grapharc import GraphARC
from grapharc.planner.execute import run_graph
from grapharc.runtime.graph import START
from tests.support.loops import (
    State,
    fail,
    later,
)


def graph_of(body):
    graph = GraphARC(State, name="one")
    graph.add_node("only", body, writes={"notes"})
    graph.add_edge(START, "only")
    return graph.compile()


def test_an_error_leaves_the_helper_thread(run_async):
    async def broken(state):
        fail(state)

    async def main():
        run_graph(graph_of(broken), {})

    with pytest.raises(RuntimeError, match="it broke"):
        run_async(main())


@pytest.mark.parametrize("body", [later, lambda state: {"notes": ["x"]}])
def test_run_graph_passes_options_on(body):
    compiled = graph_of(body)
    assert len(run_graph(compiled, {"notes": ["seed"]}, run_id="mine")["notes"]) == 2
    assert compiled.last_run.run_id == "mine"
