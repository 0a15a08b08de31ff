"""Putting checkpoints into a saver by hand, and looking at what its database holds."""

import sqlite3
from contextlib import closing
from typing import Annotated

import psycopg
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph.message import add_messages

from grapharc import START, GraphARC, GraphARCState


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


def reply(chat):
    return {"messages": [AIMessage(f"reply {len(chat.messages):04}".ljust(600, "."))]}


def chat_graph(saver, **options):
    graph = GraphARC(Chat, name="chat").add_node("reply", reply, writes={"messages"})
    return graph.add_edge(START, "reply").compile(saver, **options)


def talk(graph, turns, thread_id="t"):
    for _ in range(turns):
        result = graph.invoke({"messages": [("user", "go on")]}, thread_id=thread_id)
    return result


def on(thread_id="t", namespace=""):
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}


def put(saver, config=None, **values):
    versions = dict.fromkeys(values, 1)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(config or on(), checkpoint, {"source": "loop", "step": 0}, versions)


def values_of(saver, config=None):
    return saver.get_tuple(config or on()).checkpoint["channel_values"]


def sql(target, statement):
    is_url = "://" in str(target)
    with closing(psycopg.connect(target) if is_url else sqlite3.connect(target)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
    return rows


def stored_bytes(target):
    rows = sql(target, "SELECT data FROM grapharc_blobs UNION ALL SELECT data FROM grapharc_records")
    return b"".join(data for (data,) in rows)
