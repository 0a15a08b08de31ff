"""One small graph from either kind of builder, behind one way to call it."""

import operator
from typing import Annotated

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import grapharc
from grapharc import GraphARC, GraphARCState


class Payment(GraphARCState):
    payee: str = ""
    log: Annotated[list, operator.add] = []
    termination_reason: str | None = None


def say(word):
    return lambda state: {"log": [word]}


def compiled(kind, nodes, trace=None, saver=None, *, parallel=False, **options):
    """A chain of `nodes`, or all of them in one step. A compiled graph among them is a subgraph."""
    is_ours = kind == "GraphARC"
    builder = GraphARC(Payment, name="pay", trace=trace) if is_ours else StateGraph(Payment)
    before = START
    for name, body in nodes.items():
        if is_ours:
            (builder.add_node if callable(body) else builder.add_subgraph)(
                name, body, writes={"payee", "log"}
            )
        else:
            builder.add_node(name, body)
        builder.add_edge(START if parallel else before, name)
        before = name
    if is_ours:
        return builder.compile(saver, **options)
    return grapharc.compile(builder, saver, trace=trace, name="pay", **options)


class Thread:
    """The thread "t" of such a graph."""

    def __init__(self, kind, driver, nodes, trace, saver=None, **options):
        self.graph = compiled(kind, nodes, trace, saver or InMemorySaver(), **options)
        self.driver, self.trace = driver, trace
        self.address = "t" if kind == "GraphARC" else {"configurable": {"thread_id": "t"}}
        self.where = {"thread_id" if kind == "GraphARC" else "config": self.address}

    def invoke(self, given, **options):
        return self.driver.invoke(self.graph, given, **self.where, **options)

    def edit(self, values, **options):
        update = getattr(self.graph, f"{self.driver.prefix}update_state")
        return self.driver.finish(update(self.address, values, **options))

    def events(self, phase):
        return [event for event in self.trace.read_events() if event.phase == phase]

    def questions(self):
        return [
            (one.node, q["id"], q["value"]) for one in self.events("interrupt") for q in one.questions or ()
        ]

    def answers(self):
        return [(one.node, a["id"], a["value"]) for one in self.events("start") for a in one.answers or ()]
