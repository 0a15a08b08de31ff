"""The graphs that a service runs: with stored threads, tools, pauses and callbacks."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Annotated, Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START
from langgraph.graph.message import add_messages
from langgraph.types import Command, interrupt

from grapharc import GraphARCState
from grapharc.bench.storage import Storage, Thread, in_memory
from grapharc.bench.workloads import Job, Setting, as_node, tiny_loop

LOOP_STEPS = 400
# A turn has 1.6 KB of text.
QUESTION_SIZE, FINDING_SIZE, ANSWER_SIZE = 200, 1000, 400
# One for the input, one for the start, and one after each of three nodes.
CHECKPOINTS_PER_PASS = 5


class Conversation(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


class Request(GraphARCState):
    number: int = 0
    draft: str = ""
    approver: str = ""
    outcome: str = ""


class ChainCounter(BaseCallbackHandler):
    def __init__(self) -> None:
        self.starts = self.ends = 0

    def on_chain_start(self, *args: Any, **kwargs: Any) -> None:
        self.starts += 1

    def on_chain_end(self, *args: Any, **kwargs: Any) -> None:
        self.ends += 1


def new_threads(count: int) -> list[str]:
    return [uuid4().hex for _ in range(count)]


def on_thread(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


def _text(kind: str, topic: str, size: int) -> str:
    return f"{kind} on {topic}:".ljust(size, ".")


def _topic(message: AnyMessage) -> str:
    return str(message.content).partition(":")[0].partition(" on ")[2]


def _question(thread: str, turn: int) -> dict[str, Any]:
    return {"messages": [HumanMessage(_text("question", f"{thread}/{turn}", QUESTION_SIZE))]}


def _model(state: Any) -> dict[str, Any]:
    last = state.messages[-1]
    topic = _topic(last)
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(_text("answer", topic, ANSWER_SIZE))]}
    call = {"name": "search", "args": {"topic": topic}, "id": f"call {len(state.messages)}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def _tool(state: Any) -> dict[str, Any]:
    (call,) = state.messages[-1].tool_calls
    finding = _text("finding", call["args"]["topic"], FINDING_SIZE)
    return {"messages": [ToolMessage(finding, tool_call_id=call["id"])]}


def _after_model(state: Any) -> str:
    return "tool" if state.messages[-1].tool_calls else "done"


def _agent(setting: Setting, storage: Storage, schema: type[Any] = Conversation) -> Any:
    graph = setting.builder(schema, name="agent")
    graph.add_node("model", as_node(setting, _model), writes={"messages"})
    graph.add_node("tool", as_node(setting, _tool), writes={"messages"})
    graph.add_edge(START, "model")
    graph.add_conditional_edge("model", _after_model, {"tool": "tool", "done": END})
    graph.add_edge("tool", "model")
    return graph.compile(storage.saver)


def _transcript(thread: str, turns: int) -> list[tuple[str, str]]:
    return [
        line
        for topic in (f"{thread}/{turn}" for turn in range(turns))
        for line in (
            ("human", _text("question", topic, QUESTION_SIZE)),
            ("ai", ""),
            ("tool", _text("finding", topic, FINDING_SIZE)),
            ("ai", _text("answer", topic, ANSWER_SIZE)),
        )
    ]


def lines(state: dict[str, Any]) -> list[tuple[str, str]]:
    return [(message.type, message.content) for message in state["messages"]]


def _conversations_check(storage: Storage, turns: int, graph: Any = None) -> Callable[[dict[str, Any]], bool]:
    def check(results: dict[str, Any]) -> bool:
        stored = {thread: Thread(turns * CHECKPOINTS_PER_PASS, state) for thread, state in results.items()}
        return storage.drain(graph) == stored and all(
            lines(state) == _transcript(thread, turns) for thread, state in results.items()
        )

    return check


def long_thread(setting: Setting, turns: int, schema: type[Any] = Conversation) -> Job:
    storage = setting.database()
    graph = _agent(setting, storage, schema)

    def run() -> dict[str, Any]:
        (thread,) = new_threads(1)
        for turn in range(turns):
            state = graph.invoke(_question(thread, turn), config=on_thread(thread))
        return {thread: state}

    return Job(run, _conversations_check(storage, turns, None if schema is Conversation else graph), graph)


def concurrent_threads(setting: Setting, threads: int, turns: int) -> Job:
    run_async = setting.run_async
    assert run_async, "concurrent threads need an event loop"
    storage = setting.database()
    graph = _agent(setting, storage)

    async def converse(thread: str) -> tuple[str, Any]:
        for turn in range(turns):
            state = await graph.ainvoke(_question(thread, turn), config=on_thread(thread))
        return thread, state

    async def run_all() -> dict[str, Any]:
        return dict(await asyncio.gather(*map(converse, new_threads(threads))))

    return Job(lambda: run_async(run_all()), _conversations_check(storage, turns), graph)


def approvals(setting: Setting, threads: int) -> Job:
    storage = setting.database()
    builder = setting.builder(Request, name="approval")
    builder.add_node("draft", lambda state: {"draft": f"refund {state.number}"}, writes={"draft"})
    builder.add_node("approve", lambda state: {"approver": interrupt(state.draft)}, writes={"approver"})
    builder.add_node(
        "act", lambda state: {"outcome": f"{state.draft} by {state.approver}"}, writes={"outcome"}
    )
    for source, target in pairwise([START, "draft", "approve", "act", END]):
        builder.add_edge(source, target)
    graph = builder.compile(storage.saver)

    def run() -> tuple[list[str], list[Any], list[Any]]:
        names = new_threads(threads)
        paused = [graph.invoke({"number": n}, config=on_thread(name)) for n, name in enumerate(names)]
        ended = [
            graph.invoke(Command(resume=f"clerk {n}"), config=on_thread(name)) for n, name in enumerate(names)
        ]
        return names, paused, ended

    drafts = [{"number": n, "draft": f"refund {n}"} for n in range(threads)]
    outcomes = [
        draft | {"approver": f"clerk {n}", "outcome": f"refund {n} by clerk {n}"}
        for n, draft in enumerate(drafts)
    ]

    def check(result: tuple[list[str], list[Any], list[Any]]) -> bool:
        names, paused, ended = result
        asked = [[pause.value for pause in state.pop("__interrupt__", ())] for state in paused]
        stored = {
            name: Thread(CHECKPOINTS_PER_PASS, state) for name, state in zip(names, outcomes, strict=True)
        }
        return (
            storage.drain() == stored
            and asked == [[draft["draft"]] for draft in drafts]
            and (paused, ended) == (drafts, outcomes)
        )

    return Job(run, check, graph)


def callback_loop(setting: Setting, turns: int) -> Job:
    loop = tiny_loop(setting, turns)
    # The graph is a chain, and so are the node and the router of each step.
    chains = 1 + 2 * turns

    def run() -> tuple[Any, int, int]:
        counter = ChainCounter()
        state = loop.graph.invoke({"turns": 0}, config={"callbacks": [counter]})
        return state, counter.starts, counter.ends

    return Job(run, lambda result: result == ({"turns": turns}, chains, chains), loop.graph)


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "stored_loop_memory": partial(tiny_loop, turns=LOOP_STEPS, stored=lambda setting: in_memory()),
    "stored_loop_sqlite": partial(tiny_loop, turns=LOOP_STEPS, stored=Setting.database),
    "long_thread": partial(long_thread, turns=100),
    "approvals": partial(approvals, threads=60),
    "concurrent_threads": partial(concurrent_threads, threads=100, turns=3),
    "callback_loop": partial(callback_loop, turns=LOOP_STEPS),
}
