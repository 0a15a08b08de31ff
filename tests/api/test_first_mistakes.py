"""What a newcomer is likely to type either works or says what to type instead."""

import asyncio
from typing import Literal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command

import grapharc
from grapharc import START, Budget, GraphARC, WritePermissionError
from grapharc.observe.trace import TraceRecorder
from grapharc.profiling import profile
from grapharc.runtime.graph import END, GraphRoutingError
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


def test_langgraphs_config_in_place_of_a_thread_id():
    graph, config = chain(idle).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    calls = [graph.get_state, graph.get_state_history, lambda config: graph.update_state(config, {"n": 1})]
    for call in [*calls, lambda config: graph.invoke({}, thread_id=config)]:
        with pytest.raises(TypeError, match="the thread id itself, and not a config"):
            call(config)


def test_a_resume_without_a_thread_id():
    with pytest.raises(ValueError, match="cannot resume without a thread; pass the thread_id"):
        chain(idle).compile(InMemorySaver()).invoke(Command(resume=1))


def test_a_list_of_targets_maps_each_to_itself():
    graph = chain(idle).add_node("tools", lambda state: {"n": 1}, writes={"n"})
    assert (
        graph.add_conditional_edge("a", lambda state: "tools", ["tools", END]).compile().invoke({})["n"] == 1
    )


def test_a_dispatcher_that_returns_a_name():
    with pytest.raises(GraphRoutingError, match=r"must return \(node, payload\) pairs.*got '__end__'"):
        chain(idle).add_fanout_edge("a", lambda state: END).compile().invoke({})


def test_reading_the_context_as_a_config():
    with pytest.raises(TypeError, match=r"get_config\(\)"):
        chain(lambda state, config: config["configurable"]).compile().invoke({})


def test_profiling_an_async_graph_from_async_code():
    async def body(state):
        with pytest.raises(RuntimeError, match="await aprofile"):
            profile(chain(body).compile(), {})

    asyncio.run(body(None))


def test_a_commands_annotation_is_drawn():
    def jumps(state) -> Command[Literal["there"]]:
        return Command(goto="there")

    def jumps_to_a_typo(state) -> Command[Literal["nowhere"]]:
        return Command()

    graph = chain(jumps).add_node("there", jumps_to_a_typo, writes=()).compile()
    assert ("a", "there") in [(edge.source, edge.target) for edge in graph.get_graph().edges]


def test_a_resume_without_a_saver():
    with pytest.raises(RuntimeError, match=r"without checkpointer; pass a saver to compile\(\)"):
        chain(idle).compile().invoke(Command(resume=1))


def plain_graph(**options):
    return grapharc.compile(StateGraph(State).add_node("a", idle).add_edge(START, "a"), **options)


def test_a_stategraph_takes_a_run_id(driver, trace):
    driver.invoke(plain_graph(trace=trace), {"n": 1}, run_id="first")
    driver.stream(plain_graph(trace=trace), {"n": 1}, run_id="second")
    assert trace.run_ids() == ["first", "second"]


def test_a_misspelt_keyword_which_langgraph_would_pass_over():
    with pytest.warns(UserWarning, match="'budgt' is ignored; did you mean 'budget'"):
        plain_graph().invoke({"n": 1}, budgt=Budget(max_tokens=1))
    assert plain_graph().invoke({"n": 1}, of_a_host=True)["n"] == 1
