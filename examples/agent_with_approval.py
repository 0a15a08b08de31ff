"""A tool-calling agent that pauses for a person's approval before it refunds an order."""

import argparse
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from grapharc import Budget, GraphARC, GraphARCState
from grapharc.runtime.graph import END, START
from grapharc.testing import ScriptedChatModel

refunded: list[str] = []


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


@tool
def look_up(order: str) -> str:
    """Tell what became of an order."""
    return f"{order} was lost in the post"


@tool
def refund(order: str) -> str:
    """Refund an order, if a person agrees."""
    # A resume runs the node again from its start, so the side effect comes after the question.
    if interrupt(f"Refund {order}?") != "yes":
        return "the refund was declined"
    refunded.append(order)
    return f"{order} is refunded"


TOOLS = [look_up, refund]
SCRIPT: list[str | AIMessage] = [
    AIMessage("", tool_calls=[{"name": "look_up", "args": {"order": "A-17"}, "id": "1"}]),
    AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "A-17"}, "id": "2"}]),
    "Your request has been dealt with.",
]
model = ScriptedChatModel(responses=SCRIPT).bind_tools(TOOLS)


def think(chat: Chat) -> dict[str, object]:
    return {"messages": [model.invoke(chat.messages)]}


agent = GraphARC(Chat, name="support", strict=True, budget=Budget(max_iterations=10))
agent.add_node("think", think, writes={"messages"})
agent.add_node("tools", ToolNode(TOOLS), writes={"messages"})
agent.add_edge(START, "think").add_edge("tools", "think")
agent.add_conditional_edge("think", tools_condition, {"tools": "tools", END: END})


def main(answer: str) -> None:
    graph = agent.compile(InMemorySaver())
    paused = graph.invoke({"messages": [("user", "Where is order A-17?")]}, thread_id="ticket-1")
    [question] = paused["__interrupt__"]
    print(f"paused: {question.value} {answer}")

    result = graph.invoke(Command(resume=answer), thread_id="ticket-1")
    for message in result["messages"]:
        if message.text:
            print(f"{message.type}: {message.text}")
    print(f"refunded: {refunded}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answer", nargs="?", choices=["yes", "no"], default="yes")
    main(parser.parse_args().answer)
