"""Our count of tokens against the server's own, and a budget against a loop that has no other end."""

import asyncio

import pytest

from grapharc import END, START, Budget, BudgetExceeded, GraphARC, GraphARCState, TraceRecorder

QUESTION = "What is the capital of France?"


class State(GraphARCState):
    answer: str = ""


@pytest.fixture
def trace(tmp_path):
    return TraceRecorder(tmp_path / "trace.jsonl")


@pytest.fixture(params=["auto", "langgraph"])
def engine(request, monkeypatch):
    monkeypatch.setenv("GRAPHARC_ENGINE", request.param)


def graph_of(body, then=END, **options):
    graph = GraphARC(State, name="ask", **options)
    graph.add_node("ask", body, writes={"answer"})
    graph.add_edge(START, "ask")
    graph.add_edge("ask", then)
    return graph.compile()


def asking(model, call):
    async def ainvoke(state):
        return {"answer": str((await model.ainvoke(QUESTION)).text)}

    async def astream(state):
        return {"answer": "".join([chunk.text async for chunk in model.astream(QUESTION)])}

    return {
        "invoke": lambda state: {"answer": str(model.invoke(QUESTION).text)},
        "stream": lambda state: {"answer": "".join(chunk.text for chunk in model.stream(QUESTION))},
        "ainvoke": ainvoke,
        "astream": astream,
    }[call]


def expect_lost_input(request, provider, *, streamed):
    if provider == "anthropic" and streamed:
        reason = (
            "llama.cpp gives the input tokens in a stream's first event, and ChatAnthropic reads its last"
        )
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


def counts(compiled, trace):
    return compiled.last_run.meter.tokens, sum(event.tokens or 0 for event in trace.read_events())


@pytest.mark.parametrize("call", ["invoke", "stream", "ainvoke", "astream"])
def test_a_call_is_charged_what_the_server_counted(request, server, served, trace, provider, engine, call):
    compiled = graph_of(asking(server.model(provider, stream_usage=True), call), trace=trace)
    state = asyncio.run(compiled.ainvoke({})) if call.startswith("a") else compiled.invoke({})
    print(f"server {served()}, meter and trace {counts(compiled, trace)}: {state['answer']!r}")
    assert "Paris" in state["answer"]
    expect_lost_input(request, provider, streamed=call.endswith("stream"))
    assert counts(compiled, trace) == (served(), served())


def test_a_run_that_streams_messages_is_charged_the_same(request, server, served, trace, provider, engine):
    compiled = graph_of(asking(server.model(provider, stream_usage=True), "invoke"), trace=trace)
    chunks = list(compiled.stream({}, stream_mode="messages"))
    print(f"server {served()}, meter and trace {counts(compiled, trace)}, in {len(chunks)} chunks")
    assert len(chunks) > 1
    expect_lost_input(request, provider, streamed=True)
    assert counts(compiled, trace) == (served(), served())


@pytest.mark.parametrize("call", ["invoke", "stream"])
def test_a_budget_stops_the_call_that_reaches_it(request, server, served, trace, provider, call):
    body = asking(server.model(provider, stream_usage=True), call)
    body(State())
    one_call = served()
    budget = Budget(max_tokens=2 * one_call + 1, max_iterations=10)
    compiled = graph_of(body, then="ask", trace=trace, budget=budget)
    with pytest.raises(BudgetExceeded, match="max_tokens") as stop:
        compiled.invoke({})
    print(f"server {served() - one_call}, meter and trace {counts(compiled, trace)}: {stop.value}")
    expect_lost_input(request, provider, streamed=call == "stream")
    assert (served() - one_call, *counts(compiled, trace)) == (3 * one_call,) * 3


def test_a_budget_stops_a_stream_that_reports_no_usage(server, served):
    body = asking(server.model("openai", stream_usage=False), "stream")
    compiled = graph_of(body, then="ask", budget=Budget(max_tokens=60, max_iterations=10))
    with pytest.raises(BudgetExceeded, match="max_tokens"):
        compiled.invoke({})
    print(f"server {served()}, estimate {compiled.last_run.meter.tokens}")
