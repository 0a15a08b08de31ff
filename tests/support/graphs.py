import operator
import time
from typing import Annotated, Any

from grapharc import GraphARC, GraphARCState
from grapharc.runtime.graph import END, START
from grapharc.testing import ScriptedChatModel


class State(GraphARCState):
    n: int = 0
    box: Any = None
    log: Annotated[list[str], operator.add] = []


def idle(state):
    return None


def chain(*fns, schema=State, writes=None, **options):
    """A builder with the nodes a, b, c... in a row. They may write every field by default."""
    graph = GraphARC(schema, name="g", **options)
    previous = START
    for name, fn in zip("abcdefgh", fns, strict=False):
        graph.add_node(name, fn, writes=schema.model_fields if writes is None else writes)
        graph.add_edge(previous, name)
        previous = name
    return graph


def fan_out(worker, payloads, *, schema=State, input_schema=None, **options):
    """A builder in which node s sends each payload to node w."""
    graph = GraphARC(schema, name="g", **options)
    graph.add_node("s", idle, writes=()).add_edge(START, "s")
    graph.add_node("w", worker, writes=schema.model_fields, input_schema=input_schema).add_edge("w", END)
    return graph.add_fanout_edge("s", lambda state: [("w", payload) for payload in payloads])


def remote(body, executor, payloads=None, *, writes=State.model_fields, budget=None, trace=None, **options):
    """A builder whose node w runs on `executor`: once on the state, or once for each payload."""
    graph = GraphARC(State, name="g", budget=budget, trace=trace)
    graph.add_node("w", body, writes=writes, executor=executor, **options)
    if payloads is None:
        return graph.add_edge(START, "w")
    return graph.add_fanout_edge(START, lambda state: [("w", payload) for payload in payloads])


def fail(error):
    def node(state):
        raise error

    return node


def spin(state=None):
    while True:
        time.sleep(0.001)


def spend(tokens, **model_options):
    """Make one model call that costs `tokens` in all."""
    return ScriptedChatModel(responses=["x" * 4 * (tokens - 1)], **model_options).invoke("hi")


def phases(trace):
    return [event.phase for event in trace.read_events()]


def endings(trace):
    return [event for event in trace.read_events() if event.phase in ("end", "error", "interrupt")]


def assert_every_start_ends_once(trace):
    steps = [event.step for event in endings(trace)]
    assert len(steps) == len(set(steps))
    assert {event.step for event in trace.read_events() if event.phase == "start"} <= set(steps)
