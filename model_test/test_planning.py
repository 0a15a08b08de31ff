"""`grapharc plan` with the real model. One this small may well fail to plan, but the command must say so."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from grapharc import TraceRecorder


@pytest.fixture
def plan(server, tmp_path):
    def grapharc(*words):
        command = [sys.executable, "-m", "grapharc", *words, "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout)

    def plan(provider, *flags, goal="describe this folder"):
        arguments = server.arguments(provider, max_tokens=96)
        flags += tuple(f"--model-arg={key}={json.dumps(value)}" for key, value in arguments.items())
        code, document = grapharc("plan", goal, "--model", f"{provider}/smollm2", *flags)
        events = TraceRecorder(tmp_path / document["trace"]).read_events()
        tokens = sum(event.tokens or 0 for event in events)
        print(f"exit code {code}, {tokens} tokens, {document['stop']}: {document['detail']}")
        print(f"error: {document.get('error')}")
        return code, document, tokens

    grapharc("init")
    return plan


def test_it_ends_with_a_plan_or_a_clear_refusal(plan, served, provider, tmp_path):
    code, document, tokens = plan(provider, "--max-planning-failures", "2", "--max-rounds", "3")
    if document["stop"] == "planned":
        assert code == 0
        assert json.loads(Path(tmp_path, document["plan_file"]).read_text())["proposal"]["nodes"]
    else:
        assert document["stop"] in ("planning_failed", "admission_refused", "no_further_work", "max_rounds")
        assert (code, "failure" in document) == (1, False)
        assert document["detail"]
        assert not list(tmp_path.rglob("plan.json"))
    assert tokens == served() > 0


def test_a_budget_stops_it_after_one_call(plan, served):
    code, document, tokens = plan("openai", "--max-tokens", "50")
    assert (code, document["stop"], len(document["rounds"])) == (1, "budget_exhausted", 1)
    assert tokens == served() > 50


def test_a_goal_that_overflows_the_context_is_not_blamed_on_the_model(plan, served):
    code, document, tokens = plan("openai", goal="describe this folder " * 2000)
    assert (code, document["stop"], document["failure"]) == (1, "planning_failed", "bad_request")
    assert "context size" in document["error"]
    assert tokens == served() == 0
