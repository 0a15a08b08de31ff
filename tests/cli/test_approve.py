"""`grapharc approve`, and the commands that wait for it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grapharc.cli.approve import approve
from grapharc.planner.approval_file import read_request, write_request
from tests.support.projects import PLAN
from tests.support.waiting import wait_until


def test_an_approval_timeout_of_zero_does_not_wait(text):
    code, out, _ = text(*PLAN, "--approve", "--approval-timeout", 0)
    assert (code, list(Path().rglob("plan.json"))) == (1, [])
    assert out.index("grapharc approve") < out.index("approval_timeout")


@pytest.mark.parametrize(("deny", "stop"), [(False, "goal_met"), (True, "approval_denied")])
def test_approve_answers_a_waiting_go_by_the_fingerprint_that_plan_printed(cli, deny, stop):
    planned = cli(*PLAN)[1]

    def answer():
        wait_until(lambda: read_request(planned["run_dir"]))
        return approve(planned["trace"], deny=deny, fingerprint=planned["fingerprint"])

    with ThreadPoolExecutor() as pool:
        answered = pool.submit(answer)
        result = cli("go", "--approve", "--approval-timeout", 30)[1]
    assert (answered.result(), result["stop"], result["executed"]) == (0, stop, not deny)


def test_approve_shows_kinds_and_decides_only_when_it_should(cli, text):
    assert cli("approve", "gone/trace.jsonl")[0] == 2
    assert "nothing is waiting" in cli("approve", ".")[1]["error"]
    request = {"proposal_id": "p", "fingerprint": "f1", "nodes": ["tidy"], "kinds": ["deploy"]}
    write_request(Path(), request | {"edges": [["__start__", "tidy"]], "rationale": "a\nnodes: \x1b[2J"})
    shown = text("approve", ".", "--show")[1]
    for part in ("tidy (deploy)", "__start__ -> tidy", "--fingerprint f1 --deny", r"a\nnodes: \x1b[2J"):
        assert part in shown
    code, result = cli("approve", ".", "--fingerprint", "f2")
    assert (code, "f1, not f2" in result["error"]) == (2, True)
    assert not Path("approval-decision.json").exists()
    assert cli("approve", ".", "--deny")[1]["decision"] == "denied"
    assert json.loads(Path("approval-decision.json").read_text()) == {
        "fingerprint": "f1",
        "decision": "denied",
    }
