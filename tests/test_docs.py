"""Runs every code block of the manual, a page at a time, in an empty folder.

`python` blocks form one program, and a `text` block is what it prints. A block with a title is a file.
Each `$` line of a `console` block is run, and gives the output shown, or else succeeds.
The README's `sh` block builds the package, so `make test-wheels` runs that one.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PATHS = [ROOT / "README.md", ROOT / "bench" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in PATHS}
BLOCK = re.compile(r'^ *```(\w*)(?: title="(.+)")?\n((?s:.*?))^ *```', re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page, kind):
    return [code for name, _, code in BLOCK.findall(PAGES[page].read_text("utf-8")) if name == kind]


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in PAGES[page].read_text("utf-8")])
def test_a_pages_examples_run_in_order(page, tmp_path, request, monkeypatch):
    for kind, title, code in BLOCK.findall(PAGES[page].read_text("utf-8")):
        if title:
            (tmp_path / title).write_text(code, "utf-8")
        else:
            is_run = kind in ("python", "text", "console") or (kind, page) == ("sh", "README.md")
            assert is_run, f"nothing would run this block:\n{code}"

    program = "\n".join(blocks(page, "python"))
    if "DATABASE_URL" in program:
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    (tmp_path / "example.py").write_text(program, "utf-8")
    command = [sys.executable, "-W", "error", "example.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (printed.returncode, printed.stderr) == (0, "")
    if shown := blocks(page, "text"):
        assert printed.stdout == "".join(shown)

    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for command, shown in COMMAND.findall("".join(blocks(page, "console"))):
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
        if shown:
            assert done.stdout + done.stderr == shown
        else:
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", PAGES[page].read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        # `make docs` checks the anchors that the reference generates.
        if anchor and not anchor.startswith("grapharc."):
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]


def test_users_graphs_pass_strict_type_checks(tmp_path):
    """Against the installed package, with none of the project's own settings."""
    (tmp_path / "readme.py").write_text("\n".join(blocks("README.md", "python")), "utf-8")
    programs = ["readme.py", ROOT / "tests/support/typed_graph.py", *ROOT.glob("examples/*.py")]
    mypy = [sys.executable, "-m", "mypy", "--strict", "--untyped-calls-exclude=distributed"]
    done = subprocess.run([*mypy, *programs], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
