import errno
import hashlib
import json
import os
import sys
from pathlib import Path

import pytest

from grapharc._toolkit import installer, location
from grapharc.cli.main import main
from tests.support.toolkit import write_folder, write_wheel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The side folder, in an environment whose pip has no index."""
    folder = tmp_path / "site packages" / "grapharc-toolkit"
    folder.parent.mkdir()
    for module in (installer, location):
        monkeypatch.setattr(module, "side_folder", lambda: folder)
    monkeypatch.setattr(installer, "OLDEST_PYTHON", (3, 11))
    monkeypatch.delenv("GRAPHARC_TOOLKIT", raising=False)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    return folder


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    path = write_wheel(tmp_path / "download (1).zip")
    monkeypatch.setattr(installer, "WHEEL_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


@pytest.fixture
def toolkit(capsys):
    def run(*arguments):
        code = main(["toolkit", *map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        document = json.loads(out)
        assert (err, document["ok"], document["command"]) == ("", code == 0, "toolkit")
        return code, document

    return run


@pytest.fixture
def refusal(toolkit, folder):
    """Runs a command that must fail, and leave the toolkit that is there as it was."""
    write_folder(folder)

    def run(*arguments):
        before = sorted(folder.parent.rglob("*"))
        code, document = toolkit(*arguments)
        assert (code, sorted(folder.parent.rglob("*"))) == (2, before)
        return document["error"] + document.get("output", "")

    return run


def test_install_replaces_what_was_there_and_remove_leaves_nothing(toolkit, folder, wheel, monkeypatch):
    assert toolkit("status")[1]["installed"] is False
    (folder / "stale").mkdir(parents=True)
    assert "install` again" in toolkit("status")[1]["error"]

    monkeypatch.setenv("PIP_USER", "1")
    code, document = toolkit("install", wheel)
    assert (code, document["folder"], document["version"]) == (0, str(folder), "0.1.7")
    assert {path.name for path in folder.iterdir()} == {"grapharc", "grapharc-0.1.7.dist-info"}
    assert toolkit("status") == (0, document)

    assert [toolkit("remove")[1]["removed"] for _ in range(2)] == [True, False]
    assert not list(folder.parent.iterdir())


def test_a_download_with_another_hash_is_refused(refusal, wheel):
    write_wheel(wheel.with_name(installer.WHEEL_NAME), added="")
    assert "DO NOT MATCH THE HASHES" in refusal("install")


def test_a_wrong_file_is_refused(refusal, tmp_path):
    assert "is not the wheel of grapharc 0.1.7" in refusal(
        "install", write_wheel(tmp_path / installer.WHEEL_NAME)
    )
    assert "cannot read" in refusal("install", tmp_path / "nothing.whl")
    assert "cannot read" in refusal("install", tmp_path)


def test_an_old_python_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(installer, "OLDEST_PYTHON", (3, 99))
    assert f"needs Python 3.99 or newer, and this is 3.{sys.version_info.minor}." in refusal("install")


def test_an_environment_without_an_installer_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(installer, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("UV", raising=False)
    assert "no pip, and uv is not on PATH" in refusal("install")


def test_a_read_only_environment_is_refused(refusal, monkeypatch):
    # Permissions would not stop root.
    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", refuse)
    assert "Read-only file system. Make a folder with `pip install --no-deps --target" in refusal("install")
    assert "Read-only file system. Nothing was removed" in refusal("remove")


@pytest.mark.parametrize("failure", [OSError(errno.EIO, "I/O error"), KeyboardInterrupt()])
def test_a_failed_swap_puts_the_old_one_back(folder, monkeypatch, failure):
    (write_folder(folder) / "old one").touch()
    rename = Path.rename

    def failing_rename(path, target):
        if path.name == "new":
            raise failure
        return rename(path, target)

    monkeypatch.setattr(installer, "_run", lambda command: None)
    monkeypatch.setattr(Path, "rename", failing_rename)
    assert main(["toolkit", "install"]) in (2, 130)
    assert (folder / "old one").exists()
    assert list(folder.parent.iterdir()) == [folder]


def test_a_named_folder_is_shown_and_never_removed(toolkit, folder, tmp_path, monkeypatch):
    write_folder(folder)
    named = write_folder(tmp_path / "named")
    monkeypatch.setenv("GRAPHARC_TOOLKIT", str(named))
    assert toolkit("remove")[1]["overridden_by"] == str(named)
    status = toolkit("status")[1]
    assert (status["folder"], status["source"], folder.exists()) == (str(named), "GRAPHARC_TOOLKIT", False)

    monkeypatch.setenv("GRAPHARC_TOOLKIT", str(tmp_path))
    code, document = toolkit("status")
    assert code == 2
    assert "does not hold grapharc 0.1.7" in document["error"]


def test_status_says_which_other_packages_are_missing(toolkit, folder, tmp_path, monkeypatch, capsys):
    write_folder(folder)
    (tmp_path / "mcp-1.5.dist-info").mkdir()
    (tmp_path / "mcp-1.5.dist-info" / "METADATA").write_text("Name: mcp\nVersion: 1.5\n")
    with monkeypatch.context() as patch:
        needs = toolkit("status")[1]["needs"]
        patch.setattr(sys, "path", [str(tmp_path)])
        main(["toolkit", "status"])
    assert {"fastapi>=0.115", "slack-bolt>=1.20"} <= {need["requirement"] for need in needs}
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["'mcp>=1.2,<2'", "1.5", "for", "mcp"] in lines
    assert ["'slack-bolt>=1.20'", "missing", "for", "slack"] in lines
