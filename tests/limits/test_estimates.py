"""Calls that report no usage, and models that call other models."""

import asyncio
from contextlib import suppress
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from grapharc import END, START, Budget, BudgetExceeded, GraphARC
from grapharc.observe import summarize, tokens_by_model
from grapharc.testing import charge_usage
from tests.support.metered import (
    ESTIMATE,
    SILENT,
    Reporting,
    Turns,
    asks,
    asks_silent,
    charged,
    one_node,
    usage,
)

pytestmark = pytest.mark.usefixtures("engine")

ROOMY = Budget(max_tokens=10_000)


def test_an_estimate_is_marked_and_needs_a_limit(either_driver, trace):
    run = charged(either_driver, trace, asks_silent, ROOMY)
    assert [(call["tokens"], call["estimated"]) for call in run.calls] == [(ESTIMATE, True)]
    assert run.meter.snapshot()["estimated_tokens"] == ESTIMATE
    run = charged(either_driver, trace, asks_silent, Budget(max_iterations=5))
    assert run.calls == [{"model": "gpt-4o", "input_tokens": 0, "output_tokens": 0, "tokens": 0}]


def test_estimates_stop_a_loop_within_a_node(either_driver, trace):
    def node(state):
        for _ in range(10):
            SILENT.invoke("hi")

    run = charged(either_driver, trace, node, Budget(max_tokens=200))
    assert str(run.error) == "max_tokens reached (208/200), with 208 tokens estimated"


def test_an_estimate_over_the_limit_fails_its_node(either_driver, trace):
    assert isinstance(charged(either_driver, trace, asks_silent, Budget(max_tokens=50)).error, BudgetExceeded)


@pytest.mark.parametrize("budget", [Budget(max_tokens=50), Budget(max_usd=0.0005), None])
def test_a_charge_by_hand_replaces_an_estimate_before_the_limit_is_checked(either_driver, trace, budget):
    def node(state, ctx):
        for _ in range(2):
            ctx.meter.charge_tokens(7, source=SILENT.invoke("hi").model_copy())

    run = charged(either_driver, trace, node, budget)
    assert (run.error, run.meter.tokens, run.meter.estimated_tokens) == (None, 14, 0)
    assert [call["tokens"] for call in run.calls] == [7, 7]


def test_another_node_does_not_trip_over_an_estimate_that_is_about_to_be_replaced():
    asked, passed = asyncio.Event(), asyncio.Event()

    async def counts(state, ctx):
        reply = await SILENT.ainvoke("hi")
        asked.set()
        await passed.wait()
        ctx.meter.charge_tokens(7, source=reply)

    async def other(state):
        await asked.wait()
        await Reporting(reports=usage(1, 1)).ainvoke("hi")
        passed.set()

    graph = one_node(counts, Budget(max_tokens=50)).add_node("other", other, writes=set())
    graph = graph.add_edge(START, "other").compile()
    asyncio.run(graph.ainvoke({}))
    assert graph.last_run.meter.tokens == 9


def test_a_later_node_may_replace_an_estimate(trace):
    replies = []
    graph = one_node(lambda state: replies.append(SILENT.invoke("hi")), ROOMY, trace)
    graph.add_node("count", lambda state, ctx: ctx.meter.charge_tokens(7, source=replies[0]), writes=set())
    graph = graph.add_edge("ask", "count").compile()
    graph.invoke({}, run_id="r")
    metrics = summarize(trace, "r")
    assert (graph.last_run.meter.tokens, metrics.tokens, metrics.estimated_tokens) == (7, 7, 0)
    assert tokens_by_model(trace) == {"gpt-4o": 7}


def test_a_charge_in_a_called_graph_replaces_the_callers_estimate(either_driver, trace):
    inner = one_node(lambda state, ctx: ctx.meter.charge_tokens(7, source=SILENT.invoke("hi"))).compile()
    run = charged(either_driver, trace, lambda state: inner.invoke({}), Budget(max_tokens=50))
    assert (run.error, run.meter.tokens, inner.last_run.meter.tokens) == (None, 7, 7)


@pytest.mark.parametrize("limited", ["inner", "outer"])
def test_the_call_that_stops_one_run_is_charged_to_both(either_driver, trace, limited):
    budgets = {limited: Budget(max_tokens=50)}
    inner = one_node(lambda state: Reporting().invoke("hi"), budgets.get("inner")).compile()
    run = charged(either_driver, trace, lambda state: inner.invoke({}), budgets.get("outer"))
    assert isinstance(run.error, BudgetExceeded)
    assert (run.meter.tokens, inner.last_run.meter.tokens) == (100, 100)


def test_a_stream_that_a_node_abandons_is_on_its_ending(either_driver, trace):
    model = GenericFakeChatModel(messages=iter(["some words more"]))

    def node(state):
        for _ in model.stream("hi"):
            break

    async def async_node(state):
        async for _ in model.astream("hi"):
            break

    run = charged(either_driver, trace, async_node if either_driver.is_async else node, ROOMY)
    assert [(call["tokens"], call["estimated"]) for call in run.calls] == [(5, True)]


def test_a_cancelled_call_is_estimated_by_its_prompt(trace):
    started = asyncio.Event()

    class Hanging(Reporting):
        async def _agenerate(self, *args, **kwargs):
            started.set()
            await asyncio.Event().wait()

    async def node(state):
        call = asyncio.create_task(Hanging().ainvoke("hi"))
        await started.wait()
        call.cancel()
        with suppress(asyncio.CancelledError):
            await call

    graph = one_node(node, ROOMY, trace).compile()
    asyncio.run(graph.ainvoke({}))
    assert graph.last_run.meter.estimated_tokens == 4


def test_an_image_is_not_estimated_by_the_size_of_its_encoding():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    graph = one_node(lambda state: SILENT.invoke([HumanMessage([image])]) and None, ROOMY).compile()
    graph.invoke({})
    assert graph.last_run.meter.tokens == 1103


class Wrapper(BaseChatModel):
    inner: Any
    reply: Any = None

    @property
    def _llm_type(self):
        return "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        message = self.inner.invoke(messages)
        return ChatResult(
            generations=[ChatGeneration(message=self.reply(message) if self.reply else message)]
        )


@pytest.mark.parametrize(
    ("inner", "reply", "tokens"),
    [
        (Reporting(), None, 100),
        (Reporting(), lambda message: AIMessage("reworded"), 100),
        (Reporting(), lambda message: AIMessage("reworded", usage_metadata=message.usage_metadata), 100),
        (Wrapper(inner=Reporting()), None, 100),
        (Reporting(), lambda message: AIMessage("its own request", usage_metadata=usage(5, 2)), 107),
        (SILENT, None, ESTIMATE),
        (SILENT, lambda message: AIMessage("counted", usage_metadata=usage(5, 2)), 7),
    ],
)
def test_a_model_that_wraps_another_adds_only_its_own_usage(either_driver, trace, inner, reply, tokens):
    model = Wrapper(inner=inner, reply=reply)

    def node(state, ctx):
        charge_usage(ctx, model.invoke("hi"))
        model.generate([[HumanMessage("hi")]] * 2)

    async def async_node(state, ctx):
        charge_usage(ctx, await model.ainvoke("hi"))
        await model.agenerate([[HumanMessage("hi")]] * 2)

    run = charged(either_driver, trace, async_node if either_driver.is_async else node, ROOMY)
    assert (run.error, run.meter.tokens) == (None, 3 * tokens)


def test_a_call_between_two_chunks_is_not_taken_for_a_wrapped_one(either_driver, trace):
    def node(state):
        for chunk in GenericFakeChatModel(messages=iter(["word"])).stream("hi"):
            if chunk.text:
                Reporting().invoke("hi")

    assert [call["tokens"] for call in charged(either_driver, trace, node, ROOMY).calls] == [5, 100]


def test_a_wrapped_stream_is_charged_once(either_driver, trace):
    class Streaming(Wrapper):
        def _stream(self, messages, stop=None, run_manager=None, **kwargs):
            for chunk in self.inner.stream(messages):
                yield ChatGenerationChunk(message=chunk)

    model = Streaming(inner=GenericFakeChatModel(messages=iter(["some words"])))
    run = charged(either_driver, trace, lambda state: list(model.stream("hi")) and None, ROOMY)
    assert [call["tokens"] for call in run.calls] == [7]


def test_two_models_in_one_node_are_told_apart(trace):
    def node(state):
        Reporting(model="small").invoke("hi")
        Reporting(model="large", reports=usage(5, 2)).invoke("hi")

    graph = GraphARC(Turns, name="g", trace=trace).add_node("ask", node, writes=set())
    graph.add_edge(START, "ask").compile().invoke({})
    assert tokens_by_model(trace) == {"small": 100, "large": 7}


def test_a_batch_whose_calls_are_never_ended_is_estimated(either_driver, trace):
    class Uncombined(Reporting):
        def _combine_llm_outputs(self, outputs):
            raise TypeError("cannot add these up")

    run = charged(
        either_driver, trace, lambda state: Uncombined().generate([[HumanMessage("hi")]] * 2), ROOMY
    )
    assert run.meter.estimated_tokens == 8


def routed(router, budget, trace=None):
    graph = one_node(lambda state: None, budget, trace)
    return graph.add_conditional_edge("ask", router, {"again": "ask", "done": END}).compile()


def test_a_routers_calls_count_under_a_limit(either_driver, trace):
    graph = routed(either_driver.node(lambda state: asks(state) or "again"), Budget(max_tokens=250), trace)
    with pytest.raises(BudgetExceeded, match=r"max_tokens reached \(300/250\)"):
        either_driver.invoke(graph, {}, run_id="r")
    assert (summarize(trace, "r").tokens, tokens_by_model(trace)) == (300, {"gpt-4o": 300})


@pytest.mark.parametrize(("budget", "tokens"), [(ROOMY, 100), (None, 0)])
def test_a_called_graphs_router_is_charged_to_the_caller(either_driver, trace, budget, tokens):
    inner = routed(lambda state: asks(state) or "done", budget)
    assert charged(either_driver, trace, lambda state: inner.invoke({})).meter.tokens == 100
    assert inner.last_run.meter.tokens == tokens
