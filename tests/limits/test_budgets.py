import contextlib
import contextvars
import sys
import threading
import time
from contextlib import nullcontext

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic import ValidationError

from grapharc import Budget, BudgetExceeded, BudgetMeter
from grapharc.runtime import charging
from grapharc.runtime.fanout import run_guarded
from grapharc.testing import ScriptedChatModel, charge_usage
from tests.support.graphs import chain, endings, fan_out, idle, phases, spend

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("limits", [{"max_token": 5}, {"max_seconds": float("nan")}])
def test_a_budget_that_would_silently_be_unlimited(limits):
    with pytest.raises(ValidationError):
        Budget(**limits)


def test_reasons_come_in_a_fixed_order_and_form(clock):
    meter = BudgetMeter(Budget(max_iterations=2, max_tokens=3, max_seconds=0))
    assert meter.exceeded() == "max_seconds reached (0.0s/0.0s)"
    meter.charge_tokens(4)
    assert meter.exceeded() == meter.tokens_exceeded() == "max_tokens reached (4/3)"
    meter.charge_iteration(2)
    with pytest.raises(BudgetExceeded) as caught:
        meter.check()
    assert caught.value.reason == str(caught.value) == "max_iterations reached (2/2)"


def test_credited_time_is_taken_off_the_clock(clock):
    meter = BudgetMeter(Budget(max_seconds=1))
    meter.credit_seconds(-500)
    meter.credit_seconds(100)
    assert 90 < meter.remaining_seconds() <= 101
    assert meter.snapshot()["elapsed_seconds"] < 0


def test_a_manual_repeat_of_an_automatic_charge_is_dropped_once():
    meter, message = BudgetMeter(Budget()), AIMessage("x", id="call")
    with meter.automatic_scope():
        meter.charge_tokens(5, automatic=True, source=message)
        with meter.automatic_scope():
            meter.charge_tokens(100, source=message)
        meter.charge_tokens(5, source=message.model_copy())
        assert meter.scope_tokens() == 5
        meter.charge_tokens(5, source=message)
        meter.charge_tokens(5)
        assert meter.scope_tokens() == 15
    assert (meter.tokens, meter.scope_tokens()) == (115, None)


def test_a_scope_follows_the_context_and_not_the_thread():
    meter, seen = BudgetMeter(Budget()), []
    with meter.automatic_scope():
        for run in (lambda fn: fn(), contextvars.copy_context().run):
            thread = threading.Thread(target=run, args=[lambda: seen.append(meter.scope_tokens())])
            thread.start()
            thread.join()
    assert seen == [None, 0]


def test_only_the_inner_of_two_charging_blocks_is_charged():
    outer, inner = BudgetMeter(Budget()), BudgetMeter(Budget())
    with charging(outer), charging(inner) as handler:
        spend(10, cost_usd=0.5)
    assert (outer.tokens, inner.tokens) == (0, 10)
    assert (handler.calls, handler.tokens, handler.cost_usd, handler.models) == (1, 10, 0.5, ["scripted"])


def test_iterations_stop_a_loop_before_the_next_start(driver, trace):
    graph = (
        chain(driver.node(idle), budget=Budget(max_iterations=2), trace=trace).add_edge("a", "a").compile()
    )
    with pytest.raises(BudgetExceeded):
        driver.invoke(graph, {})
    assert phases(trace) == ["topology", "start", "end", "start", "end", "error"]
    assert endings(trace)[-1].error == "budget: max_iterations reached (2/2)"


def test_iterations_are_exact_under_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(10):
            ran = []
            graph = fan_out(
                ran.append, range(60), budget=Budget(max_iterations=21, max_concurrency=16)
            ).compile()
            with pytest.raises(BudgetExceeded):
                graph.invoke({})
            assert (len(ran), graph.last_run.meter.iterations) == (20, 21)
    finally:
        sys.setswitchinterval(interval)


def test_a_calls_budget_replaces_the_graphs():
    graph = chain(idle, idle, budget=Budget(max_iterations=1)).compile()
    assert graph.invoke({"n": 1}, budget=Budget(max_tokens=5))["n"] == 1
    with pytest.raises(ValueError, match="max_concurrency"):
        graph.invoke({}, budget=Budget(max_concurrency=0))


def test_the_node_that_reaches_the_token_limit_loses_its_writes(driver, trace):
    def node(state, ctx):
        ctx.meter.charge_tokens(10)
        return {"n": 1}

    with pytest.raises(BudgetExceeded):
        driver.invoke(chain(driver.node(node), budget=Budget(max_tokens=10), trace=trace).compile(), {})
    assert [(event.error, event.tokens) for event in endings(trace)] == [
        ("budget: max_tokens reached (10/10)", 10)
    ]


def test_a_retry_loop_gets_no_call_past_the_limit(run_async):
    model = ScriptedChatModel(responses=["x" * 400], on_exhausted="repeat")

    async def stubborn(state):
        for _ in range(3):
            with contextlib.suppress(Exception):
                await model.ainvoke("hi")
            with contextlib.suppress(Exception):
                model.invoke("hi")

    with pytest.raises(BudgetExceeded):
        run_async(chain(stubborn, budget=Budget(max_tokens=50)).compile().ainvoke({}))
    assert model.call_count == 1


def test_each_call_counts_once_however_it_is_made(driver):
    def node(state, ctx):
        charge_usage(ctx, spend(10))
        run_guarded(lambda: [{"said": spend(5).content}], worker="w", timeout_seconds=None)

    graph = (
        chain(driver.node(node))
        .add_conditional_edge("a", lambda state: not spend(99), {False: "__end__"})
        .compile()
    )
    driver.invoke(graph, {})
    assert graph.last_run.meter.tokens == 15


@pytest.mark.parametrize("through_inner", [False, True])
def test_a_nested_graphs_tokens_count_once(driver, trace, through_inner):
    child = chain(lambda state: spend(10) and None, lambda state: spend(10) and None).compile()
    parent = chain(lambda state: (child.inner if through_inner else child).invoke({}), trace=trace).compile()
    driver.invoke(parent, {})
    assert parent.last_run.meter.tokens == 20
    if not through_inner:
        assert (child.last_run.meter.tokens, parent.last_run.meter.iterations, endings(trace)[0].tokens) == (
            20,
            1,
            20,
        )


def test_max_concurrency_caps_sync_workers(driver):
    running, peaks = set(), []
    gate = threading.Barrier(2, timeout=30)

    def worker(number):
        running.add(number)
        gate.wait()
        time.sleep(0.005)
        peaks.append(len(running))
        running.remove(number)

    driver.invoke(fan_out(worker, range(8), budget=Budget(max_concurrency=2)).compile(), {})
    assert max(peaks) == 2


@pytest.mark.parametrize(("is_cut_off", "spent"), [(True, 50), (False, 53)])
def test_usage_that_a_stream_has_reported_counts_once(driver, engine, trace, is_cut_off, spent):
    def chunk(tokens):
        usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        return ChatGenerationChunk(message=AIMessageChunk("word", usage_metadata=usage))

    class Model(ScriptedChatModel):
        def _stream(self, *args, **kwargs):
            yield chunk(50)
            if is_cut_off:
                raise ConnectionError
            yield chunk(3)

    graph = chain(lambda state: {"n": len(Model(responses=[]).invoke("?").text)}, trace=trace).compile()
    with pytest.raises(ConnectionError) if is_cut_off else nullcontext():
        driver.stream(graph, {}, stream_mode="messages")
    assert graph.last_run.meter.tokens == trace.read_events()[-1].tokens == spent
