"""`as_runnable()` has LangGraph's interface, and keeps the graph's own guarantees."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import StateUpdate
from pydantic import BaseModel, ValidationError

from grapharc import (
    END,
    START,
    Budget,
    BudgetExceeded,
    Command,
    GraphARC,
    GraphARCState,
    StateTypeError,
    ThreadBusyError,
    WritePermissionError,
    interrupt,
    isolated,
)
from tests.support.graphs import spend

THREAD = {"configurable": {"thread_id": "t"}}


class Notes(GraphARCState):
    notes: Annotated[list[str], operator.add] = []
    count: int = 0


class PlainNotes(TypedDict):
    notes: Annotated[list[str], operator.add]
    count: int


def draft(state):
    spend(10)
    return {"notes": ["draft"]}


def ask(state):
    return {"notes": [interrupt("ship it?")]}


def send(state):
    return {"notes": ["sent"]}


def ours(second=send, saver=None, compiling=None, **options):
    graph = GraphARC(Notes, name="notes", **options)
    graph.add_node("first", draft, writes={"notes"}).add_node("second", second, writes={"notes"})
    return graph.add_edge(START, "first").add_edge("first", "second").compile(saver, **(compiling or {}))


def plain(second=send, saver=None):
    graph = StateGraph(Notes).add_node("first", draft).add_node("second", second)
    return graph.add_edge(START, "first").add_edge("first", "second").compile(saver, name="notes")


def parent_of(child, saver=None, schema=PlainNotes):
    return StateGraph(schema).add_node("child", child).add_edge(START, "child").compile(saver)


@pytest.fixture
def driver(either_driver):
    return either_driver


def call(driver, graph, method, *args, **options):
    return driver.finish(getattr(graph, driver.prefix + method)(*args, **options))


def outline(graph, config=THREAD, **options):
    history = graph.get_state_history(config, **options)
    return [(one.values, one.next, one.metadata["source"], one.metadata.get("user")) for one in history]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stream_mode": "updates"},
        {"stream_mode": ["values", "updates"], "output_keys": ["notes"]},
        {"version": "v2"},
        {"durability": "exit", "interrupt_before": ["second"], "context": None},
    ],
)
def test_runs_and_streams_as_langgraph_does(engine, driver, options):
    graph = ours(saver=InMemorySaver())
    runnable, oracle = graph.as_runnable(), plain(saver=InMemorySaver())
    for run in (driver.invoke, driver.stream):
        found, expected = (run(one, {"count": 1}, config=THREAD, **options) for one in (runnable, oracle))
        assert found == expected
        assert graph.last_run.engine == engine
    assert outline(runnable) == outline(oracle)


def test_events_are_langgraphs(engine):
    async def events(graph):
        found = graph.with_config(tags=["mine"]).astream_events({"count": 1}, version="v2")
        return [(one["event"], one["name"], "mine" in one["tags"]) async for one in found]

    assert asyncio.run(events(ours().as_runnable())) == asyncio.run(events(plain()))


def test_describes_itself_as_langgraph_does():
    runnable, oracle = ours().as_runnable(), plain()
    assert isinstance(runnable, CompiledStateGraph)
    assert runnable.name == "notes"
    assert runnable.get_graph().draw_mermaid() == oracle.get_graph().draw_mermaid()
    assert runnable.get_input_jsonschema() == oracle.get_input_jsonschema()
    assert runnable.get_output_jsonschema() == oracle.get_output_jsonschema()


def test_a_thread_moves_between_it_and_langgraph(engine, saver):
    runnable, oracle = ours(ask, saver).as_runnable(), plain(ask, saver)
    for first, second in ((runnable, oracle), (oracle, runnable)):
        saver.delete_thread("t")
        first.invoke({}, THREAD)
        assert second.get_state(THREAD).interrupts[0].value == "ship it?"
        assert second.invoke(Command(resume="yes"), THREAD)["notes"] == ["draft", "yes"]


def test_edits_and_forks_as_langgraph_does(engine, driver):
    def story(graph):
        graph.invoke({}, THREAD)
        call(driver, graph, "update_state", {**THREAD, "metadata": {"user": "ada"}}, {"count": 2})
        call(driver, graph, "update_state", THREAD, None, END)
        before_second = next(one for one in graph.get_state_history(THREAD) if one.next == ("second",))
        fork = call(driver, graph, "update_state", before_second.config, {"notes": ["edit"]}, "first")
        assert call(driver, graph, "get_state", fork).values["notes"] == ["draft", "edit"]
        graph.invoke(None, fork)
        call(driver, graph, "update_state", fork, [({"notes": ["copy"]}, "first")], "__copy__")
        steps = [[StateUpdate({"notes": [node]}, node)] for node in ("first", "second")]
        call(driver, graph, "bulk_update_state", THREAD, steps)
        return outline(graph), outline(graph, fork), outline(graph, before=fork, limit=2)

    assert story(ours(saver=InMemorySaver()).as_runnable()) == story(plain(saver=InMemorySaver()))


def test_runs_and_edits_are_checked(engine):
    runnable = ours(saver=InMemorySaver()).as_runnable()
    with pytest.raises(ValueError, match="thread_id"):
        runnable.invoke({})
    with pytest.raises(ValidationError):
        runnable.invoke({"count": "many"}, THREAD)
    with pytest.raises(WritePermissionError):
        runnable.invoke({"cuont": 1}, THREAD)
    with pytest.raises(StateTypeError):
        runnable.update_state(THREAD, {"count": "many"})
    with pytest.raises(WritePermissionError):
        runnable.bulk_update_state(THREAD, [[StateUpdate({"count": 1}, "first")]])
    with pytest.raises(WritePermissionError):
        runnable.update_state(THREAD, [({"count": 1}, "first")], "__copy__")
    assert outline(runnable) == []


def test_the_budget_and_the_trace_hold_in_every_form(engine, trace):
    runnable = ours(budget=Budget(max_iterations=1), trace=trace).as_runnable()
    forms = [runnable.with_config(tags=["a"]), runnable.copy({"debug": True}), runnable | str]
    for form in [runnable, parent_of(runnable), *forms]:
        with pytest.raises(BudgetExceeded):
            form.invoke({"count": 1})
    assert [(one.node, one.phase) for one in trace.read_events()].count(("first", "end")) == 5


def test_the_thread_is_locked(engine):
    started, may_end = Event(), Event()

    def wait(state):
        started.set()
        may_end.wait(60)

    runnable = ours(wait, InMemorySaver(), {"on_busy": "reject"}).as_runnable()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(runnable.invoke, {}, THREAD)
        try:
            assert started.wait(60)
            with pytest.raises(ThreadBusyError):
                runnable.with_config(tags=["copy"]).invoke({}, THREAD)
        finally:
            may_end.set()


def test_a_host_gives_it_a_saver_a_store_and_a_config(engine):
    def remember(state):
        get_store().put(("notes",), "context", {"is": get_runtime().context})

    contexts, graph = [], ours(remember)
    copied = graph.as_runnable().copy({"checkpointer": InMemorySaver(), "store": InMemoryStore()})
    assigned = graph.as_runnable()
    assigned.checkpointer, assigned.store = InMemorySaver(), InMemoryStore()
    for runnable in (copied, assigned):
        bound = runnable.with_config(thread_id="t")
        bound.invoke({}, context="mine", on_start=contexts.append)
        assert runnable.checkpointer.get(THREAD)["channel_values"]["notes"] == ["draft"]
        assert bound.get_state({}).values["notes"] == ["draft"]
        assert runnable.store.get(("notes",), "context").value == {"is": "mine"}
    assert [ctx.engine for ctx in contexts] == [engine] * 2
    assert graph.as_runnable().checkpointer is None


def test_batch(engine, driver):
    runnable = ours(saver=InMemorySaver()).as_runnable()
    configs = [{"configurable": {"thread_id": number}} for number in range(3)]
    results = call(driver, runnable, "batch", [{"count": number} for number in range(3)], configs)
    assert [one["count"] for one in results] == [0, 1, 2]
    assert [runnable.get_state(config).values for config in configs] == results


def test_isolated_it_stores_nothing(engine):
    runnable = ours(saver=InMemorySaver()).as_runnable()
    assert isolated(runnable).invoke({}, THREAD)["notes"] == ["draft", "sent"]
    assert not runnable.checkpointer.storage


@pytest.mark.parametrize("strict", [False, True])
def test_is_nested_as_langgraph_nests(driver, strict):
    def story(child):
        parent = parent_of(child, InMemorySaver())
        assert [name for name, _ in parent.get_subgraphs()] == ["child"]
        chunks = driver.stream(parent, {"count": 1}, config=THREAD, subgraphs=True)
        paused = call(driver, parent, "get_state", THREAD, subgraphs=True).tasks[0].state
        call(driver, parent, "update_state", paused.config, {"notes": ["edit"]}, "first")
        driver.invoke(parent, None, config=THREAD)
        result = driver.invoke(parent, Command(resume="yes"), config=THREAD)
        return [(len(path), list(chunk)) for path, chunk in chunks], paused.values, paused.next, result

    own = InMemorySaver()
    found = story(ours(ask, own, strict=strict).as_runnable())
    assert found == story(plain(ask))
    assert found[-1]["notes"] == ["draft", "edit", "yes"]
    assert not own.storage


def test_an_edit_through_the_parent_is_checked():
    parent = parent_of(ours(ask).as_runnable(), InMemorySaver())
    parent.invoke({"count": 1}, THREAD)
    with pytest.raises(StateTypeError):
        parent.update_state(parent.get_state(THREAD).tasks[0].state, {"count": "many"})


def test_a_subgraph_takes_the_fields_that_it_has():
    class Wider(PlainNotes):
        other: str

    class WiderModel(BaseModel):
        notes: list[str] = []
        other: str = ""

    for schema in (Wider, WiderModel):
        result = parent_of(ours().as_runnable(), schema=schema).invoke({"other": "kept"})
        assert (result["notes"], result["other"]) == (["draft", "sent"], "kept")


def test_under_a_parent_of_ours_it_pauses_and_spends_for_that(engine, driver):
    graph = GraphARC(Notes, name="outer").add_edge(START, "child")
    graph = graph.add_subgraph("child", ours(ask).as_runnable(), writes={"notes"}).compile(InMemorySaver())
    assert driver.invoke(graph, {}, thread_id="t")["__interrupt__"][0].value == "ship it?"
    assert graph.last_run.meter.tokens == 10
    assert driver.invoke(graph, Command(resume="yes"), thread_id="t")["notes"] == ["draft", "yes"]


@pytest.mark.parametrize("saver", ["sqlite", "ours"], indirect=True)
def test_its_own_subgraph_is_read_and_edited_by_its_config(engine, driver, saver):
    graph = GraphARC(Notes, name="outer").add_edge(START, "child")
    runnable = graph.add_subgraph("child", ours(ask), writes={"notes"}).compile(saver).as_runnable()
    runnable.invoke({}, THREAD)
    child = runnable.get_state(THREAD).tasks[0].state
    with pytest.raises(WritePermissionError):
        call(driver, runnable, "update_state", child, {"count": 1}, "first")
    call(driver, runnable, "update_state", child, {"notes": ["edit"]}, "first")
    assert call(driver, runnable, "get_state", child).values["notes"] == ["draft", "edit"]
    runnable.invoke(None, THREAD)
    assert runnable.invoke(Command(resume="yes"), THREAD)["notes"] == ["draft", "edit", "yes"]
