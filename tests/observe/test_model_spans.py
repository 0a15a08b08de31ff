"""The spans of model calls. The providers' own clients read replies from a mock transport."""

import json

import httpx
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from opentelemetry.trace import SpanKind

from grapharc import Budget, BudgetExceeded
from grapharc.observe._live.gen_ai import _PROVIDERS
from grapharc.testing import ScriptedChatModel
from tests.support.graphs import chain

NAMES = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
USAGE = {
    "prompt_tokens": 10,
    "completion_tokens": 6,
    "total_tokens": 16,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
HEAD = {"id": "chatcmpl-1", "model": "small-2026", "created": 1}


def openai(content, kind="application/json", **options):
    reply = httpx.MockTransport(
        lambda _: httpx.Response(200, content=content, headers={"content-type": kind})
    )
    client = httpx.Client(transport=reply)
    return ChatOpenAI(
        model="small", api_key="none", base_url="http://127.0.0.1", http_client=client, **options
    )


def events(*chunks):
    return "".join(f"data: {json.dumps(HEAD | chunk)}\n\n" for chunk in chunks)


def run(call, **options):
    chain(lambda state: call() and None, **options).compile().invoke({}, thread_id="t")


def gen_ai(span):
    found = {name: value for name, value in span.attributes.items() if name.startswith("gen_ai.")}
    assert found.keys() <= NAMES
    return {name.removeprefix("gen_ai."): value for name, value in found.items()}


def test_a_call_with_two_choices(collector):
    choice = {"message": {"role": "assistant", "content": "hi"}}
    choices = [
        choice | {"index": 0, "finish_reason": "stop"},
        choice | {"index": 1, "finish_reason": "length"},
    ]
    model = openai(
        json.dumps(HEAD | {"choices": choices, "usage": USAGE}), n=2, temperature=0.5, max_tokens=9
    )
    run(lambda: model.invoke("hello"))

    assert collector.one("chat small").kind is SpanKind.CLIENT
    assert gen_ai(collector.one("chat small")) == {
        "conversation.id": "t",
        "operation.name": "chat",
        "provider.name": "openai",
        "request.model": "small",
        "request.temperature": 0.5,
        "request.max_tokens": 9,
        "request.choice.count": 2,
        "response.model": "small-2026",
        "response.id": "chatcmpl-1",
        "response.finish_reasons": ("stop", "length"),
        "usage.input_tokens": 10,
        "usage.output_tokens": 6,
        "usage.cache_read.input_tokens": 4,
        "usage.reasoning.output_tokens": 2,
    }
    assert gen_ai(collector.one("invoke_workflow g")) == {
        "conversation.id": "t",
        "operation.name": conventions.GenAiOperationNameValues.INVOKE_WORKFLOW.value,
        "workflow.name": "g",
    }


def test_providers_have_the_conventions_names():
    assert set(_PROVIDERS.values()) <= {each.value for each in conventions.GenAiProviderNameValues}


def test_a_streamed_call(collector):
    last = {
        "choices": [{"index": 0, "delta": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}]
    }
    model = openai(events(last, {"choices": [], "usage": USAGE}), "text/event-stream")
    run(lambda: list(model.stream("hello")))

    found = gen_ai(collector.one("chat small"))
    assert (found["response.model"], found["usage.input_tokens"]) == ("small-2026", 10)
    assert found["request.stream"] is True
    assert found["response.time_to_first_chunk"] > 0


def test_a_stream_that_breaks_keeps_what_it_reported(collector):
    first = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "hi"}}], "usage": USAGE}
    model = openai(events(first, {"error": {"message": "overloaded"}}), "text/event-stream")
    with pytest.raises(Exception, match="overloaded") as raised:
        run(lambda: list(model.stream("hello")))

    assert ("chat small", raised.typename) in collector.errors()
    assert "overloaded" not in collector.one("chat small").to_json()
    assert gen_ai(collector.one("chat small"))["usage.output_tokens"] == 6


def test_ollamas_names(collector):
    reply = {"model": "tiny:1b", "message": {"role": "assistant", "content": "hi"}, "done": True}
    reply |= {"done_reason": "length", "prompt_eval_count": 3, "eval_count": 2}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
    run(lambda: ChatOllama(model="tiny", sync_client_kwargs={"transport": transport}).invoke("hello"))

    found = gen_ai(collector.one("chat tiny"))
    assert (found["provider.name"], found["response.model"]) == ("ollama", "tiny:1b")
    assert (found["response.finish_reasons"], found["usage.output_tokens"]) == (("length",), 2)


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_stream_that_is_left_unread_ends_with_its_node(collector, is_kept):
    kept = []

    def call():
        next(chunks := GenericFakeChatModel(messages=iter(["one two"])).stream("hello"))
        kept.extend([chunks] * is_kept)

    run(call)
    assert collector.one("chat").attributes["grapharc.abandoned"] is True
    assert collector.one("chat").end_time <= collector.one("a").end_time
    assert not collector.errors()


def test_the_call_that_reaches_the_budget_has_its_usage(collector, engine, either_driver):
    asks = ChatPromptTemplate([("user", "hi")]) | ScriptedChatModel(responses=["x" * 40])

    async def node(state):
        await asks.ainvoke({})

    graph = chain(
        node if either_driver.is_async else lambda state: asks.invoke({}), budget=Budget(max_tokens=5)
    )
    with pytest.raises(BudgetExceeded):
        either_driver.invoke(graph.compile(), {})
    assert gen_ai(collector.one("chat scripted"))["usage.output_tokens"] == 10
    assert [name for name, _ in collector.errors()] == ["a", "invoke_workflow g"]


def test_a_cache_hit_has_no_usage(collector):
    model = ScriptedChatModel(responses=["once"], cache=InMemoryCache())
    run(lambda: [model.invoke("hello") for _ in range(2)])
    paid, cached = sorted(
        collector.named("chat scripted"), key=lambda span: "grapharc.cached" in span.attributes
    )
    assert "usage.input_tokens" in gen_ai(paid)
    assert "usage.input_tokens" not in gen_ai(cached)


def test_each_prompt_of_a_completion_model(collector):
    run(lambda: FakeListLLM(responses=["a", "b"]).generate(["one", "two"]))
    assert len(collector.named("text_completion")) == 2


def test_a_call_outside_any_run_has_no_span(collector):
    run(lambda: None)
    ScriptedChatModel(responses=["hi"]).invoke("hello")
    assert collector.paths() == ["invoke_workflow g", "invoke_workflow g > a"]
