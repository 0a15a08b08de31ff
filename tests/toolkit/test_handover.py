import json
from pathlib import Path

import pytest

import grapharc
from grapharc.cli import handover

COMMANDS = ["agent", "mcp", "models", "serve", "start"]


@pytest.mark.parametrize(
    "line",
    [
        *COMMANDS,
        "serve --port 1 --version",
        "demo stage0",
        "demo capstone --model x",
        "demo --json stage6",
        "demo --no-c stage6",
        "demo --memory m.db stage3",
        "demo --trace=t stage1",
        "demo -- stage1",
    ],
)
def test_these_are_the_toolkits(line):
    assert handover.applies(line.split())


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--help",
        "plan serve",
        "demo",
        "demo --help",
        "demo ./stage0",
        "demo stage7",
        "demo --trace stage0",
    ],
)
def test_these_are_ours(line):
    assert not handover.applies(line.split())


@pytest.mark.parametrize(
    ("words", "code"),
    [(["agent", "a task", "--deny", "*"], 7), (["demo", "stage2"], 7), (["serve", "--help"], 0)],
)
def test_its_command_line_gets_the_words_and_gives_the_exit_code(installed, words, code):
    done = installed.command(*words)
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (code, ["toolkit", *words], "")


def test_without_it_a_command_gives_the_one_to_run(environment):
    done = environment.command("demo", "stage0")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: `grapharc demo stage0` is part of the toolkit")
    assert "`grapharc toolkit install`" in done.stderr

    done = environment.command("serve", "--port", "1", "--json", toolkit="nowhere")
    document = json.loads(done.stdout)
    assert (done.returncode, done.stderr, document["ok"], document["command"]) == (2, "", False, "serve")
    assert "GRAPHARC_TOOLKIT names" in document["error"]


def test_a_command_that_lacks_a_package_says_how_to_get_it(installed):
    (installed.side_folder / "grapharc" / "cli" / "main.py").write_text("main = lambda argv: 2")
    # The venv then has nothing but this package, whose parser needs no other.
    (installed.side_folder.parent / "borrowed.pth").write_text(str(Path(grapharc.__file__).parents[1]))
    done = installed.command("serve")
    assert done.returncode == 2
    assert done.stderr.endswith("pip install 'fastapi>=0.115' 'uvicorn>=0.32'\n")
    assert installed.command("serve", "--json").stderr == installed.command("start").stderr == ""


def test_a_damaged_command_line_is_an_error(installed):
    (installed.side_folder / "grapharc" / "cli" / "main.py").unlink()
    done = installed.command("start")
    assert done.returncode == 2
    assert "Run `grapharc toolkit install` again" in done.stderr


def test_a_folder_with_a_demos_name_is_counted_only_without_the_toolkit(installed):
    (installed.folder / "stage0").mkdir()
    program = "from grapharc.cli import handover; print(handover.applies(['demo', 'stage0']))"
    assert installed.check(program) == "True\n"
    installed.command("toolkit", "remove")
    assert installed.check(program) == "False\n"


def test_our_help_lists_them(environment):
    listed = [line.split()[0] for line in environment.command("--help").stdout.splitlines() if line]
    assert {*COMMANDS, "toolkit"} <= set(listed)
    assert "capstone" in environment.command("demo", "--help").stdout
