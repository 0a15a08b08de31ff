import json
import os

import pytest

from grapharc.cli.main import main


@pytest.fixture(autouse=True)
def scratch_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("GRAPHARC_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def cli(capsys):
    """Runs a command with `--json`, and gives its exit code and its one document."""

    def run(*arguments):
        code = main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        document = json.loads(out)
        assert (err, document["ok"], document["command"]) == ("", code == 0, arguments[0])
        return code, document

    return run


@pytest.fixture
def text(capsys):
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())
