"""Limits, retries, timeouts, cancellation and kinds of node, against plain LangGraph."""

import asyncio
import operator
from typing import Annotated

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import AddableDict, RunnableLambda, RunnableParallel, RunnablePassthrough
from langgraph.channels import EphemeralValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError, NodeCancelledError, NodeTimeoutError
from langgraph.graph import END, START, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy, Send, TimeoutPolicy, interrupt
from typing_extensions import TypedDict

from grapharc.testing import ScriptedChatModel
from tests.support.oracle import agreed, chain, outcome
from tests.support.streams import RunRecorder

pytestmark = pytest.mark.usefixtures("engine")

THREAD = {"configurable": {"thread_id": "t"}}
AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


class Counting(State):
    remaining: RemainingSteps


def say(state):
    return {"log": [len(state["log"])]}


def left_behind(graph):
    state = graph.get_state(THREAD)
    return state.values, state.next, [(task.name, bool(task.error)) for task in state.tasks]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("limit", [0, 1, 2, 3, 4])
def test_the_recursion_limit_counts_alike(limit, is_stored, either_driver):
    def program(compile):
        child = chain(Counting, say, lambda state: {"log": [state["remaining"]]}).compile()
        graph = compile(chain(State, say, child, say), InMemorySaver() if is_stored else None)
        config = {**THREAD, "recursion_limit": limit}
        return [outcome(either_driver.invoke, graph, given, config=config) for given in ({}, None, {})]

    agreed(program)


def test_the_default_recursion_limit_is_langgraphs():
    def program(compile):
        builder = chain(Counting, lambda state: {"log": [state["remaining"]]})
        loop = chain(State, say).add_edge("n0", "n0")
        return compile(builder).invoke({}), outcome(compile(loop).with_config(recursion_limit=5).invoke, {})

    assert agreed(program)[1] is GraphRecursionError


def test_a_retry_covers_the_router_and_has_a_run_of_its_own(either_driver):
    def program(compile):
        attempts, runs = [], RunRecorder()

        def node(state, runtime: Runtime):
            attempts.append(runtime.execution_info.node_attempt)
            return {"log": [interrupt("go?"), len(attempts)]}

        def router(state):
            if state["log"][-1] < 4:
                raise ConnectionError
            return END

        builder = chain(State, node, retry_policy=AT_ONCE)
        graph = compile(builder.add_conditional_edges("n0", router), InMemorySaver())
        either_driver.invoke(graph, {}, config=THREAD)
        result = either_driver.invoke(graph, Command(resume="yes"), config=THREAD | {"callbacks": [runs]})
        return result, attempts, runs.tree()

    assert agreed(program)[:2] == ({"log": ["yes", 4]}, [1, 1, 2, 3])


def test_a_generator_node_writes_the_sum_of_its_chunks(either_driver):
    updates = [AddableDict(log=["first"]), AddableDict(log=["last"])]

    def generate(state):
        yield from updates

    async def agenerate(state):
        for update in updates:
            yield update

    def program(compile):
        return either_driver.invoke(
            compile(chain(State, agenerate if either_driver.is_async else generate)), {}
        )

    assert agreed(program) == {"log": ["first", "last"]}


def as_update(text):
    return {"log": [text]}


def with_a_model():
    model = ScriptedChatModel(responses=["an answer"], on_exhausted="repeat")
    return RunnableLambda(str) | model | StrOutputParser() | as_update


RUNNABLES = {
    "lambda": lambda: RunnableLambda(say),
    "sequence": with_a_model,
    "bound sequence": lambda: with_a_model().with_config(run_name="bound", tags=["own"]),
    "parallel": lambda: RunnableParallel(log=lambda state: ["one"]),
    "assign": lambda: RunnablePassthrough.assign(log=lambda state: ["one"]),
    "fallbacks": lambda: RunnableLambda(lambda state: 1 / 0).with_fallbacks([RunnableLambda(say)]),
    "returns a runnable": lambda: lambda state: RunnableLambda(say),
    "graph in a sequence": lambda: chain(State, say).compile() | RunnableLambda(say),
    "graph after a step": lambda: RunnableLambda(say) | chain(State, say).compile(),
    "bound graph": lambda: chain(State, say).compile().with_config(run_name="bound", tags=["own"]),
}


def routed(runnable):
    return chain(State, runnable).add_conditional_edges("n0", lambda state: END)


@pytest.mark.parametrize("make", RUNNABLES.values(), ids=RUNNABLES)
def test_a_runnable_node_has_the_same_runs(make, either_driver):
    def program(compile):
        runs, modes = RunRecorder(), ["updates", "values"]
        options = {"config": {"callbacks": [runs]}, "stream_mode": modes, "subgraphs": True}
        return either_driver.stream(compile(routed(make())), {}, **options), runs.tree()

    agreed(program)


@pytest.mark.parametrize("make", RUNNABLES.values(), ids=RUNNABLES)
def test_a_runnable_node_has_the_same_events(make):
    async def events(graph):
        return [event async for event in graph.astream_events({})]

    assert agreed(lambda compile: asyncio.run(events(compile(routed(make())))))


async def for_ever(state):
    await asyncio.Event().wait()


@pytest.mark.parametrize("timeout", [0.01, TimeoutPolicy(idle_timeout=0.01)], ids=["run", "idle"])
@pytest.mark.parametrize("place", ["node", "router", "send", "subgraph"])
def test_a_timeout_fails_the_task(timeout, place):
    async def quick(state):
        return None

    def program(compile):
        builder = StateGraph(State)
        if place == "send":
            builder.add_node("n0", for_ever)
            builder.add_conditional_edges(START, lambda state: [Send("n0", {}, timeout=timeout)])
        elif place == "router":
            builder = chain(State, quick, timeout=timeout).add_conditional_edges("n0", for_ever)
        else:
            builder = chain(
                State, for_ever if place == "node" else chain(State, for_ever).compile(), timeout=timeout
            )
        graph = compile(builder, InMemorySaver())
        with pytest.raises(NodeTimeoutError) as raised:
            asyncio.run(asyncio.wait_for(graph.ainvoke({}, THREAD), 20))
        return raised.value.node, raised.value.kind, place != "router" and left_behind(graph)

    agreed(program)


def test_a_timed_out_attempt_is_retried():
    def program(compile):
        attempts = []

        async def node(state, runtime: Runtime):
            attempts.append(runtime.execution_info.node_attempt)
            await for_ever(state)

        graph = compile(chain(State, node, timeout=0.05, retry_policy=AT_ONCE))
        return outcome(asyncio.run, graph.ainvoke({})), attempts[-1]

    assert agreed(program) == (NodeTimeoutError, 3)


@pytest.mark.parametrize("entry", ["ainvoke", "astream", "astream_events"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_cancelled_run_cancels_its_node_and_can_be_resumed(entry, is_nested, run_async):
    async def scenario(compile):
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def slow(state):
            if not started.is_set():
                started.set()
                try:
                    await for_ever(state)
                finally:
                    cancelled.set()
            return {"log": ["slow"]}

        async def run():
            call = getattr(graph, entry)({}, THREAD, durability="sync")
            return await call if entry == "ainvoke" else [chunk async for chunk in call]

        graph = compile(
            chain(State, say, chain(State, say, slow).compile() if is_nested else slow), InMemorySaver()
        )
        running = asyncio.create_task(run())
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await cancelled.wait()
        return (await graph.aget_state(THREAD)).next, await graph.ainvoke(None, THREAD)

    assert agreed(lambda compile: run_async(scenario(compile)))[0] == ("n1",)


def test_a_node_that_raises_cancelled_error_fails_the_run(either_driver):
    def node(state):
        raise asyncio.CancelledError

    def program(compile):
        graph = compile(chain(State, either_driver.node(node)))
        return outcome(either_driver.invoke, graph, {})

    assert agreed(program) is NodeCancelledError


@pytest.mark.parametrize("place", ["node", "router"])
def test_an_async_function_fails_a_sync_run_when_it_is_reached(place):
    async def function(state):
        return END if place == "router" else None

    def program(compile):
        builder = chain(State, say, function if place == "node" else say)
        if place == "router":
            builder.add_conditional_edges("n1", function)
        graph = compile(builder, InMemorySaver())
        return outcome(graph.invoke, {}, THREAD), graph.get_state(THREAD).values

    assert agreed(program)[0] is TypeError


def test_a_replay_shows_the_first_router_the_whole_input():
    def program(compile):
        builder = StateGraph(State).add_node("n0", say)
        builder.add_conditional_edges(START, lambda state: "n0" if "undeclared" in state else END)
        graph = compile(builder, InMemorySaver())
        graph.invoke({"undeclared": 1}, THREAD)
        return graph.invoke(None, list(graph.get_state_history(THREAD))[-1].config)

    assert agreed(program) == {"log": [0]}


def test_a_stored_route_to_no_node_does_not_keep_a_thread_from_resuming():
    builder = chain(State, lambda state: Command(goto="nowhere")).add_edge(START, "ask")
    builder.add_node("ask", lambda state: {"log": [interrupt("go?")]})

    def program(compile):
        builder.compile(saver := InMemorySaver()).invoke({}, THREAD)
        return compile(builder, saver).invoke(Command(resume="yes"), THREAD)

    assert agreed(program) == {"log": ["yes"]}


class Brief(State):
    brief: Annotated[str, EphemeralValue]


@pytest.mark.parametrize("sibling", [None, lambda state: None, say], ids=["alone", "silent", "writing"])
def test_the_result_of_a_pause_has_the_ephemeral_values_that_langgraph_shows(sibling):
    def program(compile):
        builder = chain(Brief, lambda state: {"brief": "here"}, lambda state: interrupt("go?"))
        if sibling:
            builder.add_node("sibling", sibling).add_edge("n0", "sibling")
        runs = RunRecorder()
        result = compile(builder, InMemorySaver()).invoke({}, THREAD | {"callbacks": [runs]})
        return result, runs.tree()[0]

    agreed(program)
