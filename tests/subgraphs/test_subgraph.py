import asyncio
import operator
import time
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Command, Overwrite, RetryPolicy, interrupt

from grapharc import Budget, BudgetExceeded, GraphARC, GraphARCState, WritePermissionError
from grapharc.observe import replay, summarize
from grapharc.runtime import AsyncNodeError, NodeDeadlineExceeded, StateTypeError, isolated
from grapharc.runtime.graph import START
from tests.support.graphs import State, assert_every_start_ends_once, chain, endings, idle, spend

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(params=["grapharc", "langgraph"])
def child_of(request):
    def plain(*fns, schema=State):
        graph = StateGraph(schema).add_sequence(list(zip("abc", fns, strict=False)))
        return graph.add_edge(START, "a").compile()

    return (
        plain
        if request.param == "langgraph"
        else lambda *fns, schema=State: chain(*fns, schema=schema).compile()
    )


def hosting(child, *, schema=State, writes=None, payloads=None, graph=None, **options):
    parent = GraphARC(schema, name="parent", **(graph or {}))
    parent.add_subgraph("sub", child, writes=schema.model_fields if writes is None else writes, **options)
    if payloads is None:
        return parent.add_edge(START, "sub")
    return parent.add_fanout_edge(START, lambda state: [("sub", payload) for payload in payloads])


class Mixed(GraphARCState):
    same: int = 0
    log: Annotated[list[str], operator.add] = []
    total: Annotated[float, operator.add] = 0
    best: Annotated[int, lambda old, new: max(old, new)] = 0
    table: Annotated[dict[str, int], operator.or_] = {}
    messages: Annotated[list[AnyMessage], add_messages] = []


def test_the_update_is_what_the_child_wrote(driver, child_of):
    first = {"log": ["x"], "total": 2, "best": 9, "table": {"b": 2}, "messages": [RemoveMessage(id="1")]}
    second = {"log": ["y"], "messages": [AIMessage("new", id="3")]}
    graph = hosting(child_of(lambda state: first, lambda state: second, schema=Mixed), schema=Mixed).compile()
    history = [HumanMessage("old", id="1"), HumanMessage("kept", id="2")]
    given = {"same": 1, "log": ["in"], "total": 5, "best": 4, "table": {"a": 1}, "messages": history}
    [chunk] = driver.stream(graph, given)
    assert chunk["sub"] == {**first, "log": ["x", "y"], "messages": [*first["messages"], *second["messages"]]}
    assert driver.invoke(graph, given)["log"] == ["in", "x", "y"]


def test_only_declared_fields_come_back_and_an_output_is_checked(child_of):
    child = child_of(lambda state: {"n": 1, "log": ["x"]})
    assert hosting(child, writes=["log"]).compile().invoke({}) == {"log": ["x"]}
    with pytest.raises(WritePermissionError, match="undeclared"):
        hosting(child, writes=["log"], output=lambda result: {"n": result["n"]}).compile().invoke({})


@pytest.mark.parametrize("child_of", ["langgraph"], indirect=True)
def test_a_change_that_no_write_explains_asks_for_an_output(child_of):
    with pytest.raises(StateTypeError, match=r"'log' .*output="):
        hosting(child_of(lambda state: {"log": Overwrite(["z"])})).compile().invoke({"log": ["a", "b"]})


def test_as_a_fan_out_worker(driver, child_of):
    child = child_of(lambda state: {"log": [str(state.n)]})
    assert driver.invoke(hosting(child, payloads=[{"n": 1, "other": 0}, State(n=2)]).compile(), {}) == {
        "log": ["1", "2"]
    }
    mapped = hosting(
        child, payloads=[3], input=lambda n: {"n": n}, output=lambda result: {"box": result["log"]}
    )
    assert driver.invoke(mapped.compile(), {})["box"] == ["3"]
    with pytest.raises(StateTypeError, match="input="):
        driver.invoke(hosting(child, payloads=[3]).compile(), {})


def test_its_interrupt_pauses_the_parent_and_a_resume_goes_on_inside_it(child_of, saver):
    ran = []
    child = child_of(
        lambda state: ran.append("a") or {"log": ["a"]}, lambda state: {"log": [interrupt("ok?")]}
    )
    graph = hosting(child).compile(saver)
    assert graph.invoke({"log": ["in"]}, thread_id="t")["__interrupt__"][0].value == "ok?"
    assert graph.get_state("t", subgraphs=True).tasks[0].state.next == ("b",)
    assert graph.invoke(Command(resume="yes"), thread_id="t")["log"] == ["in", "a", "yes"]
    assert ran == ["a"]
    namespaces = {
        stored.config["configurable"]["checkpoint_ns"].partition(":")[0] for stored in saver.list(None)
    }
    assert namespaces == {"", "sub"}


def test_parallel_children_pause_and_resume_apart(driver, child_of):
    graph = hosting(child_of(lambda state: {"log": [interrupt(state.n)]}), payloads=[{"n": 1}, {"n": 2}])
    graph = graph.compile(InMemorySaver())
    answers = {
        raised.id: f"to {raised.value}" for raised in driver.invoke(graph, {}, thread_id="t")["__interrupt__"]
    }
    assert driver.invoke(graph, Command(resume=answers), thread_id="t")["log"] == ["to 1", "to 2"]


def test_its_interrupt_is_reported_without_a_saver_too(driver, child_of):
    result = driver.invoke(hosting(child_of(lambda state: interrupt("ok?"))).compile(), {})
    assert [raised.value for raised in result["__interrupt__"]] == ["ok?"]


def test_it_spends_the_parents_tokens_once(driver, child_of, trace):
    child = child_of(
        lambda state: spend(10, cost_usd=1) and None, lambda state: spend(10, cost_usd=1) and None
    )
    graph = hosting(child, payloads=[{}] * 3, graph={"trace": trace}).compile()
    driver.invoke(graph, {}, run_id="r")
    assert graph.last_run.meter.tokens == summarize(trace, "r").tokens == 60
    assert (sum(e.tokens or 0 for e in trace.read_events()), replay(trace, "r").recorded_cost_usd) == (60, 6)
    with pytest.raises(BudgetExceeded, match="max_tokens"):
        driver.invoke(graph, {}, budget=Budget(max_tokens=15))
    assert_every_start_ends_once(trace_of(trace, "r"))


def trace_of(trace, run_id):
    return type("OneRun", (), {"read_events": lambda self: trace.read_events(run_id)})()


def test_it_spends_the_parents_time(driver, child_of, clock):
    def slow(state):
        clock.advance(0.1)
        for _ in range(400):
            time.sleep(0.001)

    with pytest.raises(NodeDeadlineExceeded):
        driver.invoke(hosting(child_of(slow)).compile(), {}, budget=Budget(max_seconds=0.1))


@pytest.mark.parametrize(("own", "parents", "reason"), [(None, 4, "4/4"), (9, 4, "4/4"), (2, 9, "2/2")])
def test_our_child_spends_iterations_under_both_budgets(driver, own, parents, reason):
    child = (
        chain(lambda state: spend(5) and None, budget=own and Budget(max_iterations=own))
        .add_edge("a", "a")
        .compile()
    )
    graph = hosting(child).compile()
    with pytest.raises(BudgetExceeded, match=reason):
        driver.invoke(graph, {}, budget=Budget(max_iterations=parents))
    meter = graph.last_run.meter
    assert (meter.iterations, meter.tokens) == ((3, 10) if own == 2 else (4, 15))


def test_our_childs_events_are_linked_to_the_node_that_ran_it(driver, trace, engine):
    inner = chain(lambda state: {"n": 1}).compile()
    graph = hosting(
        hosting(inner, writes=["n"]).compile(), writes=(), payloads=[{}, {}], graph={"trace": trace}
    )
    driver.invoke(graph.compile(), {})
    events = trace.read_events()
    starts = {event.step: event for event in events if event.phase == "start"}
    links = [
        (e.graph, e.node, starts[e.state_delta["parent_step"]].node) for e in starts.values() if e.state_delta
    ]
    assert (
        sorted(links)
        == [("parent/sub", "sub/sub", "sub")] * 2 + [("parent/sub/sub", "sub/sub/a", "sub/sub")] * 2
    )
    assert len({e.state_delta["parent_step"] for e in starts.values() if e.state_delta}) == 4
    assert [e.state_delta["nodes"] for e in events if e.phase == "topology"] == [
        ["sub"],
        ["sub/sub"],
        ["sub/sub/a"],
    ]
    assert inner.last_run.engine == engine


def test_an_async_child_makes_its_node_async(run_async):
    async def node(state):
        await asyncio.sleep(0)
        return {"n": 1}

    graph = hosting(chain(node).compile()).compile()
    with pytest.raises(AsyncNodeError, match=r"\['sub'\]"):
        graph.invoke({})
    assert run_async(graph.ainvoke({}))["n"] == 1


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_retry_starts_the_child_afresh(driver, child_of, saver, trace):
    attempts = []

    def flaky(state):
        attempts.append(state.log)
        if len(attempts) == 1:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = hosting(
        child_of(lambda state: {"log": ["a"]}, flaky), retry_policy=policy, graph={"trace": trace}
    )
    assert driver.invoke(graph.compile(saver and saver()), {})["log"] == ["a"]
    assert attempts == [["a"], ["a"]]
    assert [event.phase for event in endings(trace) if event.node == "sub"] == ["error", "end"]


def test_what_is_no_compiled_graph_is_refused():
    with pytest.raises(TypeError, match="must be a compiled graph, got GraphARC"):
        hosting(chain(idle))
    with pytest.raises(TypeError, match="add_subgraph"):
        chain(chain(idle).compile())


def test_a_child_that_remembers_needs_its_own_mappings():
    remembering = StateGraph(State).add_node("a", idle).add_edge(START, "a").compile(checkpointer=True)
    for child in (remembering, chain(idle).compile(True)):
        with pytest.raises(ValueError, match="input= and output="):
            hosting(child)


def test_an_isolated_child_stores_nothing(saver):
    child = StateGraph(State).add_node("a", lambda state: {"log": ["a"]}).add_edge(START, "a").compile()
    assert hosting(isolated(child)).compile(saver).invoke({"log": ["in"]})["log"] == ["in", "a"]
    assert len(list(saver.list(None))) == 3


def test_a_childs_static_interrupt_ends_the_run_without_a_question(driver):
    graph = hosting(chain(idle).compile(interrupt_before=["a"])).compile()
    assert driver.invoke(graph, {"n": 1}) == {"n": 1, "log": []}
    assert driver.stream(graph, {"n": 1}, stream_mode=["updates", "values"])[1:] == [
        ("updates", {"__interrupt__": ()})
    ]
