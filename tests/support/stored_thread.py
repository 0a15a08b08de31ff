"""A graph that stops half way. It uses only 0.1.7's API, so that either product can run it.

python stored_thread.py DATABASE start|resume
"""

import json
import operator
import sqlite3
import sys
from contextlib import closing, suppress
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import add_messages

from grapharc import Budget, GraphARC, GraphARCState
from grapharc.runtime.graph import END, START


class Review(GraphARCState):
    parts: list[int] = []
    notes: Annotated[list[str], operator.add] = []
    messages: Annotated[list[AnyMessage], add_messages] = []


def build(saver, ran, broken):
    def read(part):
        ran.append(part)
        if broken and part == 2:
            raise ConnectionError
        return {"notes": [f"read {part}"]}

    graph = GraphARC(Review, name="review", budget=Budget(max_concurrency=1))
    graph.add_node(
        "split", lambda review: {"parts": [0, 1, 2], "notes": ["split"]}, writes={"parts", "notes"}
    )
    graph.add_node("read", read, writes={"notes"})
    graph.add_node(
        "sum", lambda review: {"messages": [AIMessage(f"{len(review.notes)} notes")]}, writes={"messages"}
    )
    graph.add_edge(START, "split").add_edge(["split", "read"], "sum")
    graph.add_fanout_edge("split", lambda review: [("read", part) for part in review.parts])
    return graph.add_conditional_edge("sum", lambda review: "done", {"done": END}).compile(saver)


def start(database):
    with closing(sqlite3.connect(database, check_same_thread=False)) as connection, suppress(ConnectionError):
        build(SqliteSaver(connection), [], broken=True).invoke(
            {"messages": [HumanMessage("go")]}, thread_id="t"
        )


def resume(database):
    with closing(sqlite3.connect(database, check_same_thread=False)) as connection:
        result = build(SqliteSaver(connection), ran := [], broken=False).invoke(None, thread_id="t")
    return {"ran": ran, "notes": result["notes"], "said": [message.content for message in result["messages"]]}


RESUMED = {"ran": [2], "notes": ["split", "read 0", "read 1", "read 2"], "said": ["go", "4 notes"]}

if __name__ == "__main__":
    print(json.dumps({"start": start, "resume": resume}[sys.argv[2]](sys.argv[1])))
