"""The work that is timed. It uses only the API of 0.1.7, so that both products run the same code."""

import copy
import operator
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START
from langgraph.graph.message import add_messages
from pydantic import BaseModel

from grapharc import GraphARC, GraphARCState


@dataclass
class Job:
    """`run` is timed. `check` then says whether its result is right."""

    run: Callable[[], Any]
    check: Callable[[Any], bool]


@dataclass
class Setting:
    contender: str
    scratch: Path


def nested_dict(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "name": f"item {number}",
        "tags": ["a", "b"],
        "meta": {"score": 0.5, "path": [1, 2, 3]},
    }


def messages(count: int) -> list[AnyMessage]:
    return [(AIMessage if n % 2 else HumanMessage)(f"message number {n}", id=str(n)) for n in range(count)]


class Chat(GraphARCState):
    turns: int = 0
    messages: Annotated[list[AnyMessage], add_messages] = []


class Counter(GraphARCState):
    turns: int = 0


def _copying(setting: Setting, value: Any, times: int) -> Job:
    copier: Callable[[Any], Any] = copy.deepcopy
    if setting.contender == "copium":
        from copium import deepcopy as copier
    elif setting.contender == "core":
        from grapharc._core import deepcopy as copier

    def run() -> Any:
        for _ in range(times - 1):
            copier(value)
        return copier(value)

    return Job(run, lambda result: result == value and result is not value)


def copy_dicts(setting: Setting) -> Job:
    return _copying(setting, [nested_dict(number) for number in range(200)], times=50)


def copy_messages(setting: Setting) -> Job:
    return _copying(setting, Chat(messages=messages(1000)), times=10)


def merge_lists(setting: Setting) -> Job:
    writes = [[number] for number in range(10_000)]

    def check(result: list[int]) -> bool:
        return result == list(range(10_000))

    if setting.contender == "left fold":
        return Job(lambda: reduce(operator.add, writes, []), check)
    from grapharc.runtime.contract.reducers import merge

    return Job(lambda: merge(operator.add, [], writes), check)


def _loop(
    setting: Setting, schema: type[BaseModel], node: Callable[[Any], Any], turns: int, *, stored: bool
) -> Any:
    def route(state: Any) -> str:
        return "again" if state.turns < turns else "done"

    graph = GraphARC(schema, name="loop").add_node("turn", node, writes=set(schema.model_fields))
    graph.add_edge(START, "turn").add_conditional_edge("turn", route, {"again": "turn", "done": END})
    database = setting.scratch / "threads.db"
    return graph.compile(SqliteSaver(sqlite3.connect(database, check_same_thread=False)) if stored else None)


def chat_loop(setting: Setting, *, stored: bool = False) -> Job:
    def reply(state: Any) -> dict[str, Any]:
        return {"turns": state.turns + 1, "messages": [AIMessage(f"reply to {len(state.messages)}")]}

    graph, history = _loop(setting, Chat, reply, 50, stored=stored), messages(1000)
    return Job(
        lambda: graph.invoke({"messages": history}),
        lambda result: len(result["messages"]) == 1050 and result["messages"][-1].content == "reply to 1049",
    )


def tiny_loop(setting: Setting, turns: int, *, stored: bool = False) -> Job:
    graph = _loop(setting, Counter, lambda state: {"turns": state.turns + 1}, turns, stored=stored)
    return Job(lambda: graph.invoke({"turns": 0}), lambda result: result == {"turns": turns})


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "copy_dicts": copy_dicts,
    "copy_messages": copy_messages,
    "merge_lists": merge_lists,
    "chat_loop": chat_loop,
    "chat_loop_sqlite": lambda setting: chat_loop(setting, stored=True),
    "tiny_loop_sqlite": lambda setting: tiny_loop(setting, 200, stored=True),
}
