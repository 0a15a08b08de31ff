import json
from pathlib import Path

import pytest

from grapharc.observe.trace import load_events
from tests.support.projects import PLAN, chain, script, write_project

SAVED = Path(__file__).parent / "fixtures" / "plan_saved_by_0.1.7.json"


def admitted_fingerprint(result):
    events = load_events(result["trace"], result["run_id"])
    return next(event.state_delta["fingerprint"] for event in events if event.phase == "admission")


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_plan_saved_by_0_1_7_executes_under_its_own_fingerprint(cli, bom, newline):
    saved = json.loads(SAVED.read_text())
    Path("plan.json").write_text(bom + SAVED.read_text(), "utf-8", newline=newline)
    code, result = cli("go", "plan.json")
    assert (code, result["state"]["notes"]) == (0, ["triage ran", "patch ran", "verify ran"])
    assert admitted_fingerprint(result) == saved["fingerprint"]
    assert json.loads(Path("plan.json").read_text()).items() > saved.items()


def test_an_edited_plan_is_judged_afresh_and_the_refusal_is_reported(cli, text):
    edited = SAVED.read_text().replace('"kind": "patch"', '"kind": "deploy"')
    Path("plan.json").write_text(edited)
    code, result = cli("go", ".")
    assert (code, [each["code"] for each in result["rejections"]]) == (1, ["edge_denied"])
    assert admitted_fingerprint(result) != json.loads(edited)["fingerprint"]
    assert "edge_denied" in text("go", ".")[2]
    assert Path("plan.json").read_text() == edited


def test_a_failed_node_is_reported(cli):
    write_project(script(chain("boom")))
    cli(*PLAN)
    code, result = cli("go")
    assert (code, result["executed"]) == (1, False)
    assert "the disk is gone" in result["error"]


def test_the_replay_costs_no_tokens(cli):
    cli("init")
    cli(*PLAN)
    assert cli("go", "--max-tokens", 3699)[1]["rejections"][0]["code"] == "over_token_budget"
    assert cli("go", "--max-tokens", 3700)[1]["stop"] == "goal_met"


def test_a_repeat_needs_again_and_a_new_run_id(cli):
    planned = cli(*PLAN)[1]
    directory = planned["run_dir"]
    assert cli("go", "--run-id", "first")[0] == 0
    assert cli("go")[0] == 1
    code, result = cli("go", directory)
    assert (code, result["executed_run_ids"]) == (2, ["first"])
    assert "already been executed" in result["error"]
    code, result = cli("go", directory, "--again", "--run-id", "first")
    assert (code, result["run_id"], result["trace"]) == (2, "first", planned["trace"])
    assert cli("go", directory, "--again", "--run-id", "second")[0] == 0
    assert json.loads(Path(planned["plan_file"]).read_text())["executed_run_ids"] == ["first", "second"]


@pytest.mark.parametrize(
    "content", ["[]", "{", '{"registry": "a:b", "proposal": {"nodes": 1}}', "[" * 10**5], ids=len
)
def test_an_unreadable_plan_is_refused_by_name_and_otherwise_skipped(cli, content):
    good = cli(*PLAN)[1]["plan_file"]
    bad = Path(".grapharc/runs/9999/plan.json")
    bad.parent.mkdir()
    bad.write_text(content)
    code, result = cli("go", bad)
    assert (code, "unreadable plan file" in result["error"]) == (2, True)
    assert cli("go")[1]["plan"] == good
