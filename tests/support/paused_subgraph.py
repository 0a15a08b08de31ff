"""A thread that is paused inside a subgraph. `paused_subgraph.py DATABASE` makes it."""

import operator
import sqlite3
import sys
from contextlib import closing
from typing import Annotated

from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import interrupt

from grapharc import GraphARC, GraphARCState
from grapharc.runtime.graph import START


class Child(GraphARCState):
    recent: Annotated[list[str], lambda old, new: (old + new)[-4:]] = []
    total: Annotated[int, operator.add] = 0
    messages: Annotated[list[AnyMessage], add_messages] = []
    notes: list[str] = []
    text: str = ""


class Parent(Child):
    notes: Annotated[list[str], operator.add] = []


def plan(state):
    summary = [RemoveMessage(id=REMOVE_ALL_MESSAGES), SystemMessage("summary"), state.messages[-1]]
    return {"recent": ["planned"], "total": 2, "messages": summary, "notes": [*state.notes, "planned"]}


def ask(state):
    return {"recent": [interrupt("Go?")], "total": 4}


def build(saver):
    fields = Child.model_fields
    child = GraphARC(Child, name="child").add_node("plan", plan, writes=fields)
    child.add_node("draft", lambda state: {"text": "drafted"}, writes=fields).add_node(
        "ask", ask, writes=fields
    )
    child.add_edge(START, "plan").add_edge("plan", "draft").add_edge("draft", "ask")
    parent = GraphARC(Parent, name="parent").add_edge(START, "audit").add_edge(START, "deploy")
    parent.add_node("audit", lambda state: {"recent": ["audited"], "total": 8}, writes=fields)
    return parent.add_subgraph("deploy", child.compile(), writes=fields).compile(saver)


def start(graph, **options):
    messages = [HumanMessage("old"), HumanMessage("question")]
    given = {"recent": ["1", "2", "3", "4"], "total": 1, "messages": messages, "notes": ["in"]}
    return graph.invoke(given, thread_id="t", **options)


def summary_of(state):
    return {**state, "messages": [message.content for message in state["messages"]]}


# After the answer "yes".
RESUMED = {
    "recent": ["4", "audited", "planned", "yes"],
    "total": 15,
    "messages": ["summary", "question"],
    "notes": ["in", "planned"],
    "text": "drafted",
}

if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[1], check_same_thread=False)) as connection:
        start(build(SqliteSaver(connection)))
