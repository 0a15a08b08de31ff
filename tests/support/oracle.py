"""Runs one program on plain LangGraph and under `grapharc.compile`, and compares what it saw."""

from langgraph.graph import START, StateGraph

import grapharc
from tests.support.streams import canonical


def plainly(graph, checkpointer=None, **options):
    return graph.compile(checkpointer, **options) if isinstance(graph, StateGraph) else graph


def agreed(program):
    """`program` takes the function to compile with. Gives what it returned under ours."""
    theirs, ours = program(plainly), program(grapharc.compile)
    assert canonical(ours) == canonical(theirs)
    return ours


def outcome(call, *args, **keywords):
    """What the call returns, or the class of what it raises."""
    try:
        return call(*args, **keywords)
    except Exception as error:
        return type(error)


def chain(state, *nodes, context_schema=None, **options):
    """The nodes one after another, as "n0", "n1" and so on. Each is added with `options`."""
    graph, last = StateGraph(state, context_schema), START
    for place, node in enumerate(nodes):
        graph.add_node(f"n{place}", node, **options).add_edge(last, last := f"n{place}")
    return graph
