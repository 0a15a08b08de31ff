"""An error handler's edges in `get_graph()`, in Mermaid and in the report."""

import asyncio
import re
from typing import Literal, TypedDict

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, Send

import grapharc
from grapharc import GraphARC
from grapharc.observe import replay, to_mermaid
from grapharc.observe.report._graphs import graphs_of
from tests.support.graphs import State, fail, idle

HANDLER = "__error_handler__fetch"
down = fail(ConnectionError("down"))


class Plain(TypedDict, total=False):
    n: int


def annotated(state, error) -> Command[Literal["alert"]]:
    return Command(goto="alert")


def bare(state, error):
    return Command(goto="alert")


def sends(state, error):
    return Command(goto=[Send("alert", 1), Send("alert", 2)])


def of_stategraph(state) -> Command[Literal["alert"]]:
    return Command(goto="alert")


def fanning_out(handler, workers=("fetch",), trace=None, alert=idle, **alert_options):
    graph = GraphARC(State, name="g", trace=trace).add_node("split", idle, writes=()).add_edge(START, "split")
    graph.add_node("fetch", down, writes=(), error_handler=handler)
    graph.add_node("alert", alert, writes=(), **alert_options)
    return graph.add_fanout_edge("split", lambda state: [(name, 1) for name in workers])


def arrows(trace):
    """Those between nodes, on which the diagram and the report must agree."""
    drawn = re.findall(r'\["([\w/]+)"\] -\.?-> \w+\["([\w/]+)"\]', to_mermaid(trace, "r"))
    reported = [edge[:2] for graph in graphs_of(replay(trace, "r")) for edge in graph.edges]
    assert {pair for pair in reported if START not in pair and END not in pair} == set(drawn)
    return set(drawn)


def edges(drawing):
    return {(edge.source, edge.target) for edge in drawing.edges}


@pytest.mark.parametrize("handler", [annotated, bare, sends])
def test_a_handlers_target_is_no_worker(engine, either_driver, trace, handler):
    either_driver.invoke(fanning_out(handler, ["fetch"] * 2, trace).compile(), {}, run_id="r")
    assert arrows(trace) == {("split", "fetch"), ("fetch", "alert")}


def test_nor_is_it_when_it_is_retried(engine, trace):
    retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    with pytest.raises(ConnectionError):
        fanning_out(bare, trace=trace, alert=down, retry_policy=retry).compile().invoke({}, run_id="r")
    assert arrows(trace) == {("split", "fetch"), ("fetch", "alert")}


@pytest.mark.parametrize("workers", [["alert"], ["fetch", "alert"]])
def test_a_target_that_was_also_sent_work_is_a_worker(engine, trace, workers):
    fanning_out(annotated, workers, trace).compile().invoke({}, run_id="r")
    assert arrows(trace) == {("fetch", "alert"), *(("split", name) for name in workers)}


@pytest.mark.parametrize("handler", [annotated, bare])
def test_in_a_subgraph(engine, trace, handler):
    graph = GraphARC(State, name="g", trace=trace).add_edge(START, "sub")
    graph.add_subgraph("sub", fanning_out(handler).compile(), writes=()).compile().invoke({}, run_id="r")
    assert arrows(trace) == {("sub/split", "sub/fetch"), ("sub/fetch", "sub/alert")}


def test_get_graph_keeps_the_way_of_a_success():
    def handler(state, error) -> Command[Literal["alert", "typo"]] | None: ...

    graph = GraphARC(State, name="g").add_edge(START, "fetch").add_edge("alert", "tidy")
    graph.add_node("fetch", idle, writes=(), error_handler=handler)
    compiled = graph.add_node("alert", idle, writes=()).add_node("tidy", idle, writes=()).compile()

    wanted = {(START, "fetch"), ("fetch", END), ("fetch", "alert"), ("alert", "tidy"), ("tidy", END)}
    assert edges(compiled.get_graph()) == edges(compiled.as_runnable().get_graph()) == wanted


def test_get_graph_with_a_router_to_the_same_target():
    graph = GraphARC(State, name="g").add_edge(START, "fetch").add_node("alert", idle, writes=())
    graph.add_node("fetch", idle, writes=(), error_handler=annotated)
    graph.add_conditional_edge("fetch", lambda state: "bad", {"bad": "alert"})
    assert edges(graph.compile().get_graph()) == {(START, "fetch"), ("fetch", "alert"), ("alert", END)}


def test_a_stategraphs_handler_is_a_node_between_the_two(trace):
    builder = StateGraph(Plain).add_node("split", idle).add_node("alert", idle).add_edge(START, "split")
    builder.add_node("fetch", down, error_handler=of_stategraph)
    builder.add_conditional_edges("split", lambda state: [Send("fetch", {})])
    graph = grapharc.compile(builder, trace=trace)
    graph.invoke({"n": 1})

    trace.path.write_text(trace.path.read_text().replace(graph.last_run.run_id, "r"))
    assert arrows(trace) == {("split", "fetch"), ("fetch", HANDLER), (HANDLER, "alert")}


@pytest.mark.parametrize("is_default", [False, True])
def test_get_graph_of_a_stategraph(is_default):
    builder = StateGraph(Plain).add_node("alert", idle).add_edge(START, "fetch")
    builder.add_node("fetch", idle, error_handler=None if is_default else of_stategraph)
    if is_default:
        builder.set_node_defaults(error_handler=of_stategraph)
    graph, handler = grapharc.compile(builder), "__default_error_handler__" if is_default else HANDLER

    wanted = {(START, "fetch"), ("fetch", END), ("fetch", handler), (handler, "alert"), ("alert", END)}
    wanted |= {("alert", handler)} if is_default else set()
    assert edges(graph.get_graph()) == edges(asyncio.run(graph.aget_graph())) == wanted
