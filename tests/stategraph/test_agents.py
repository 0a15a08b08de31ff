"""`ToolNode` and `create_agent` under `grapharc.compile`, against plain LangGraph."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as layers
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

import grapharc
from grapharc.testing import ScriptedChatModel
from tests.support.oracle import agreed, outcome
from tests.support.streams import RunRecorder, canonical

pytestmark = pytest.mark.usefixtures("engine")

THREAD = {"configurable": {"thread_id": "t"}}
MODES = ["values", "updates", "custom", "messages", "tasks", "checkpoints", "tools"]


@dataclass
class Context:
    user: str


class Report(BaseModel):
    """The answer."""

    total: int


@tool
def double(n: int) -> int:
    """Doubles."""
    return 2 * n


@tool
def fail(n: int) -> int:
    """Fails."""
    raise LookupError(n)


@tool
def ask(n: int) -> str:
    """Asks."""
    return interrupt(n)


@tool
def look(n: int, state: Annotated[dict, InjectedState], store: Annotated[BaseStore, InjectedStore]) -> str:
    """Reads the state and the store."""
    store.put(("tools",), str(n), {})
    return f"{sorted(state)} {len(state['messages'])} {len(store.search(('tools',)))}"


@tool
def inspect(n: int, runtime: ToolRuntime[Context]) -> str:
    """Reads its runtime."""
    runtime.stream_writer(n)
    return f"{runtime.context} {sorted(runtime.state)} {runtime.tool_call_id} {runtime.store is None}"


@tool
def command(n: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Returns a command."""
    return Command(update={"messages": [ToolMessage(str(n), tool_call_id=call_id)]})


@tool(return_direct=True)
def finish(n: int) -> str:
    """Ends the run."""
    return "finished"


TOOLS = [double, fail, ask, look, inspect, command, finish]


def calling(*names):
    calls = [{"name": name, "args": {"n": n}, "id": f"{name}{n}"} for n, name in enumerate(names)]
    return AIMessage("", tool_calls=calls)


def converse(driver, graph, answer="yes", turns=("one",)):
    """With each question answered: the chunks, the runs and the history."""
    chunks, runs = [], RunRecorder()
    options = {"config": THREAD | {"callbacks": [runs]}, "stream_mode": MODES, "context": Context("me")}

    def run(given):
        seen = []
        ending = outcome(driver.stream, graph, given, lambda chunk: seen.append(canonical(chunk)), **options)
        chunks.append(seen if isinstance(ending, list) else ending)

    for turn in turns:
        run({"messages": [HumanMessage(turn, id=turn)]})
        while graph.get_state(THREAD).interrupts:
            run(Command(resume=answer))
    history = [(one.values, one.next, one.metadata) for one in graph.get_state_history(THREAD)]
    return {"chunks": chunks, "runs": runs.tree(), "history": history}


def model_for(*steps):
    return ScriptedChatModel(responses=[*steps, "done"] * 2, on_exhausted="repeat")


def tool_loop(model, node, *, sends=False):
    def dispatch(state):
        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]

    graph = StateGraph(MessagesState, Context).add_node("tools", node)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_conditional_edges("model", dispatch if sends else tools_condition)
    return graph.add_edge(START, "model").add_edge("tools", "model")


@pytest.mark.parametrize(
    ("name", "sends"),
    [
        *[(name, False) for name in ("fail", "ask", "look", "inspect", "command", "unknown")],
        ("inspect", True),
    ],
)
def test_a_tool_node_runs_alike(name, sends, either_driver):
    def program(compile):
        builder = tool_loop(model_for(calling(name)), ToolNode(TOOLS), sends=sends)
        return converse(either_driver, compile(builder, InMemorySaver(), store=InMemoryStore()))

    agreed(program)


TOOL_NODES = {
    "plain": lambda: ToolNode(TOOLS, handle_tool_errors=True),
    "wrapped calls": lambda: ToolNode(
        TOOLS, handle_tool_errors="sorry", wrap_tool_call=lambda request, run: run(request)
    ),
    "bound": lambda: ToolNode(TOOLS, handle_tool_errors=True).with_config(tags=["own"]),
    "by hand": lambda: lambda state: ToolNode(TOOLS, handle_tool_errors=True).invoke(state),
}


@pytest.mark.parametrize("make", TOOL_NODES.values(), ids=TOOL_NODES)
def test_parallel_tool_calls_keep_their_order(make, either_driver):
    def program(compile):
        model = model_for(calling("command", "double", "fail", "command", "inspect"))
        return either_driver.invoke(
            compile(tool_loop(model, make())), {"messages": "go"}, context=Context("me")
        )

    assert len(agreed(program)["messages"]) == 8


def test_a_tool_hands_over_to_a_node_of_the_parent(either_driver):
    @tool
    def transfer(n: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hands over."""
        return Command(graph=Command.PARENT, goto="other", update={"messages": [HumanMessage(call_id)]})

    def program(compile):
        builder = StateGraph(MessagesState).add_node(
            "agent", create_agent(model_for(calling("transfer")), [transfer])
        )
        builder.add_node("other", lambda state: {"messages": [AIMessage("taken")]}).add_edge(START, "agent")
        return converse(either_driver, compile(builder, InMemorySaver()))

    assert "taken" in [message.text for message in agreed(program)["history"][0][0]["messages"]]


class Rewriting(layers.AgentMiddleware):
    def before_agent(self, state, runtime):
        runtime.stream_writer(runtime.context.user)

    def wrap_model_call(self, request, handler):
        return handler(request.override(messages=request.messages[-1:]))

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(messages=request.messages[-1:]))

    @layers.hook_config(can_jump_to=["end"])
    def after_model(self, state, runtime):
        return {"jump_to": "end"} if len(state["messages"]) > 9 else None


def summarizing():
    model = ScriptedChatModel(responses=["a summary"], on_exhausted="repeat")
    return layers.SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 2))


MIDDLEWARE = {
    "approval and summary": lambda: [layers.HumanInTheLoopMiddleware({"double": True}), summarizing()],
    "limits": lambda: [
        layers.ModelCallLimitMiddleware(thread_limit=5, run_limit=3),
        layers.ToolCallLimitMiddleware(run_limit=1),
    ],
    "rewriting": lambda: [Rewriting()],
}


def agent(*steps, **options):
    saved = {"checkpointer": InMemorySaver(), "store": InMemoryStore()}
    return create_agent(model_for(*steps), TOOLS, context_schema=Context, name="helper", **saved, **options)


@pytest.mark.parametrize("make", MIDDLEWARE.values(), ids=MIDDLEWARE)
def test_an_agent_runs_alike(make, either_driver, engine):
    def program(compile):
        graph = compile(agent(calling("double"), calling("inspect"), middleware=make()))
        return converse(either_driver, graph, {"decisions": [{"type": "approve"}]}, ("one", "two"))

    before = grapharc.engine_counts()
    assert all(isinstance(chunks, list) for chunks in agreed(program)["chunks"])
    assert [name for name, count in grapharc.engine_counts().items() if count > before[name]] == [engine]


def test_an_agent_has_the_same_events():
    async def events(graph):
        stream = graph.astream_events({"messages": "go"}, THREAD, context=Context("me"))
        return [canonical(event) async for event in stream]

    def program(compile):
        return asyncio.run(
            events(compile(agent(calling("look"), calling("finish"), middleware=[Rewriting()])))
        )

    assert agreed(program)


def test_an_agent_gives_a_structured_response(either_driver):
    def program(compile):
        report = AIMessage("", tool_calls=[{"name": "Report", "args": {"total": 2}, "id": "r"}])
        graph = compile(agent(calling("double", "command", "double"), report, response_format=Report))
        return either_driver.invoke(graph, {"messages": "go"}, config=THREAD)

    assert agreed(program)["structured_response"] == Report(total=2)
