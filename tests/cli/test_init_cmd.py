"""`grapharc init`, and the project that it writes."""

import json
from pathlib import Path

import pytest

from grapharc.cli.init_cmd import REGISTRY_TEMPLATE
from tests.support.projects import PLAN, chain, script, side_by_side, write_project


def test_a_new_project_plans_and_goes(cli):
    assert cli("init")[1]["runs"] == ".grapharc/runs"
    code, planned = cli(*PLAN)
    assert (code, planned["stop"], planned["mutating"]) == (0, "planned", False)
    assert (planned["rejections"], planned["state"]["notes"]) == (["edge_denied"], [])
    assert planned["policy"] == "registry.py:build_registry default (deny -> apply, otherwise allow)"
    assert json.loads(Path(planned["plan_file"]).read_text())["fingerprint"] == planned["fingerprint"]
    code, gone = cli("go")
    assert (code, gone["stop"]) == (0, "goal_met")
    assert [note.split(":")[0] for note in gone["state"]["notes"]] == ["gather", "analyse", "report"]


@pytest.mark.parametrize("name", ["registry.py", "grapharc.toml"])
def test_init_overwrites_nothing(cli, name):
    Path(name).write_text("mine")
    code, result = cli("init")
    assert (code, name in result["error"]) == (2, True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]


def test_the_scaffold_keeps_the_notes_of_parallel_nodes(cli):
    diamond = side_by_side("gather", "analyse")
    diamond["nodes"].append({"name": "report"})
    diamond["edges"] += [{"source": name, "target": "report"} for name in ("n0", "n1")]
    write_project(script(diamond), REGISTRY_TEMPLATE)
    code, result = cli(*PLAN, "--go")
    assert (code, result["stop"]) == (0, "goal_met")
    assert sorted(note.split(":")[0] for note in result["state"]["notes"]) == ["analyse", "gather", "report"]
    assert not list(Path().rglob("plan.json"))


def test_the_scaffold_replans_after_a_write_conflict(cli):
    write_project(script(side_by_side("report", "report"), chain("report")), REGISTRY_TEMPLATE)
    result = cli(*PLAN, "--go")[1]
    assert (result["rejections"], result["stop"]) == (["write_conflict"], "goal_met")
