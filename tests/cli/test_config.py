from pathlib import Path

import pytest

from grapharc.cli.config import ConfigError, load


def test_each_layer_beats_the_next(monkeypatch):
    Path("grapharc.toml").write_text("[grapharc]\nmax_rounds = 2\nmax_tokens = 20\nmodel = 'file'\n")
    monkeypatch.setenv("GRAPHARC_MAX_ROUNDS", "3")
    monkeypatch.setenv("GRAPHARC_MAX_TOKENS", "30")
    monkeypatch.setenv("GRAPHARC_MODEL", "")
    settings = load()
    flags = {"max_rounds": 0, "max_tokens": None, "model": None, "policy": None}
    assert [settings.resolve(key, flag, "default") for key, flag in flags.items()] == [
        0,
        30,
        "file",
        "default",
    ]
    assert settings.provenance(policy_source="builtin-default") == {
        "config_file": str(Path.cwd() / "grapharc.toml"),
        "sources": {
            "max_rounds": "flag",
            "max_tokens": "env",
            "model": "config",
            "policy": "builtin-default",
        },
    }


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(bom, newline):
    Path("grapharc.toml").write_text(f"{bom}[grapharc]\n\nmax_seconds = 30\n", "utf-8", newline=newline)
    assert repr(load().values) == "{'max_seconds': 30.0}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max_round = 1", "unknown key 'max_round'"),
        (b"model = 'x'\n[grapharc]", "'model' sits beside the"),
        (b"max_rounds = true", "max_rounds must be int, got bool"),
        (b"max_rounds =", "grapharc.toml"),
        (b"\xff", "grapharc.toml"),
    ],
)
def test_a_bad_file_is_explained(content, message):
    Path("grapharc.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load()


def test_a_bad_variable_or_a_missing_file_stops_a_command(cli, monkeypatch):
    assert cli("plan", "g", "--scripted", "--config", "x.toml")[1]["error"] == "--config x.toml: no such file"
    monkeypatch.setenv("GRAPHARC_MAX_TOKENS", "unlimited")
    code, result = cli("plan", "g", "--scripted")
    assert (code, result["error"]) == (2, "GRAPHARC_MAX_TOKENS must be int, got 'unlimited'")


def test_paths_are_relative_to_the_file_and_parents_are_not_searched(tmp_path):
    Path("below").mkdir()
    Path("grapharc.toml").write_text("policy = 'rules.toml'")
    assert load(cwd=tmp_path / "below").path is None
    assert load(tmp_path / "grapharc.toml").resolve_path("policy", None) == tmp_path / "rules.toml"
