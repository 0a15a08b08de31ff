import json
import sys
from pathlib import Path

import pytest

from grapharc.testing import ScriptedChatModel
from tests.support.processes import run_python
from tests.support.projects import PLAN, chain, script, side_by_side, write_graph, write_project


def test_text_has_a_line_for_each_round(text):
    code, out, err = text(*PLAN)
    assert (code, err) == (0, "")
    assert "\n   round 1: rejected  nodes=2 executed=False  rejected: edge_denied\n" in out
    assert "\nexecute   : grapharc go .grapharc" in out


def test_a_plan_that_is_never_admitted_is_not_saved(cli):
    code, result = cli(*PLAN, "--max-rounds", 1)
    assert (code, result["stop"], "plan_file" in result) == (1, "max_rounds", False)


def test_a_project_with_few_names_gets_the_defaults_and_async_bodies_run(cli):
    write_project(script(chain("apply_change"), side_by_side("wait", "wait", "note")))
    code, result = cli(*PLAN, "--go")
    assert (code, result["rejections"], result["mutating"]) == (0, ["edge_denied"], True)
    assert result["policy"] == "built-in default (deny -> apply_change, otherwise allow)"
    assert sorted(result["state"]["notes"]) == ["noted", "waited", "waited"]


def test_the_registry_function_gets_the_model_and_the_workspace(cli, tmp_path):
    extra = "\ndef with_workspace(model, workspace):\n    print(type(model).__name__, workspace)\n"
    write_project(extra + "    return build_registry()\n" + script(chain("note")))
    result = cli(*PLAN, "--registry", "registry.py:with_workspace", "--workspace", ".")[1]
    assert result["printed"] == f"ScriptedChatModel {tmp_path.resolve()}\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "ollama/x"], "not both"),
        (["--model-arg", "temperature=0"], "--model-arg needs a model"),
        (["--policy", "rules.toml"], "policy documents are not supported"),
        (["--tenant", "acme"], "--tenant is not supported"),
        (["--default"], "--default is not supported"),
        (["--registry", "nothing"], "--registry nothing: expected module:attr"),
        (["--registry", "gone.py:x"], "no such file"),
        (["--registry", "gone:x"], "cannot import gone"),
        (["--registry", "json:x"], "no attribute 'x'"),
        (["--registry", "json:__name__"], "expected a NodeRegistry, got str"),
        (["--registry", "json:loads"], "could not build the plan: TypeError"),
        (["--workspace", "."], "takes no `workspace`"),
        (["--workspace", "gone"], "no such directory"),
        (["--max-tokens", "-1"], "max_tokens must be 0 or more"),
        (["--approve", "--approval-timeout", "nan"], "must be 0 or more"),
        (["--trace", "."], "cannot write the trace"),
    ],
)
def test_a_plan_that_cannot_start_says_why_and_leaves_nothing(cli, flags, message):
    code, result = cli(*PLAN, *flags)
    assert (code, list(Path().iterdir())) == (2, [])
    assert message in result["error"]


@pytest.mark.parametrize("command", ["plan", "go"])
def test_a_goal_needs_a_model(cli, command):
    code, result = cli(command, "a long goal " * 500)
    assert code == 2
    assert all(part in result["error"] for part in ("--model", "models --check", "--scripted"))


def test_a_model_that_cannot_be_loaded_is_one_line(text):
    code, out, err = text("plan", "g", "--model", "nonesuch/x")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert "nonesuch" in err


def test_the_model_and_its_arguments_reach_the_planner_and_the_saved_plan(cli, monkeypatch):
    loaded = []

    def load_model(spec, arguments):
        loaded.append((spec, arguments))
        return ScriptedChatModel(responses=[json.dumps(chain("report"))])

    monkeypatch.setattr("grapharc.cli.loop_setup.load_model", load_model)
    assert "grapharc init" in cli("plan", "g", "--model", "ollama/x")[1]["error"]
    cli("init")
    assert cli("plan", "g", "--model", "ollama/x", "--model-arg", "temperature=0")[0] == 0
    assert cli("go")[1]["model"] == "ollama/x"
    assert cli("go", "a goal", "--model", "ollama/y")[1]["stop"] == "goal_met"
    assert [spec for spec, _ in loaded[1:]] == ["ollama/x", "ollama/x", "ollama/y"]
    assert loaded[1][1] == {"temperature": 0}
    assert "KEY=VALUE" in cli("plan", "g", "--model", "ollama/x", "--model-arg", "hot")[1]["error"]


def test_a_model_that_cannot_be_reached_gets_advice(text, monkeypatch):
    def refuse(*arguments, **keywords):
        raise ConnectionRefusedError

    monkeypatch.setattr(ScriptedChatModel, "_generate", refuse)
    monkeypatch.setattr("grapharc.cli.loop_setup.load_model", lambda spec, arguments: ScriptedChatModel())
    text("init")
    code, _, err = text("plan", "g", "--model", "ollama/x")
    assert (code, err.count("\n"), "ollama serve" in err) == (1, 1, True)


@pytest.mark.parametrize("command", [PLAN, ("go",), ("run", "graph.json")])
@pytest.mark.parametrize("name", ["grapharc.toml", ".grapharc/generated-policy.mine.toml"])
def test_a_policy_document_is_never_ignored(cli, command, name):
    cli(*PLAN)
    write_graph(chain("triage"))
    Path(name).write_text("policy = 'rules.toml'")
    code, result = cli(*command)
    assert code == 2
    assert "policy documents are not supported" in result["error"]


def test_a_terminal_sees_rounds_and_nodes_unless_json_is_wanted(cli, text, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = text(*PLAN, "--go")[2]
    steps = ["rejected: policy/edge_denied", "round 1", "triage started", "triage done", "round 2: executed"]
    assert sorted(steps, key=shown.index) == steps
    assert "printed" not in cli(*PLAN, "--go")[1]


def test_the_parser_loads_no_planner():
    probe = "import sys, grapharc.cli.main as m; m.main(['init']); print(*sys.modules)"
    modules = run_python(probe)
    assert not {"langgraph", "langchain_core", "grapharc.planner"} & set(modules.split())
