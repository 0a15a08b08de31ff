"""Packages that take a compiled LangGraph graph take ours."""

import asyncio
from typing import Annotated

import pytest
from ag_ui.core import RunAgentInput, UserMessage
from ag_ui_langgraph import LangGraphAgent
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph, add_messages
from langgraph_supervisor import create_supervisor

import grapharc
from grapharc import START, Budget, BudgetExceeded, Command, GraphARC, GraphARCState, interrupt
from grapharc.testing import ScriptedChatModel

# The hosts call what LangGraph has deprecated.
pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning"),
]

THREAD = {"configurable": {"thread_id": "t"}}
QUESTION = {"messages": [("user", "Look it up.")]}


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


def from_grapharc(reply, checkpointer=None, budget=None):
    graph = GraphARC(Chat, name="expert", budget=budget).add_edge(START, "reply")
    graph.add_node("reply", lambda chat: {"messages": [reply(chat.messages)]}, writes={"messages"})
    return graph.compile(checkpointer).as_runnable()


def from_langgraph(reply, checkpointer=None, budget=None):
    builder = StateGraph(MessagesState).add_edge(START, "reply")
    builder.add_node("reply", lambda chat: {"messages": [reply(chat["messages"])]})
    return grapharc.compile(builder, checkpointer, budget=budget, name="expert")


@pytest.fixture(params=[from_grapharc, from_langgraph])
def make_agent(request):
    """Makes a graph named "expert", whose one node appends `reply(messages)` to its messages."""
    return request.param


def answer(messages):
    return ScriptedChatModel(responses=["It is 42."]).invoke(messages)


def ask_first(messages):
    return AIMessage(f"It is {interrupt('Which one?')}.")


def lead(tool, **arguments):
    call = {"name": tool, "args": arguments, "id": "call-1"}
    return ScriptedChatModel(responses=[AIMessage("", tool_calls=[call]), "Done."])


def under_a_supervisor(agent):
    return create_supervisor([agent], model=lead("transfer_to_expert")).compile(InMemorySaver())


def under_a_deep_agent(agent):
    return create_deep_agent(
        lead("task", description="Look it up.", subagent_type="expert"),
        subagents=[{"name": "expert", "description": "Looks things up.", "runnable": agent}],
        checkpointer=InMemorySaver(),
    )


def texts(result):
    return [message.content for message in result["messages"]]


@pytest.mark.parametrize("host", [under_a_supervisor, under_a_deep_agent])
class TestAsASubAgent:
    def test_answers(self, make_agent, host):
        found = texts(asyncio.run(host(make_agent(answer)).ainvoke(QUESTION, THREAD)))
        assert "It is 42." in found
        assert found[-1] == "Done."

    def test_pauses_its_host(self, make_agent, host):
        app = host(make_agent(ask_first))
        assert app.invoke(QUESTION, THREAD)["__interrupt__"][0].value == "Which one?"
        assert "It is 7." in texts(app.invoke(Command(resume=7), THREAD))

    def test_keeps_its_budget(self, make_agent, host):
        with pytest.raises(BudgetExceeded):
            host(make_agent(answer, budget=Budget(max_tokens=1))).invoke(QUESTION, THREAD)


def served(agent, messages, **forwarded):
    """The events of one request to AG-UI's server."""
    request = RunAgentInput(
        thread_id="t",
        run_id="r",
        state={},
        messages=messages,
        tools=[],
        context=[],
        forwarded_props=forwarded,
    )

    async def events():
        return [event async for event in LangGraphAgent(name="expert", graph=agent).run(request)]

    found = asyncio.run(events())
    assert (found[0].type, found[-1].type) == ("RUN_STARTED", "RUN_FINISHED")
    return found


def last_messages(events):
    return [event.messages for event in events if event.type == "MESSAGES_SNAPSHOT"][-1]


def test_ag_ui_serves_a_conversation(make_agent):
    agent = make_agent(answer, InMemorySaver())
    events = served(agent, [UserMessage(id="1", content="What is it?")])
    assert [event.step_name for event in events if event.type == "STEP_STARTED"] == ["reply"]
    events = served(agent, [*last_messages(events), UserMessage(id="2", content="Sure?")])
    assert [one.content for one in last_messages(events)] == [
        "What is it?",
        "It is 42.",
        "Sure?",
        "It is 42.",
    ]


def test_ag_ui_resumes_a_pause(make_agent):
    agent, asked = make_agent(ask_first, InMemorySaver()), [UserMessage(id="1", content="What is it?")]
    events = served(agent, asked)
    assert [event.value for event in events if event.type == "CUSTOM"] == ["Which one?"]
    assert last_messages(served(agent, asked, command={"resume": 7}))[-1].content == "It is 7."


def test_ag_ui_forks_at_an_edited_message(make_agent):
    agent = make_agent(answer, InMemorySaver())
    first = last_messages(served(agent, [UserMessage(id="1", content="What is it?")]))
    served(agent, [*first, UserMessage(id="2", content="Sure?")])
    edited = last_messages(served(agent, [*first, UserMessage(id="2", content="Why?")]))
    assert [one.content for one in edited] == ["What is it?", "It is 42.", "Why?", "It is 42."]
    assert "update" in [one.metadata["source"] for one in agent.get_state_history(THREAD)]
