import json
import time
from pathlib import Path

import pytest

from grapharc.cli.plan_files import MAX_FILE_BYTES
from grapharc.observe.trace import load_events
from grapharc.planner.proposal import MAX_PLAN_NODES
from tests.support.projects import chain, side_by_side, write_graph, write_project

TOML = '[[nodes]]\nname = "note"\n\n[[edges]]\nsource = "__start__"\ntarget = "note"\n'
JSON = json.dumps(
    {"nodes": [{"name": "note"}], "edges": [{"source": "__start__", "target": "note"}]}, indent=2
)


@pytest.fixture(autouse=True)
def project(scratch_project):
    write_project()


def test_it_executes_sync_and_async_bodies_under_one_run_id(cli):
    code, result = cli(
        "run", write_graph(chain("note", "wait", "chat")), "--run-id", "r", "--trace", "t.jsonl"
    )
    assert (code, result["printed"]) == (0, "hello\n")
    assert result["state"] == {"goal": "", "notes": ["noted", "waited"], "verdict": ""}
    events = load_events("t.jsonl")
    assert ({event.run_id for event in events}, events[0].graph) == ({"r"}, "cli-run")
    assert "--run-id" in cli("run", "graph.json", "--run-id", "r", "--trace", "t.jsonl")[1]["error"]
    assert load_events("t.jsonl") == events


def test_one_graph_has_one_fingerprint_however_it_was_saved(cli):
    fingerprints = set()
    for name, content in [("g.json", JSON), ("g.TOML", TOML)]:
        for bom, newline in [("", "\n"), ("\ufeff", "\r\n")]:
            Path(name).write_text(bom + content, "utf-8", newline=newline)
            fingerprints.add(cli("run", name, "--check-only")[1]["fingerprint"])
    assert len(fingerprints) == 1
    assert cli("run", write_graph(chain("note")), "--check-only")[1]["fingerprint"] not in fingerprints


@pytest.mark.parametrize(
    ("kind", "flags", "code", "words"),
    [
        ("note", [], 0, "ADMITTED and executed."),
        ("boom", ["--check-only"], 0, "fingerprint: "),
        ("hollow", ["--check-only"], 1, "ADMITTED, BUT CANNOT BE BUILT"),
        ("apply_change", [], 1, "REFUSED: 1"),
        ("note", ["--max-iterations", 0], 1, "over_iteration_budget"),
        ("note", ["--max-iterations", 1], 0, "ADMITTED and executed."),
    ],
)
def test_each_outcome_in_text(text, kind, flags, code, words):
    actual, out, err = text("run", write_graph(chain(kind)), *flags)
    assert (actual, err) == (code, "")
    assert words in out


@pytest.mark.parametrize(
    ("kind", "flags", "cause"),
    [
        ("sleep", ["--max-seconds", 0.2], "max_seconds"),
        ("spend", ["--max-tokens", 10], "max_tokens"),
        ("boom", [], "the disk is gone"),
    ],
)
def test_a_failed_execution_is_one_document(cli, kind, flags, cause, clock):
    clock.start_on(time, "sleep")
    code, result = cli("run", write_graph(chain(kind)), *flags)
    assert (code, result["admitted"]) == (1, True)
    assert cause in result["error"]


def test_concurrency_is_limited(cli):
    result = cli("run", write_graph(side_by_side(*["crowd"] * 4)), "--max-concurrency", 1)[1]
    assert result["state"]["notes"] == ["1"] * 4


def test_a_write_conflict_is_a_warning_unless_the_registry_opts_in(cli, text):
    graph = write_graph(side_by_side("judge", "judge"))
    code, _, err = text("run", graph, "--check-only")
    assert (code, err.startswith("warning:"), "verdict" in err) == (0, True, True)
    Path("strict.py").write_text(Path("registry.py").read_text() + "CHECK_WRITE_CONFLICTS = True\n")
    code, result = cli("run", graph, "--registry", "strict.py:build_registry")
    assert (code, [each["code"] for each in result["rejections"]]) == (1, ["write_conflict"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such graph file"),
        (b"\xff", "utf-8"),
        (b"{", "cannot read graph.json"),
        (b"[]", "not a valid topology"),
        (b'{"node": []}', "not a valid topology: node"),
        (rb'{"rationale": "\ud83d"}', "not a valid topology"),
    ],
)
def test_a_bad_file_is_explained(cli, content, message):
    if content:
        Path("graph.json").write_bytes(content)
    code, result = cli("run", "graph.json")
    assert (code, result["graph"]) == (2, "graph.json")
    assert message in result["error"]


@pytest.mark.parametrize("command", ["run", "go"])
def test_an_oversized_file_is_refused_unparsed(cli, command):
    with open("plan.json", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    code, result = cli(command, "plan.json")
    assert (code, "larger than the limit" in result["error"]) == (2, True)


@pytest.mark.parametrize("target", ["registry.py:boom", "registry.py:WRITES"])
def test_a_broken_registry_is_a_setup_error(cli, target):
    assert cli("run", write_graph(chain("note")), "--registry", target)[0] == 2


def test_a_bare_registry_file_is_not_picked_up(cli):
    Path("grapharc.toml").unlink()
    assert cli("run", write_graph(chain("triage")))[1]["state"]["notes"] == ["triage ran"]
    assert "grapharc demo stage3" in cli("run", "stage3")[1]["error"]


@pytest.mark.parametrize("command", ["run", "go"])
@pytest.mark.parametrize("nested", [False, True])
def test_too_many_nodes_are_refused_before_any_is_validated(cli, command, nested):
    graph = {"nodes": [None] * (MAX_PLAN_NODES + 1)}
    if nested:
        graph = {"nodes": [{"name": "note", "subgraph": graph}]}
    Path("plan.json").write_text(
        json.dumps(graph if command == "run" else {"registry": "a:b", "proposal": graph})
    )
    code, result = cli(command, "plan.json")
    assert (code, f"the limit is {MAX_PLAN_NODES}" in result["error"]) == (2, True)
