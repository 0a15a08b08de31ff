"""The start and the end of an audited run."""

import asyncio
import gc

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from grapharc import Budget, BudgetExceeded, ThreadLostError
from grapharc.observe import replay_thread
from tests.support.audited import Payment, compiled, say

NODES = {"draft": say("draft"), "pay": say("paid")}
THREAD = {"configurable": {"thread_id": "t"}}


def endings(trace):
    return [(event.outcome, event.next) for event in trace.read_events() if event.phase == "run_end"]


def test_without_audit_a_run_writes_only_the_old_events_and_keys(thread_of, trace):
    thread_of({"pay": say("paid")}, trace).invoke({"payee": "baker"})
    events = trace.read_events()
    assert [event.phase for event in events] == ["topology", "start", "end"]
    assert {list(event.model_dump())[-1] for event in events} == {"error"}


@pytest.mark.parametrize("pause", [{"interrupt_before": ["pay"]}, {"interrupt_after": ["draft", "pay"]}])
def test_a_pause_between_nodes_and_its_resume(thread_of, audited, pause):
    thread = thread_of(NODES, audited, **pause)
    thread.invoke(Payment(payee="baker"), actor="ada")
    paused_at = thread.graph.get_state(thread.address).config["configurable"]["checkpoint_id"]
    thread.invoke(None, actor="bob")
    first, second = thread.events("run_start")
    assert (first.state_delta["payee"], first.actor, first.checkpoint_id) == ("baker", "ada", None)
    assert (second.state_delta, second.actor, second.checkpoint_id) == (None, "bob", paused_at)
    assert endings(audited) == [("paused", ["pay"]), ("completed", None)]
    assert [(run.outcome, run.events[-1].phase) for run in replay_thread(audited, "t")] == [
        ("paused", "run_end"),
        ("completed", "run_end"),
    ]


def test_a_question_a_spent_budget_and_a_failure(thread_of, kind, audited):
    child = compiled(kind, {"review": lambda state: {"log": [1 / interrupt("?")]}})
    thread = thread_of({"sub": child}, audited)
    with pytest.raises(BudgetExceeded):
        thread.invoke({}, budget=Budget(max_iterations=1))
    thread.invoke({})
    with pytest.raises(ZeroDivisionError):
        thread.invoke(Command(resume=0))
    assert endings(audited) == [("budget", None), ("paused", ["sub"]), ("failed", None)]
    assert "ZeroDivisionError" in thread.events("run_end")[-1].error
    assert len(thread.events("run_start")) == 3


def test_a_stream_that_is_left_is_cancelled_unless_it_has_shown_a_pause(engine, kind, audited):
    graph = compiled(kind, NODES, audited, InMemorySaver(), interrupt_before=["pay"])
    next(graph.stream({}, config=THREAD))
    gc.collect()
    stream = graph.stream({}, config=THREAD)
    assert any("__interrupt__" in chunk for chunk in stream)
    stream.close()
    assert endings(audited) == [("cancelled", None), ("paused", ["pay"])]


def test_a_stream_that_loses_its_thread_ends_then_and_only_then(engine, kind, audited):
    graph = compiled(kind, NODES, audited, InMemorySaver())
    stream = graph.stream({}, config=THREAD)
    next(stream)
    graph.invoke({}, config=THREAD)
    assert endings(audited) == [("cancelled", None), ("completed", None)]
    with pytest.raises(ThreadLostError):
        next(stream)
    assert len(endings(audited)) == 2


def test_a_cancelled_task_and_a_closed_async_stream(engine, kind, audited):
    async def scenario():
        entered = asyncio.Event()

        async def wait(state):
            entered.set()
            await asyncio.Event().wait()

        graph = compiled(kind, {"draft": say("draft"), "wait": wait}, audited)
        task = asyncio.create_task(graph.ainvoke({}))
        await entered.wait()
        task.cancel()
        await asyncio.wait([task])
        stream = graph.astream({})
        await anext(stream)
        await stream.aclose()

    asyncio.run(scenario())
    assert endings(audited) == [("cancelled", None)] * 2


def test_a_pause_with_no_saver(engine, kind, audited, either_driver):
    either_driver.invoke(compiled(kind, NODES, audited), {}, interrupt_before=["pay"])
    assert endings(audited) == [("paused", ["pay"] if engine == "direct" else None)]
