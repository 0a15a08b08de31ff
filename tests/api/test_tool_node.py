"""LangGraph's `ToolNode`, in each form that it can be given its calls in."""

import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from grapharc import GraphARC, RemoteNodeError
from grapharc.runtime.graph import START, StateTypeError, WritePermissionError

pytestmark = pytest.mark.usefixtures("engine")


class Chat(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages] = []
    items: list[str] = []
    total: Annotated[int, operator.add] = 0
    spent: Annotated[float, operator.add] = 0.0
    files: Annotated[dict[str, str], operator.or_] = {}
    latest: Annotated[list[str], lambda old, new: new] = []
    secret: str = ""


@tool
def look(
    state: Annotated[Any, InjectedState],
    items: Annotated[Any, InjectedState("items")],
    store: Annotated[Any, InjectedStore()],
    runtime: ToolRuntime[Any, Any],
) -> str:
    """Say what was injected."""
    kinds = [type(found).__name__ for found in (state, runtime.state, store, runtime.store)]
    runtime.stream_writer("looked")
    return f"{kinds} {items} {runtime.context} {runtime.tool_call_id}"


@tool
def scribble(items: Annotated[Any, InjectedState("items")]) -> str:
    """Edit the injected state."""
    items.append("scribbled")
    return " ".join(items)


@tool
def write(update: dict, runtime: ToolRuntime[Any, Any], goto: str = "") -> Command:
    """Write to the state."""
    done = ToolMessage("written", tool_call_id=runtime.tool_call_id)
    return Command(update={**update, "messages": [done]}, goto=goto or ())


@tool
def ask(question: str) -> str:
    """Ask a person."""
    return interrupt(question)


@tool
def whose(runtime: ToolRuntime[Any, Any]) -> str:
    """Say whose run this is."""
    return runtime.context


TOOLS = ToolNode([whose, look, scribble, write, ask])


def calls_in(chat):
    return chat.messages[-1].tool_calls


def with_state(chat):
    return [{"__type": "tool_call_with_context", "tool_call": call, "state": chat} for call in calls_in(chat)]


# The node, and what makes its payloads if it is a worker.
FORMS = {
    "state": (TOOLS, None),
    "state by hand": (lambda chat: TOOLS.invoke(chat), None),
    "calls by hand": (lambda chat: TOOLS.invoke(calls_in(chat)), None),
    "payloads": (TOOLS, lambda chat: [[call] for call in calls_in(chat)]),
    "payloads by hand": (lambda call: TOOLS.invoke([call]), calls_in),
    "payloads with state": (TOOLS, with_state),
}
WORKERS = [name for name, (_, payloads) in FORMS.items() if payloads]

every_form = pytest.mark.parametrize("form", FORMS)


def after(chat):
    return {"secret": "after"}


def ours(form, saver=None, executor=None, **options):
    node, payloads = FORMS[form]
    graph = GraphARC(Chat, name="g", **options).add_node("after", after, writes=["secret"])
    graph.add_node("tools", node, writes=Chat.model_fields.keys() - {"secret"}, executor=executor)
    if payloads:
        graph.add_fanout_edge(START, lambda chat: [("tools", payload) for payload in payloads(chat)])
    else:
        graph.add_edge(START, "tools")
    return graph.compile(saver, store=InMemoryStore())


def plain(form):
    node, payloads = FORMS[form]
    graph = StateGraph(Chat).add_node("after", after).add_node("tools", node)
    if payloads:
        graph.add_conditional_edges(START, lambda chat: [Send("tools", each) for each in payloads(chat)])
    else:
        graph.add_edge(START, "tools")
    return graph.compile(store=InMemoryStore())


def asking(*calls):
    calls = [{"name": name, "args": args, "id": str(place)} for place, (name, args) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=calls)], "items": ["kept"], "total": 10}


def writing(*updates):
    return asking(*[("write", {"update": update}) for update in updates])


def answers(result):
    return [message.content for message in result["messages"][1:]]


def summary(result):
    return {**result, "messages": answers(result)}


@pytest.fixture(params=[False, True], ids=["unstored", "stored"])
def memory(request):
    return InMemorySaver() if request.param else None


@every_form
def test_tools_are_given_what_langgraph_gives_them(driver, engine, form, memory):
    graph, calls = ours(form, memory), [("look", {}), ("look", {})]
    expected = answers(driver.invoke(plain(form), asking(*calls), context="ada"))
    assert "['kept'] ada 1" in expected[1]
    assert answers(driver.invoke(graph, asking(*calls), context="ada")) == expected
    assert graph.last_run.engine == engine
    assert driver.stream(graph, asking(*calls), stream_mode="custom") == ["looked", "looked"]


@every_form
def test_an_edit_of_injected_state_stays_out_of_the_run(driver, form, memory):
    graph = ours(form, memory)
    result = driver.invoke(graph, asking(("scribble", {})), thread_id="t")
    assert (answers(result), result["items"]) == (["kept scribbled"], ["kept"])
    assert not memory or driver.state(graph, "t").values["items"] == ["kept"]


@pytest.mark.parametrize("form", [*WORKERS, "calls by hand"])
def test_an_edit_of_injected_state_stays_out_of_a_siblings_view(driver, form, memory):
    result = driver.invoke(ours(form, memory), asking(*[("scribble", {})] * 3))
    assert answers(result) == ["kept scribbled"] * 3


@every_form
def test_commands_of_parallel_tools_go_through_the_reducers(driver, engine, form, memory):
    calls = [
        ("write", {"update": {"total": 1, "files": {"a": "1"}, "latest": ["a"], "items": ["new"]}}),
        ("missing", {}),
        ("write", {"update": {"total": 2, "files": {"b": "2"}, "latest": ["b"]}}),
        ("write", {"update": {"total": 4}}),
    ]
    graph = ours(form, memory)
    result = summary(driver.invoke(graph, asking(*calls), thread_id="t"))
    assert result == summary(driver.invoke(plain(form), asking(*calls)))
    assert (result["total"], graph.last_run.engine) == (17, engine)
    assert not memory or summary(driver.state(graph, "t").values) == result


@every_form
def test_commands_may_route(driver, form):
    calls = asking(*[("write", {"update": {}, "goto": "after"})] * 2)
    assert driver.invoke(ours(form), calls)["secret"] == "after"


@pytest.mark.parametrize("strict", [False, True])
def test_writes_that_cannot_be_joined_are_each_streamed(driver, memory, strict):
    graph, calls = ours("state", memory, strict=strict), writing({"latest": ["a"]}, {"latest": ["b"]})
    updates = driver.stream(graph, calls, stream_mode="updates")[0]["tools"]
    assert [update["latest"] for update in updates if "latest" in update] == [["a"], ["b"]]
    assert driver.invoke(graph, calls)["latest"] == ["b"]


def test_the_trace_has_the_joined_update(driver, trace):
    driver.invoke(ours("state", trace=trace), writing({"total": 1}, {"total": 2}))
    [end] = [event for event in trace.read_events() if event.phase == "end"]
    assert (end.state_delta["total"], len(end.state_delta["messages"])) == (3, 2)


@pytest.mark.parametrize("form", ["state", "payloads"])
def test_on_an_executor(driver, form):
    with ThreadPoolExecutor(1) as pool:
        graph = ours(form, executor=pool)
        calls = [("whose", {}), *[("write", {"update": {"latest": [text]}}) for text in "ab"]]
        result = driver.invoke(graph, asking(*calls), context="ada")
        assert (answers(result), result["latest"]) == (["ada", "written", "written"], ["b"])


def test_a_worker_on_an_executor_has_no_state_to_inject(driver):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RemoteNodeError, match="give the state to a tool"):
        driver.invoke(ours("payloads", executor=pool), asking(("scribble", {})))


@every_form
@pytest.mark.parametrize("make", [ours, plain])
def test_two_commands_cannot_write_a_field_without_a_reducer(driver, form, make):
    with pytest.raises(InvalidUpdateError, match="items"):
        driver.invoke(make(form), writing({"items": ["a"]}, {"items": ["b"]}))


@every_form
@pytest.mark.parametrize(
    ("update", "error"), [({"secret": "x"}, WritePermissionError), ({"total": "x"}, StateTypeError)]
)
def test_every_command_is_held_to_the_contract(driver, form, update, error):
    graph = ours(form, InMemorySaver())
    with pytest.raises(error, match=next(iter(update))):
        driver.invoke(graph, writing({"total": 1}, update, {"total": 2}), thread_id="t")
    values = driver.state(graph, "t").values
    assert "secret" not in values
    assert form in WORKERS or values["total"] == 10


@every_form
def test_a_tool_that_interrupts(driver, engine, form, saver):
    saver = InMemorySaver() if driver.is_async else saver
    graph = ours(form, saver)
    calls = asking(("ask", {"question": "sure?"}), ("write", {"update": {"total": 1}}))
    assert [pause.value for pause in driver.invoke(graph, calls, thread_id="t")["__interrupt__"]] == ["sure?"]
    result = driver.invoke(graph, Command(resume="yes"), thread_id="t")
    assert (answers(result), result["total"], graph.last_run.engine) == (["yes", "written"], 11, engine)


@every_form
def test_parallel_interrupts_each_get_their_own_answer(driver, engine, form):
    graph = ours(form, InMemorySaver())
    result = driver.invoke(graph, asking(*[("ask", {"question": text}) for text in "abc"]), thread_id="t")
    for _ in "abc":
        if pauses := result.get("__interrupt__"):
            resume = {pause.id: pause.value.upper() for pause in pauses}
            result = driver.invoke(graph, Command(resume=resume), thread_id="t")
    # LangGraph hands out one node's answers in the order in which its threads happen to ask.
    in_order = sorted if engine == "langgraph" and form not in WORKERS else list
    assert (in_order(answers(result)), graph.last_run.engine) == (["A", "B", "C"], engine)


def test_the_writes_of_finished_tools_outlast_a_siblings_pause(driver):
    graph = GraphARC(Chat, name="g").add_node("tools", TOOLS, writes=Chat.model_fields)
    graph.add_node("wait", lambda chat: {"secret": interrupt("?")}, writes=["secret"])
    graph = graph.add_edge(START, "tools").add_edge(START, "wait").compile(InMemorySaver())
    driver.invoke(graph, writing({"spent": 0.5}, {"spent": 0.25}), thread_id="t")
    assert driver.invoke(graph, Command(resume="go"), thread_id="t")["spent"] == 0.75


@every_form
def test_tools_in_a_subgraph_of_a_worker_see_the_subgraphs_state(driver, form):
    graph = GraphARC(Chat, name="outer").add_subgraph("sub", ours(form), writes=["messages"])
    graph.add_fanout_edge(START, lambda chat: [("sub", asking(("look", {})))])
    result = driver.invoke(graph.compile(store=InMemoryStore()), {"items": ["outer"]}, context="ada")
    expected = answers(driver.invoke(plain(form), asking(("look", {})), context="ada"))
    assert [message.content for message in result["messages"]] == expected
