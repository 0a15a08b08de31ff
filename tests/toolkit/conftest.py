import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from textwrap import dedent

import pytest

import grapharc
from tests.support.toolkit import write_folder


class Environment:
    """A new venv that borrows this one's packages, but not a toolkit that may be installed here."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=sys.platform != "win32")
        paths = sysconfig.get_paths("venv", vars=dict.fromkeys(("base", "platbase"), folder / "venv"))
        self._python = Path(paths["scripts"], "python")
        self.side_folder = Path(paths["purelib"], "grapharc-toolkit")
        borrowed = [str(Path(grapharc.__file__).parents[1]), *site.getsitepackages()]
        Path(paths["purelib"], "borrowed.pth").write_text("\n".join(borrowed))

    def python(self, *arguments, toolkit=""):
        variables = os.environ | {"GRAPHARC_TOOLKIT": str(toolkit)}
        command = [self._python, "-W", "error", *arguments]
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)

    def command(self, *arguments, toolkit=""):
        return self.python("-m", "grapharc.cli.main", *arguments, toolkit=toolkit)

    def check(self, program, toolkit=""):
        (self.folder / "program.py").write_text(dedent(program))
        done = self.python("program.py", toolkit=toolkit)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.fixture
def installed(environment):
    write_folder(environment.side_folder)
    return environment
