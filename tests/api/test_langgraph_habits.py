"""What people who come from LangGraph expect to find."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.errors import GraphRecursionError
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel

from grapharc import GraphARC, GraphARCState
from grapharc.runtime.graph import END, START
from grapharc.testing import ScriptedChatModel
from tests.support.graphs import chain, fan_out, idle, spend

pytestmark = pytest.mark.usefixtures("engine")


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []
    note: str = ""


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def remember(text: str, call: Annotated[str, InjectedToolCallId]) -> Command:
    """Keep a note."""
    return Command(update={"note": text, "messages": [ToolMessage("kept", tool_call_id=call)]})


@tool
async def later() -> str:
    """Answer after a turn of the loop."""
    await asyncio.sleep(0)
    return "now"


def agent(**calls):
    tools = [add, remember, later]
    script = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": name} for name, args in calls.items()]),
        "done",
    ]
    model = ScriptedChatModel(responses=script).bind_tools(tools)
    graph = GraphARC(Chat, name="agent").add_edge(START, "think").add_edge("tools", "think")
    graph.add_node("think", lambda chat: {"messages": [model.invoke(chat.messages)]}, writes=["messages"])
    graph.add_node("tools", ToolNode(tools), writes=["messages", "note"])
    return graph.add_conditional_edge("think", tools_condition, {"tools": "tools", END: END}).compile()


def test_a_tool_node(driver, engine):
    graph = agent(add={"a": 1, "b": 2}, remember={"text": "three"})
    result = driver.invoke(graph, {"messages": [("user", "1 + 2?")]})
    assert ([message.content for message in result["messages"][2:]], result["note"]) == (
        ["3", "kept", "done"],
        "three",
    )
    assert (graph.last_run.engine, graph.last_run.meter.tokens > 0) == (engine, True)


def test_a_runnable_is_awaited_under_the_async_entry_points(run_async):
    assert run_async(agent(later={}).ainvoke({"messages": ["?"]}))["messages"][2].content == "now"


def test_structured_output_needs_scripted_tool_calls():
    class Answer(BaseModel):
        n: int

    with pytest.raises(NotImplementedError):
        ScriptedChatModel(responses=["text"]).with_structured_output(Answer)
    model = ScriptedChatModel(
        responses=[AIMessage("", tool_calls=[{"name": "Answer", "args": {"n": 1}, "id": "1"}])]
    )
    assert model.with_structured_output(Answer).invoke("?") == Answer(n=1)


@pytest.mark.parametrize("pause", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
def test_static_interrupts(pause):
    graph = chain(lambda state: {"n": 1}, lambda state: {"n": 2}).compile(InMemorySaver(), **pause)
    assert (graph.invoke({}, thread_id="t")["n"], graph.invoke(None, thread_id="t")["n"]) == (1, 2)
    with pytest.raises(ValueError, match=r"unknown nodes: \['ghost'\]"):
        chain(idle).compile(**dict.fromkeys(pause, ("ghost",)))


def test_the_store_reaches_nodes_and_subgraphs(driver, engine):
    store, child = (
        InMemoryStore(),
        chain(lambda state: {"box": get_store().get(("user",), "k").value}).compile(),
    )
    graph = chain(lambda state: get_store().put(("user",), "k", {"v": 1})).add_subgraph(
        "sub", child, writes=["box"]
    )
    graph = graph.add_edge("a", "sub").compile(store=store)
    assert (driver.invoke(graph, {})["box"], graph.last_run.engine) == ({"v": 1}, engine)


def test_config_carries_tags_metadata_and_the_limit_but_no_context(driver):
    seen = []
    graph = chain(lambda state, ctx: seen.append((get_config(), ctx))).add_edge("a", "a").compile()
    configurable = {"user": "ada", "thread_id": "t", "grapharc_ctx": "forged", "__grapharc_run": "forged"}
    config = {"tags": ["mine"], "metadata": {"k": 1}, "recursion_limit": 2, "configurable": configurable}
    with pytest.raises(GraphRecursionError):
        driver.invoke(graph, {}, config=config)
    [(got, ctx), _] = seen
    assert (got["tags"], got["metadata"]["k"], got["configurable"]["user"]) == (["mine"], 1, "ada")
    assert got["configurable"]["grapharc_ctx"] is ctx is graph.last_run
    assert ctx.thread_id == "t"


def test_config_carries_callbacks(driver):
    class Listener(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name, **kwargs):
            heard.append(name)

    heard = []
    driver.invoke(chain(idle).compile(), {}, config={"callbacks": [Listener()]})
    assert heard == ["LangGraph", "a"]


def test_get_graph():
    assert "a --> b" in chain(idle, idle).compile().get_graph().draw_mermaid()


def test_concurrent_callers_each_get_their_own_run(run_async):
    async def node(state):
        await asyncio.sleep(0)
        spend(state.n)

    async def call(tokens):
        runs = []
        await graph.ainvoke({"n": tokens}, on_start=runs.append)
        return runs[0]

    async def main():
        return await asyncio.gather(*map(call, [5, 6, 7]))

    graph = chain(node).compile()
    runs = run_async(main())
    assert ([run.meter.tokens for run in runs], len({run.run_id for run in runs})) == ([5, 6, 7], 3)


def test_a_progress_bar_counts_the_workers(driver, capsys):
    graph = fan_out(driver.node(idle), range(25)).compile()
    driver.invoke(graph, {})
    assert capsys.readouterr().err == ""
    driver.invoke(graph, {}, progress=True)
    assert "25/25" in capsys.readouterr().err.rpartition("\r")[2]
