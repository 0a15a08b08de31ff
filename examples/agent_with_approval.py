"""A tool-calling agent that pauses for a person's approval before it refunds an order.

python agent_with_approval.py ask threads.db           # pauses, and exits
python agent_with_approval.py answer threads.db yes    # goes on, in a new process
"""

import argparse
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.tools import tool
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition

from grapharc import END, START, Budget, Command, CompiledGraphARC, GraphARC, GraphARCState, interrupt
from grapharc.checkpoint import open_saver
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
# A stand-in for a model: its reply to each length of conversation.
SCRIPT: dict[int, str | AIMessage] = {
    1: AIMessage("", tool_calls=[{"name": "look_up", "args": {"order": "A-17"}, "id": "1"}]),
    3: AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "A-17"}, "id": "2"}]),
}


def think(chat: Chat) -> dict[str, object]:
    reply = SCRIPT.get(len(chat.messages), "Your request has been dealt with.")
    model = ScriptedChatModel(responses=[reply]).bind_tools(TOOLS)
    return {"messages": [model.invoke(chat.messages)]}


agent = GraphARC(Chat, name="support", strict=True, budget=Budget(max_iterations=10))
agent.add_node("think", think, writes={"messages"})
agent.add_node("tools", ToolNode(TOOLS), writes={"messages"})
agent.add_edge(START, "think").add_edge("tools", "think")
agent.add_conditional_edge("think", tools_condition, {"tools": "tools", END: END})


def ask(graph: CompiledGraphARC) -> None:
    result = graph.invoke({"messages": [("user", "Where is order A-17?")]}, thread_id="ticket-1")
    for question in result.get("__interrupt__", ()):
        print(f"paused: {question.value}")


def answer(graph: CompiledGraphARC, verdict: str) -> None:
    # An answer that names its question cannot approve a later one, however often it is sent.
    answers = {question.id: verdict for question in graph.get_state("ticket-1").interrupts}
    if not answers:
        print("nothing is waiting for an answer")
        return
    for message in graph.invoke(Command(resume=answers), thread_id="ticket-1")["messages"]:
        if message.text:
            print(f"{message.type}: {message.text}")
    print(f"refunded: {refunded}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["ask", "answer"])
    parser.add_argument("database")
    parser.add_argument("verdict", nargs="?", choices=["yes", "no"], default="yes")
    arguments = parser.parse_args()
    with open_saver(arguments.database) as saver:
        compiled = agent.compile(saver)
        if arguments.action == "ask":
            ask(compiled)
        else:
            answer(compiled, arguments.verdict)
