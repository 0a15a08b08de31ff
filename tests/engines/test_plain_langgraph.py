"""An agent shows the same chunks, events and runs as it does when it is built with plain LangGraph."""

import asyncio
from typing import Annotated
from unittest import mock

import pytest
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.tools import tool
from langchain_core.tracers.context import tracing_v2_enabled
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode
from langsmith import traceable

from grapharc import END, START, Command, GraphARC, GraphARCState, interrupt
from tests.support.graphs import chain
from tests.support.streams import RunRecorder, canonical


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


@tool
def refund(order: str):
    """Refund an order."""
    return interrupt(f"Refund {order}?")


def think(state):
    if len(state.messages) == 1:
        return {
            "messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "7"}, "id": "c"}])]
        }
    GenericFakeChatModel(messages=iter(["not for the reader"])).invoke("?", {"tags": ["nostream"]})
    dispatch_custom_event("thought", 1)
    return {"messages": [GenericFakeChatModel(messages=iter(["it is done"])).invoke(state.messages)]}


def sum_up(state):
    return {"messages": [GenericFakeChatModel(messages=iter(["in short"])).invoke("?")]}


def agent(is_plain):
    # In a list, since LangGraph takes a graph in a node's closure for a declared subgraph.
    called = [StateGraph(Chat).add_node("sum_up", sum_up).add_edge(START, "sum_up").compile()]
    graph = StateGraph(Chat) if is_plain else GraphARC(Chat, name="agent")
    writes = {} if is_plain else {"writes": {"messages"}}
    graph.add_node("think", think, **writes).add_node("tools", ToolNode([refund]), **writes)
    graph.add_node("summary", lambda state: called[0].invoke(state), **writes)
    graph.add_edge(START, "think").add_edge("tools", "think").add_edge("summary", END)
    add_router = graph.add_conditional_edges if is_plain else graph.add_conditional_edge
    add_router("think", lambda state: bool(state.messages[-1].tool_calls), {True: "tools", False: "summary"})
    return graph.compile(InMemorySaver()) if is_plain else graph.compile(InMemorySaver(), engine="direct")


def watch(call, **keywords):
    """What `call` gives in a turn that pauses and is resumed, and the runs, for ours and for LangGraph's."""
    for graph in (agent(is_plain=False), agent(is_plain=True)):
        config = {"configurable": {"thread_id": "t"}, "callbacks": [runs := RunRecorder()], "tags": ["chat"]}
        turns = [{"messages": [("user", "refund 7")]}, Command(resume="yes")]
        chunks = [canonical(call(graph, given, config=config, **keywords)) for given in turns]
        yield as_json(chunks), as_json(runs.tree())


def as_json(seen):
    """As a tracing tool shows it. Here a router's input is the dict of the state, and there the instance."""
    if isinstance(seen, dict):
        # Only our checkpoints name their run.
        own = "run_id" if "source" in seen else None
        return {key: as_json(value) for key, value in seen.items() if key != own}
    if isinstance(seen, tuple) and seen[:1] == ("Chat",):
        return as_json(seen[1])
    return list(map(as_json, seen)) if isinstance(seen, list | tuple) else seen


@pytest.mark.parametrize(
    "keywords", [{}, {"subgraphs": True}, {"subgraphs": True, "version": "v2"}], ids=repr
)
@pytest.mark.parametrize("mode", ["messages", "updates", "values", "tasks", "checkpoints", "debug"])
def test_chunks_and_runs(driver, mode, keywords):
    ours, theirs = watch(driver.stream, stream_mode=mode, **keywords)
    assert ours[0] == theirs[0]
    assert ours[1] == theirs[1]
    assert all(ours[0])


@pytest.mark.parametrize(
    "keywords", [{}, {"include_types": ["chat_model"]}, {"exclude_tags": ["nostream"]}], ids=repr
)
def test_events(keywords):
    async def events(graph, given, **options):
        return [event async for event in graph.astream_events(given, version="v2", **options)]

    ours, theirs = watch(lambda *args, **options: asyncio.run(events(*args, **options)), **keywords)
    assert ours[0] == theirs[0]
    assert "on_chat_model_stream" in [event["event"] for event in ours[0][1]]


def test_langsmith_nests_a_traceable_under_its_node():
    class Client(mock.MagicMock):
        def create_run(self, *, name, id, parent_run_id=None, **_):
            names[id] = name
            parents[name] = names.get(parent_run_id)

    names, parents = {}, {}
    graph = chain(lambda state: traceable(lambda: None, name="inner")()).compile(engine="direct")
    with tracing_v2_enabled(client=Client()):
        graph.invoke({})
    assert parents == {"LangGraph": None, "a": "LangGraph", "inner": "a"}


def test_a_task_returns_its_result_under_events():
    async def events():
        return [event async for event in graph.astream_events({})]

    graph = chain(lambda state: {"n": task(abs_of)(-3).result()}).compile(InMemorySaver(), engine="direct")
    assert asyncio.run(events())[-1]["data"]["output"]["n"] == 3


def test_a_replay_from_the_input_shows_handlers_that_input():
    def replayed(engine):
        graph = chain(lambda state: None).add_conditional_edge(START, lambda state: "a", {"a": "a"})
        graph, runs = graph.compile(InMemorySaver(), engine=engine), RunRecorder()
        graph.invoke({"n": 7}, thread_id="t")
        first = list(graph.get_state_history("t"))[-1].config["configurable"]["checkpoint_id"]
        graph.invoke(None, thread_id="t", checkpoint_id=first, config={"callbacks": [runs]})
        return runs.tree()

    assert replayed("direct") == replayed("langgraph")


def abs_of(number):
    return abs(number)
