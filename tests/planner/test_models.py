"""The providers' real clients, against a server on loopback."""

import json
import os
import socket
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from grapharc.planner.models import ModelUnavailable, advice_for, load_model
from grapharc.planner.proposal import PlannerNode

PLAN = '{"nodes": [{"name": "a"}, {"name": "b"}], "edges": [{"source": "__start__", "target": "a"}]}'
HALF_A_PLAN = PLAN[: PLAN.index(', {"name": "b"')]
both_paths = pytest.mark.parametrize("structured", [True, False], ids=["structured", "text"])
both_providers = pytest.mark.parametrize("provider", ["openai", "ollama"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.request_body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"/api/chat": self.as_ollama, "/v1/messages": self.as_anthropic}.get(
            self.path, self.as_openai
        )
        body = json.dumps(answer() if server.status == 200 else {"error": server.text}).encode()
        self.send_response(server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def as_openai(self):
        message = {"role": "assistant", "content": self.server.text}
        if "tools" in self.server.request_body:
            function = {"name": "Subgraph", "arguments": self.server.text}
            message |= {
                "content": None,
                "tool_calls": [{"id": "c", "type": "function", "function": function}],
            }
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": self.server.ending}],
            "usage": {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42},
        }

    def as_ollama(self):
        return {
            "message": {"role": "assistant", "content": self.server.text},
            "done": True,
            "done_reason": self.server.ending,
            "prompt_eval_count": 30,
            "eval_count": 12,
        }

    def as_anthropic(self):
        return {
            "content": [
                {"type": "tool_use", "id": "c", "name": "Subgraph", "input": json.loads(self.server.text)}
            ],
            "model": "m",
            "stop_reason": self.server.ending,
            "usage": {"input_tokens": 30, "output_tokens": 12},
        }

    def log_message(self, *args):
        pass


class Server(HTTPServer):
    text, ending, status = PLAN, "stop", 200

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every provider's address is this server, whatever the developer's environment holds."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    with Server(("127.0.0.1", 0), Handler) as server:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST"):
            monkeypatch.setenv(name, server.url)
        thread = Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def planner_on(provider, url, structured=None):
    arguments = {} if provider == "ollama" else {"api_key": "test", "max_retries": 0}
    return PlannerNode(load_model(f"{provider}/m", {"base_url": url, **arguments}), structured=structured)


@pytest.mark.parametrize(
    ("spec", "name"),
    [("ollama/qwen3:8b", "qwen3:8b"), ("ollama:qwen3:8b", "qwen3:8b"), ("ollama:org/m:1", "org/m:1")],
)
def test_the_name_and_arguments_reach_the_server(server, spec, name):
    load_model(spec, {"base_url": server.url, "temperature": 0.5}).invoke("hello")
    assert (server.request_body["model"], server.request_body["options"]["temperature"]) == (name, 0.5)


@both_paths
@both_providers
@pytest.mark.parametrize("text", [PLAN, '{"nodes": [{"name": "a"}, {"name": "b"}], "edges": [["a", "b"]]}'])
def test_a_good_reply_is_a_plan(server, provider, structured, text):
    server.text = text
    outcome = planner_on(provider, server.url, structured).propose("task")
    assert (outcome.error, outcome.structured, outcome.tokens) == ("", structured, 42)
    assert (outcome.proposal.node_names(), len(outcome.proposal.edges)) == ({"a", "b"}, 1)


@both_paths
def test_the_async_client_gets_a_plan(server, structured, run_async):
    outcome = run_async(planner_on("openai", server.url, structured).apropose("task"))
    assert (outcome.proposal.node_names(), outcome.tokens) == ({"a", "b"}, 42)


@pytest.mark.parametrize(("ending", "usable"), [("tool_use", True), ("max_tokens", False)])
def test_anthropics_tool_call_is_a_plan_only_if_it_was_finished(server, ending, usable):
    server.ending = ending
    outcome = planner_on("anthropic", server.url).propose("task")
    assert (outcome.ok, outcome.structured, outcome.tokens) == (usable, True, 42)


def test_openai_is_sent_a_schema_that_allows_free_form_args(server):
    planner_on("openai", server.url).propose("task")
    function = server.request_body["tools"][0]["function"]
    assert not function.get("strict")
    assert "args" in function["parameters"]["properties"]["nodes"]["items"]["properties"]


@both_paths
@both_providers
@pytest.mark.parametrize(
    ("text", "ending"),
    [
        *[(text, "length") for text in ["", "{", HALF_A_PLAN]],
        # Some servers do not admit to a cut.
        *[(text, "stop") for text in ["", "{", '{"nodes": [', HALF_A_PLAN]],
        *[(text, "stop") for text in ["Sorry.", '{"nodes": [a]}', '{"nodes": 3}', f'{{"plan": {PLAN}}}']],
    ],
)
def test_a_cut_off_or_malformed_reply_is_unusable_and_paid_for(server, provider, structured, text, ending):
    server.text, server.ending = text, ending
    outcome = planner_on(provider, server.url, structured).propose("task")
    assert (outcome.proposal, outcome.unreachable, outcome.tokens) == (None, False, 42)
    assert ("cut off" in outcome.error) == (ending == "length")


@pytest.mark.parametrize(
    ("provider", "status", "text", "advice"),
    [
        ("openai", 401, "bad key", "OPENAI_API_KEY"),
        ("anthropic", 401, "bad key", "ANTHROPIC_API_KEY"),
        ("openai", 429, "slow down", "rate limit"),
        ("openai", 404, "unknown", "no model 'm'"),
        ("ollama", 404, "model 'm' not found", "ollama pull m"),
    ],
)
def test_a_refusal_gets_advice(server, provider, status, text, advice):
    server.status, server.text = status, text
    outcome = planner_on(provider, server.url).propose("task")
    assert outcome.unreachable
    assert advice in advice_for(f"{provider}/m", outcome.error)


@pytest.mark.parametrize(("provider", "advice"), [("openai", "OPENAI_BASE_URL"), ("ollama", "ollama serve")])
def test_a_server_that_is_down_gets_advice(provider, advice):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        outcome = planner_on(provider, f"http://127.0.0.1:{not_listening.getsockname()[1]}").propose("task")
    assert outcome.unreachable
    assert advice in advice_for(f"{provider}:m", outcome.error)


@pytest.mark.parametrize(
    ("spec", "arguments", "advice"),
    [
        ("openai/m", {}, "set OPENAI_API_KEY"),
        ("anthropic/m", {}, "set ANTHROPIC_API_KEY"),
        ("qwen3", {}, "provider/name"),
        ("ollama/", {}, "provider/name"),
        ("qwen3:8b", {}, "unknown provider 'qwen3'"),
        ("ollama/m", {"temperature": "warm"}, "temperature"),
    ],
)
def test_a_model_that_cannot_be_set_up_gets_one_line(server, spec, arguments, advice):
    with pytest.raises(ModelUnavailable, match=advice) as refusal:
        load_model(spec, {"base_url": server.url, **arguments})
    assert "\n" not in str(refusal.value)


def test_a_missing_extra_names_the_install_command(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain.chat_models", None)
    with pytest.raises(ModelUnavailable, match="pip install langchain langchain-ollama"):
        load_model("ollama/m", {"base_url": server.url})
