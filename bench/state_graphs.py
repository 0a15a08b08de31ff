"""One `StateGraph` under `grapharc.compile` with our saver, and on plain LangGraph with its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import grapharc
from bench import savers
from grapharc.bench.names import ENGINES
from grapharc.bench.plain_langgraph import PlainBuilder
from grapharc.bench.services import new_threads, on_thread
from grapharc.bench.storage import in_our_saver
from grapharc.bench.workloads import Job, Setting

AGENT_TURNS = 50
# The question, the calls, their two results and the answer.
MESSAGES_PER_TURN = 5


def weather(city: str) -> str:
    """The weather in a city."""
    return f"It is sunny in {city}."


def population(city: str) -> str:
    """How many people live in a city."""
    return f"Many people live in {city}."


class ToolCaller(BaseChatModel):
    """It calls both tools on the city that it is asked about, and then repeats what they said."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage(" ".join(message.text for message in messages[-2:]))
        else:
            calls = [
                {"name": name, "args": {"city": messages[-1].text}, "id": f"{name} {len(messages)}"}
                for name in ("weather", "population")
            ]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(setting: Setting, adopt: Callable[[Any], Any]) -> Job:
    storage = setting.database()
    graph = adopt(create_agent(ToolCaller(), [weather, population], checkpointer=storage.saver))
    cities = [f"city {turn}" for turn in range(AGENT_TURNS)]

    def run() -> tuple[str, Any]:
        (thread,) = new_threads(1)
        for city in cities:
            state = graph.invoke({"messages": [HumanMessage(city)]}, on_thread(thread))
        return thread, state

    def check(result: tuple[str, Any]) -> bool:
        thread, state = result
        answers = [message.text for message in state["messages"][MESSAGES_PER_TURN - 1 :: MESSAGES_PER_TURN]]
        is_stored = storage.drain()[thread].values["messages"] == state["messages"]
        return is_stored and answers == [f"{weather(city)} {population(city)}" for city in cities]

    return Job(run, check, graph)


def build(workload: str, contender: str, setting: Setting) -> Job:
    is_ours, name = contender in ENGINES, workload.removeprefix("compile_")
    if is_ours:
        builder = partial(PlainBuilder, compile=grapharc.compile)
        setting = replace(setting, builder=builder, open_storage=partial(in_our_saver, None))
    else:
        setting = replace(setting, builder=PlainBuilder)
    if name == "agent":
        return agent(setting, grapharc.compile if is_ours else lambda graph: graph)
    return savers.WORKLOADS[f"saver_{name}"](setting)
