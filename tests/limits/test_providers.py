"""What the real clients are charged, against a server on loopback."""

import ssl

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_ollama import ChatOllama, OllamaLLM
from langchain_openai import ChatOpenAI, OpenAI
from pydantic import BaseModel

from grapharc import Budget, BudgetExceeded, RateCard, TokenRates
from grapharc.observe import tokens_by_model
from tests.support.drivers import Driver
from tests.support.metered import charged, one_node
from tests.support.providers import TOTAL, WRITTEN, Provider, serving

ROOMY = Budget(max_tokens=10_000)
MODELS = {"openai": "gpt-4o", "responses": "gpt-4o", "anthropic": "claude-haiku-4-5", "ollama": "llama3.2"}
every_client = pytest.mark.parametrize("kind", MODELS)
both_openai_apis = pytest.mark.parametrize("kind", ["openai", "responses"])
# Loading the certificates for each of Ollama's clients would take most of the time.
NO_CERTIFICATES = {"verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


class Score(BaseModel):
    stars: int


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


@pytest.fixture
def provider(server):
    server.provider = Provider(f"http://127.0.0.1:{server.server_port}")
    return server.provider


def client(kind, provider, **options):
    options = {"model": MODELS[kind], **options}
    if kind == "ollama":
        return ChatOllama(base_url=provider.url, client_kwargs=NO_CERTIFICATES, **options)
    options |= {"api_key": "none", "max_retries": 0}
    if kind == "anthropic":
        return ChatAnthropic(base_url=provider.url, max_tokens=100, **options)
    is_responses = kind == "responses"
    return ChatOpenAI(
        base_url=f"{provider.url}/v1", stream_usage=True, use_responses_api=is_responses, **options
    )


def calling(driver, model, method="invoke", given="a soup?", times=1):
    """A node that calls the method of `model` that is native to the driver."""

    def node(state):
        for _ in range(times):
            result = getattr(model, method)(given)
            if method == "stream":
                list(result)

    async def async_node(state):
        for _ in range(times):
            result = getattr(model, f"a{method}")(given)
            _ = [chunk async for chunk in result] if method == "stream" else await result

    return async_node if driver.is_async else node


@every_client
@pytest.mark.parametrize("method", ["invoke", "stream"])
def test_a_call_is_charged_what_its_provider_reports(either_driver, trace, provider, kind, method):
    run = charged(either_driver, trace, calling(either_driver, client(kind, provider), method), ROOMY)
    assert run.error is None
    assert run.calls == [{"model": MODELS[kind], "input_tokens": 60, "output_tokens": 40, "tokens": TOTAL}]
    assert tokens_by_model(trace) == {MODELS[kind]: TOTAL}
    assert trace.read_events()[-1].model == MODELS[kind]


@every_client
def test_a_run_that_streams_messages_is_charged_once(either_driver, engine, provider, kind):
    graph = one_node(calling(either_driver, client(kind, provider)), ROOMY).compile()
    assert either_driver.stream(graph, {}, stream_mode="messages")
    assert (graph.last_run.meter.tokens, graph.last_run.meter.estimated_tokens) == (TOTAL, 0)


@every_client
def test_a_broken_stream_is_estimated_under_a_limit_only(either_driver, trace, provider, kind):
    provider.breaks = True
    node = calling(either_driver, client(kind, provider), "stream")
    run = charged(either_driver, trace, node, ROOMY)
    assert run.error is not None
    assert run.calls == [
        {"model": MODELS[kind], "input_tokens": 5, "output_tokens": 5, "tokens": 10, "estimated": True}
    ]
    assert charged(either_driver, trace, node).meter.tokens == 0


@pytest.mark.parametrize("kind", ["openai", "responses", "ollama"])
@pytest.mark.parametrize("method", ["invoke", "stream"])
def test_a_reply_with_no_usage_is_estimated(either_driver, trace, provider, kind, method):
    provider.has_usage = False
    run = charged(either_driver, trace, calling(either_driver, client(kind, provider), method), ROOMY)
    assert (run.error, run.meter.tokens, run.meter.estimated_tokens) == (None, 10, 10)


@every_client
def test_a_cache_hit_costs_nothing(either_driver, trace, provider, kind):
    node = calling(either_driver, client(kind, provider, cache=InMemoryCache()), times=3)
    run = charged(either_driver, trace, node, Budget(max_usd=1, rates=RateCard(per_model={"": 1})))
    assert (len(provider.requests), run.meter.tokens, run.meter.cost_usd) == (1, TOTAL, 0.1)
    assert [call.get("cache_hit") for call in run.calls] == [None, True, True]


@every_client
@pytest.mark.parametrize("is_cut_off", [False, True])
def test_structured_output_that_fails_is_charged(either_driver, trace, provider, kind, is_cut_off):
    provider.text, provider.is_cut_off = '{"stars": ' if is_cut_off else '{"stars": "many"}', is_cut_off
    model = client(kind, provider).with_structured_output(Score, method="json_schema")
    run = charged(either_driver, trace, calling(either_driver, model))
    assert run.error is not None
    assert [(call["model"], call["tokens"]) for call in run.calls] == [(MODELS[kind], TOTAL)]


@both_openai_apis
@pytest.mark.parametrize("text", ['{"stars": 3}', '{"stars": "many"}', '{"stars": '])
def test_streamed_structured_output_is_charged_or_estimated(either_driver, trace, provider, kind, text):
    provider.text, provider.is_cut_off = text, not text.endswith("}")
    model = client(kind, provider).bind(response_format=Score)
    run = charged(either_driver, trace, calling(either_driver, model, "stream"), ROOMY)
    [call] = run.calls
    assert call["model"] == "gpt-4o"
    assert (call["tokens"] == TOTAL) if run.error is None else (call["tokens"] and call["estimated"])


def test_several_choices_are_one_call(either_driver, trace, provider):
    run = charged(either_driver, trace, calling(either_driver, client("openai", provider, n=3)))
    assert [call["tokens"] for call in run.calls] == [TOTAL]


@pytest.mark.parametrize("method", ["generate", "batch"])
def test_each_prompt_is_charged(either_driver, trace, provider, method):
    node = calling(either_driver, client("openai", provider, n=2), method, [[HumanMessage("soup?")]] * 3)
    assert [call["tokens"] for call in charged(either_driver, trace, node, ROOMY).calls] == [TOTAL] * 3


def test_a_batch_is_charged_whole_though_its_first_reply_reaches_the_limit(either_driver, trace, provider):
    node = calling(either_driver, client("openai", provider), "generate", [[HumanMessage("soup?")]] * 3)
    run = charged(either_driver, trace, node, Budget(max_tokens=50))
    assert str(run.error) == "max_tokens reached (300/50)"


def test_the_prompts_before_a_refused_one_are_charged(either_driver, trace, provider):
    provider.refusals = [None, 500]
    node = calling(either_driver, client("openai", provider), "generate", [[HumanMessage("soup?")]] * 3)
    run = charged(either_driver, trace, node, ROOMY)
    assert len(run.calls) == len(provider.requests) - 1
    assert all(call["tokens"] for call in run.calls)


def test_retries_and_fallbacks_pay_for_the_answered_request_alone(either_driver, trace, provider):
    provider.refusals = [429, 500]
    first = client("openai", provider).with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
    model = first.with_fallbacks([client("anthropic", provider)])
    run = charged(either_driver, trace, calling(either_driver, model), ROOMY)
    assert len(provider.requests) == 3
    assert [(call["model"], call["tokens"]) for call in run.calls] == [("claude-haiku-4-5", TOTAL)]


def test_totals_that_each_chunk_repeats_are_charged_once(either_driver, trace, provider):
    provider.repeats_totals = True
    run = charged(either_driver, trace, calling(either_driver, client("openai", provider), "stream"))
    assert run.meter.tokens == TOTAL


def test_the_prompt_that_anthropics_client_drops_is_estimated(either_driver, trace, provider):
    provider.repeats_input = False
    run = charged(
        either_driver, trace, calling(either_driver, client("anthropic", provider), "stream"), ROOMY
    )
    assert [(call["tokens"], call["estimated"]) for call in run.calls] == [(WRITTEN + 5, True)]


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
def test_plain_completions_are_charged(either_driver, trace, provider):
    openai = OpenAI(model="davinci-002", base_url=f"{provider.url}/v1", api_key="none")
    ollama = OllamaLLM(model="llama3.2", base_url=provider.url, client_kwargs=NO_CERTIFICATES)
    for model, method, given in [
        (openai, "generate", ["a", "b"]),
        (ollama, "generate", ["a", "b"]),
        (ollama, "stream", "a"),
    ]:
        provider.requests.clear()
        run = charged(either_driver, trace, calling(either_driver, model, method, given), ROOMY)
        assert (run.error, run.meter.tokens) == (None, TOTAL * len(provider.requests))


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])
@pytest.mark.parametrize("method", ["invoke", "stream"])
def test_each_kind_of_token_has_its_own_price(either_driver, trace, provider, kind, method):
    provider.cached, provider.reasoning = 50, 0 if kind == "anthropic" else 30
    card = RateCard(per_model={MODELS[kind]: TokenRates(input=1, cached=0.1, output=10, reasoning=100)})
    node = calling(either_driver, client(kind, provider), method)
    run = charged(either_driver, trace, node, Budget(max_usd=10, rates=card))
    assert run.meter.cost_usd == (0.415 if kind == "anthropic" else 3.115)


@every_client
def test_a_model_with_no_price_stops_the_run(either_driver, trace, provider, kind):
    model = client(kind, provider, model="homegrown")
    run = charged(either_driver, trace, calling(either_driver, model, times=2), Budget(max_usd=1))
    assert isinstance(run.error, BudgetExceeded)
    assert "'homegrown' has no price" in str(run.error)
    # A gateway's reply may state its cost, so one request goes there.
    assert len(provider.requests) == (kind in ("openai", "responses"))


def test_a_gateways_cost_and_a_deployments_model_are_prices(either_driver, trace, provider):
    node = calling(either_driver, client("openai", provider, model="our-deployment"))
    provider.model = "gpt-4o-2024-08-06"
    assert charged(either_driver, trace, node, Budget(max_usd=1)).meter.cost_usd == 0.00055
    provider.model, provider.cost = None, 0.25
    assert charged(either_driver, trace, node, Budget(max_usd=1)).meter.cost_usd == 0.25


def test_a_stream_that_is_left_half_read_is_estimated(trace, provider):
    kept = []

    def node(state):
        kept.append(client("openai", provider).stream("a soup?"))
        next(kept[0])

    graph = one_node(node, ROOMY, trace).compile()
    graph.invoke({})
    assert graph.last_run.meter.estimated_tokens == 10
    list(kept[0])
    assert (graph.last_run.meter.tokens, graph.last_run.meter.estimated_tokens) == (TOTAL, 0)
    assert tokens_by_model(trace) == {"gpt-4o": TOTAL}


@pytest.mark.filterwarnings("ignore::langchain_core._api.beta_decorator.LangChainBetaWarning")
@every_client
@pytest.mark.parametrize("breaks", [False, True])
def test_a_stream_of_content_blocks_is_charged(trace, provider, kind, breaks):
    provider.breaks = breaks

    def node(state):
        assert client(kind, provider).stream_events("a soup?", version="v3").output.text

    run = charged(Driver(None), trace, node, ROOMY)
    assert (run.meter.tokens, run.meter.estimated_tokens) == ((10, 10) if breaks else (TOTAL, 0))
