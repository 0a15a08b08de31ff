"""A provider's failure is told apart from a bad plan, and from having no more work."""

import asyncio
import json
import os
from types import SimpleNamespace

import httpx
import pytest
from langchain_core.exceptions import OutputParserException
from langchain_core.runnables import RunnableLambda

from grapharc import GraphARC, GraphARCState
from grapharc._execution.context import RunContext
from grapharc.cli.main import main
from grapharc.planner import LoopLimits, PlannerNode, Subgraph
from grapharc.planner.models import advice_for
from grapharc.runtime.budget import Budget, BudgetMeter
from grapharc.testing import ScriptedChatModel
from tests.support.failing_providers import COMPLAINT, Broken, openai_reply, serving
from tests.support.loops import EMPTY, NOTE, REFUSED, chain, make_loop

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 2048}
ADVICE = {
    "rate_limit": "rate limit",
    "server_error": "server error",
    "timeout": "too slow",
    "lost_connection": "was lost",
    "no_connection": "cannot reach",
    "credentials": "refused the key",
    "bad_request": "refused the request",
}
each_provider = pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "OLLAMA_", "LANGSMITH_", "LANGCHAIN_", "GRAPHARC_MODEL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    with serving() as server:
        yield server


@pytest.fixture(params=["propose", "apropose"])
def propose(request):
    with asyncio.Runner() as runner:
        if request.param == "propose":
            yield lambda model, ctx=None: PlannerNode(model).propose("task", ctx)
        else:
            yield lambda model, ctx=None: runner.run(PlannerNode(model).apropose("task", ctx))


def text_of(plan):
    return plan.model_dump_json(include={"nodes", "edges"})


def loop_on(server, *answers, provider="openai", **options):
    server.answers = [text_of(each) if isinstance(each, Subgraph) else each for each in answers]
    loop = make_loop(**{"goal_reached": lambda state: len(state.notes) > 1, **options})
    loop.planner = PlannerNode(server.model(provider), trace=options.get("trace"))
    return loop


def assert_failed(outcome, failure):
    assert (outcome.proposal, outcome.failure) == (None, failure), outcome.error
    assert outcome.unreachable == (failure != "bad_request")
    assert outcome.error.startswith("planner model call failed")
    assert ADVICE[failure] in advice_for("openai/m", outcome.error)


@each_provider
def test_a_status_is_told_from_any_client(server, propose, provider):
    model = server.model(provider)
    statuses = {400: "bad_request", 401: "credentials", 402: "rate_limit", 408: "timeout", 429: "rate_limit"}
    for status, failure in (statuses | dict.fromkeys([500, 502, 503, 529], "server_error")).items():
        server.answers = [status]
        assert_failed(propose(model), failure)


@each_provider
def test_a_stream_that_breaks_is_no_fault_of_the_model(server, propose, provider):
    model = server.model(provider, streaming=True)
    failures = dict.fromkeys(["overloaded_error", "api_error", "server_error", "unheard_of"], "server_error")
    failures["close"] = "lost_connection"
    if provider != "ollama":
        failures["rate_limit_error"] = "rate_limit"
    for how, failure in failures.items():
        server.answers = [Broken(how)]
        assert_failed(propose(model), failure)
    server.answers = [Broken("drop")]
    outcome = propose(model)
    assert (outcome.unreachable, outcome.failure in ("lost_connection", "no_connection")) == (True, True)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("arguments", "failure"),
    [
        ('{"nodes": [', "lost_connection"),
        ('{"nodes": [{"name": "a"}', "lost_connection"),
        ('{"nodes": []}', None),
    ],
)
def test_a_tool_call_from_a_stream_that_closes_is_a_plan_only_if_whole(server, provider, arguments, failure):
    server.answers = [Broken("close", arguments)]
    outcome = PlannerNode(server.model(provider, streaming=True)).propose("task")
    assert (outcome.ok, outcome.failure) == (failure is None, failure)


@each_provider
def test_a_silent_server_is_a_timeout(server, propose, provider):
    server.answers = [TimeoutError]
    assert_failed(propose(server.model(provider, timeout=0.05)), "timeout")


def test_a_gateway_may_send_its_error_with_status_200(server):
    model, ended_badly = server.model("openai"), openai_reply("{}")
    ended_badly["choices"][0]["finish_reason"] = "error"
    for body, failure in [
        ({"error": {"message": COMPLAINT, "code": 429}}, "rate_limit"),
        ({"error": {"message": COMPLAINT}}, "server_error"),
        (ended_badly, "server_error"),
    ]:
        server.answers = [body]
        assert_failed(PlannerNode(model).propose("task"), failure)


def unknown(**attributes):
    return type("Oops", (Exception,), attributes)("the timeout was not found")


def caused_by(cause):
    error = RuntimeError("gave up")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        (httpx.HTTPStatusError("", request=None, response=httpx.Response(429)), "rate_limit"),
        (httpx.HTTPStatusError("", request=None, response=httpx.Response(502)), "server_error"),
        (httpx.ReadError(""), "lost_connection"),
        (httpx.RemoteProtocolError(""), "lost_connection"),
        (httpx.PoolTimeout(""), "timeout"),
        (httpx.ProxyError(""), "no_connection"),
        (ConnectionResetError(), "lost_connection"),
        (unknown(status_code=529), "server_error"),
        (unknown(status=429), "rate_limit"),
        (unknown(code=503), "server_error"),
        (unknown(status_code="500"), "server_error"),
        (unknown(response={"ResponseMetadata": {"HTTPStatusCode": 500}}), "server_error"),
        (unknown(status_code=429, response=property(lambda self: 1 / 0)), "rate_limit"),
        (caused_by(unknown(status_code=429)), "rate_limit"),
        (ExceptionGroup("", [httpx.ReadError("")]), "lost_connection"),
        (ValueError("No data received from Ollama stream."), "lost_connection"),
    ],
)
def test_an_error_of_any_other_client_is_told(error, failure):
    def invoke(messages):
        raise error

    assert_failed(PlannerNode(SimpleNamespace(invoke=invoke)).propose("task"), failure)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("text", "nodes"), [(f"Here it is: {text_of(NOTE)}", {"note0"}), ("Sorry.", None)])
def test_what_a_thinking_model_writes_is_read_and_paid_for_once(server, propose, streaming, text, nodes):
    server.answers = [text]
    ctx = RunContext(run_id="r", graph="g", meter=BudgetMeter(Budget()))
    outcome = propose(server.model("anthropic", streaming=streaming, **THINKING), ctx)
    assert (outcome.proposal and outcome.proposal.node_names(), outcome.raw) == (nodes, text)
    assert (outcome.failure, outcome.tokens, ctx.meter.tokens, len(server.requests)) == (None, 42, 42, 1)


def test_in_a_graph_a_plan_in_text_is_paid_for_once(server, engine, either_driver):
    class State(GraphARCState):
        task: str = "task"
        proposal: Subgraph | None = None

    server.answers = [text_of(NOTE)]
    graph = GraphARC(State, name="g")
    graph.add_node("plan", PlannerNode(server.model("anthropic", **THINKING)), writes={"proposal"})
    graph.add_edge("__start__", "plan")
    compiled = graph.compile()
    assert either_driver.invoke(compiled, {})["proposal"].node_names() == {"note0"}
    assert compiled.last_run.meter.tokens == 42


@pytest.mark.parametrize(("error", "read"), [(OutputParserException("no"), True), (ValueError("no"), False)])
def test_a_reply_that_a_wrapper_refuses_is_paid_for_and_read_only_past_a_parser(error, read):
    def refuse(message):
        raise error

    model = ScriptedChatModel(responses=[text_of(NOTE)])
    outcome = PlannerNode(model | RunnableLambda(refuse)).propose("task")
    assert (outcome.ok, outcome.tokens) == (read, model.last_usage["total_tokens"])


@pytest.mark.parametrize("before", [[], [NOTE], [EMPTY], [NOTE, EMPTY], [REFUSED], ["prose", "prose"]])
@pytest.mark.parametrize(("status", "failure", "tries"), [(429, "rate_limit", 1), (529, "server_error", 3)])
def test_in_any_round_the_loop_stops_for_the_failure(server, trace, play, before, status, failure, tries):
    result = play(loop_on(server, *before, status, trace=trace))
    assert (result.stop, result.failure) == ("planning_failed", failure)
    assert [record.failure for record in result.rounds] == [None] * len(before) + [failure] * tries
    assert all(part in result.detail for part in ("could not be reached", ADVICE[failure], COMPLAINT))
    assert result.state.notes == ["noted"] * before.count(NOTE)
    assert not any(COMPLAINT in request for request in server.requests)
    ending = [(event.phase, event.state_delta["failure"]) for event in trace.read_events()[-3:]]
    assert ending == [("plan", failure), ("round", failure), ("stop", failure)]


@pytest.mark.parametrize("first", [NOTE, EMPTY, REFUSED, "prose"])
@pytest.mark.parametrize("status", [400, 500])
def test_after_a_passing_failure_the_model_is_asked_the_same(server, first, status):
    result = loop_on(server, first, status, NOTE).run("goal")
    assert (result.stop, result.failure) == ("goal_met", None)
    assert server.requests[2] == server.requests[1].replace("round 2", "round 3")


def test_a_failure_in_the_last_round_is_not_a_lack_of_rounds(server):
    result = loop_on(server, NOTE, 500, limits=LoopLimits(max_rounds=2)).run("goal")
    assert (result.stop, result.failure) == ("planning_failed", "server_error")


def test_a_failed_call_is_not_counted_as_an_unusable_reply(server):
    assert loop_on(server, 500, "prose", 500, "prose", 500, NOTE).run("goal").stop == "goal_met"


def test_a_script_that_ends_after_the_nudge_has_no_more_work():
    loop = make_loop(goal_reached=lambda state: False)
    loop.planner = PlannerNode(ScriptedChatModel(responses=["{}"]))
    assert loop.run("goal").stop == "no_further_work"


@each_provider
def test_a_failure_of_a_nodes_model_is_not_blamed_on_the_plan(server, engine, provider):
    server.answers, model = [429], server.model(provider)
    loop = make_loop(chain("ask"), bodies={"ask": lambda state: model.invoke("hello")})
    result = loop.run("goal")
    assert (result.stop, result.failure) == ("execution_failed", "rate_limit")
    assert COMPLAINT in result.detail
    assert "no fault of the plan" in loop.planner.tasks[1]
    assert COMPLAINT not in loop.planner.tasks[1]


def test_a_failure_of_another_service_is_still_told_to_the_planner():
    def fetch(state):
        raise ConnectionError("the wiki is down")

    loop = make_loop(chain("fetch"), bodies={"fetch": fetch})
    assert loop.run("goal").failure is None
    assert "the wiki is down" in loop.planner.tasks[1]


@pytest.fixture
def command(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["init"])

    def run(provider, *words):
        capsys.readouterr()
        flags = [
            f"--model-arg={key}={json.dumps(value)}" for key, value in server.arguments(provider).items()
        ]
        return main([*words, "--model", f"{provider}/m", *flags]), *capsys.readouterr()

    return run


@each_provider
@pytest.mark.parametrize(("status", "failure"), [(429, "rate_limit"), (529, "server_error")])
def test_the_command_names_the_failure_and_gives_advice(server, command, provider, status, failure):
    server.answers = ['{"nodes": []}', status]
    code, out, _ = command(provider, "plan", "goal", "--json")
    document = json.loads(out)
    assert (code, document["stop"], document["failure"]) == (1, "planning_failed", failure)
    code, out, err = command(provider, "plan", "goal")
    assert (code, err) == (1, f"error: {document['error']}\n")
    assert ADVICE[failure] in err
    assert f"model call failed: {failure}" in out


def test_a_saved_plan_whose_model_fails_can_be_run_again(server, command):
    server.answers = [text_of(chain("report")), 529, "the report"]
    assert command("openai", "plan", "goal")[0] == 0
    code, out, _ = command("openai", "go", "--json")
    assert (code, json.loads(out)["failure"]) == (1, "server_error")
    assert "a server error" in json.loads(out)["error"]
    assert command("openai", "go")[0] == 0
