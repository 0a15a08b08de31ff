"""A small fan-out for tests that need the trace of a real run. Child processes import it too."""

import operator
from collections import Counter
from typing import Annotated, Any

from langgraph.graph import END, START

from grapharc import GraphARC, GraphARCState

WHOLE_RUN = Counter(
    {
        ("topology", "topology"): 1,
        ("split", "start"): 1,
        ("split", "end"): 1,
        ("work", "start"): 3,
        ("work", "end"): 3,
    }
)


class State(GraphARCState):
    made: Annotated[list[Any], operator.add] = []


def build(trace, make=lambda: 1, workers=3):
    graph = GraphARC(State, name="fan", trace=trace)
    graph.add_node("split", lambda state: None, writes=set())
    graph.add_node("work", lambda state: {"made": [make()]}, writes={"made"}, input_schema=State)
    graph.add_edge(START, "split")
    graph.add_fanout_edge("split", lambda state: [("work", State()) for _ in range(workers)])
    graph.add_edge("work", END)
    return graph.compile()


def shape(events):
    return Counter((event.node, event.phase) for event in events)
