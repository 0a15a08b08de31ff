"""What LangGraph offers inside a node works on both engines."""

import asyncio
import threading
from typing import Annotated

import pytest
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.errors import GraphRecursionError, NodeCancelledError, NodeTimeoutError
from langgraph.func import task
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages, push_message
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt

from grapharc import Budget, BudgetExceeded, GraphARCState, WritePermissionError
from grapharc.runtime.graph import START
from tests.support.graphs import State, chain, endings, fail, fan_out, idle, spend

pytestmark = pytest.mark.usefixtures("engine")


def test_the_config(driver, engine):
    seen = []

    def node(payload):
        dispatch_custom_event("needs a parent run", None)
        seen.append(({**var_child_runnable_config.get()}, get_runtime(), get_store()))

    graph = fan_out(driver.node(node), [1], budget=Budget(max_concurrency=3)).compile()
    driver.invoke(graph, {}, thread_id="t")
    [(config, runtime, store)] = seen
    assert (graph.last_run.engine, store, config["max_concurrency"]) == (engine, None, 3)
    assert config["configurable"]["grapharc_ctx"] is graph.last_run
    assert config["metadata"] == {
        "thread_id": "t",
        "langgraph_step": 2,
        "langgraph_node": "w",
        "langgraph_triggers": ("__pregel_push",),
        "langgraph_path": ("__pregel_push", 0, False),
        "langgraph_checkpoint_ns": f"w:{runtime.execution_info.task_id}",
    }


def test_tags_metadata_and_limits_are_inherited():
    seen = []
    graph = chain(lambda state: seen.append(get_config())).add_edge("a", "a").compile()
    with pytest.raises(GraphRecursionError):
        RunnableLambda(graph.invoke).invoke(
            {}, {"tags": ["host"], "metadata": {"k": 1}, "recursion_limit": 3}
        )
    assert [(config["tags"], config["metadata"]["k"]) for config in seen] == [(["host"], 1)] * 3


def test_a_custom_chunk_arrives_while_its_node_runs(driver):
    received = threading.Event()

    def node(state):
        get_stream_writer()("early")
        return {"box": received.wait(30)}

    chunks = driver.stream(
        chain(node).compile(), {}, lambda chunk: received.set(), stream_mode=("custom", "updates")
    )
    assert chunks == ["early", {"a": {"box": True}}]


def test_an_interrupt_lets_its_siblings_finish(driver):
    graph = fan_out(
        driver.node(lambda name: {"log": [interrupt(name) if name == "ask" else name]}), ["ask", "do"]
    )
    result = driver.invoke(
        graph.add_node("z", fail(AssertionError()), writes=()).add_edge("w", "z").compile(), {}
    )
    assert (result["log"], [raised.value for raised in result["__interrupt__"]]) == (["do"], ["ask"])


def test_tasks_overlap_retry_stream_and_are_metered(driver):
    gate, attempts = threading.Barrier(2, timeout=30), []

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=KeyError))
    def double(number):
        attempts.append(number)
        if attempts.count(number) == 1:
            gate.wait()
            raise KeyError
        get_stream_writer()(spend(10).type)
        return number * 2

    graph = chain(lambda state: {"n": sum(future.result() for future in [double(1), double(2)])}).compile()
    chunks = driver.stream(graph, {}, stream_mode=("custom", "updates"))
    assert sorted(map(str, chunks)) == ["ai", "ai", "{'a': {'n': 6}}", "{'double': 2}", "{'double': 4}"]
    assert graph.last_run.meter.tokens == 20


def test_async_tasks_are_awaited_even_if_their_node_does_not(run_async):
    done = []

    @task
    async def note(text):
        await asyncio.sleep(0.02)
        done.append(text)
        return interrupt(text) if text == "ask" else text

    async def first(state):
        return {"log": [await note("awaited")]}

    async def second(state):
        note("forgotten")

    async def third(state):
        assert done == ["awaited", "forgotten"]
        await note("ask")

    result = run_async(chain(first, second, third).compile().ainvoke({}))
    assert (result["log"], [raised.value for raised in result["__interrupt__"]]) == (["awaited"], ["ask"])


def test_a_langgraph_child_is_metered_and_its_interrupt_pauses_the_parent(driver, trace):
    child = (
        StateGraph(State)
        .add_node("c", lambda state: spend(10) and interrupt("?"))
        .add_edge(START, "c")
        .compile()
    )
    result = driver.invoke(chain(lambda state: child.invoke({}), trace=trace).compile(), {})
    assert result["__interrupt__"][0].value == "?"
    assert [(event.phase, event.tokens) for event in endings(trace)] == [("interrupt", 10)]


def test_a_parents_token_limit_stops_its_child(driver, engine):
    child = chain(lambda state: spend(10) and None).add_edge("a", "a").compile()
    with pytest.raises(BudgetExceeded, match=r"\(30/25\)"):
        driver.invoke(chain(lambda state: child.invoke({}), budget=Budget(max_tokens=25)).compile(), {})
    assert child.last_run.engine == engine


def test_a_pushed_message_is_a_checked_write(driver):
    class Chat(GraphARCState):
        messages: Annotated[list[AnyMessage], add_messages] = []

    def node(state):
        push_message(AIMessage("pushed", id="1"))
        return {"messages": [AIMessage("returned", id="2")]}

    result = driver.invoke(chain(node, schema=Chat).compile(), {})
    assert [message.content for message in result["messages"]] == ["pushed", "returned"]
    with pytest.raises(WritePermissionError):
        driver.invoke(
            chain(lambda state: push_message(AIMessage("x", id="1")), schema=Chat, writes=()).compile(), {}
        )


def test_the_timeout_of_a_send(run_async):
    def sending(worker, seconds, timeout=60):
        graph = chain(lambda state: Command(goto=Send("w", seconds, timeout=timeout)))
        return graph.add_node("w", worker, writes=["n"]).compile()

    async def worker(seconds):
        await asyncio.sleep(seconds)
        return {"n": 1}

    assert run_async(sending(worker, 0).ainvoke({}))["n"] == 1
    with pytest.raises(NodeTimeoutError, match="'w'"):
        run_async(sending(worker, 60, timeout=0.2).ainvoke({}))
    with pytest.raises(ValueError, match="only supported for async"):
        sending(idle, 0).invoke({})


@pytest.mark.parametrize(
    ("raised", "caught"), [(asyncio.CancelledError, NodeCancelledError), (StopIteration, RuntimeError)]
)
def test_exceptions_that_would_pass_for_something_else(driver, raised, caught):
    with pytest.raises(caught):
        driver.invoke(chain(driver.node(fail(raised()))).compile(), {})


def test_invoke_works_inside_a_running_loop(run_async):
    async def main():
        return fan_out(lambda text: {"log": [text]}, "ab").compile().invoke({})

    assert run_async(main())["log"] == ["a", "b"]
