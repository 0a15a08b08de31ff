"""Venvs outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).parent.parent
PYTHONS = os.environ.get("PYTHONS", sys.executable).split()


class Venv:
    """A new venv. Unless a source is being built, its own commands are all that is on PATH."""

    def __init__(self, python, folder):
        self._folder = folder
        self._bin = folder / "bin"
        subprocess.run([python, "-m", "venv", folder], check=True)
        (self.packages,) = folder.glob("lib/*/site-packages")
        self.minor = int(self.run("python", "-c", "import sys; print(sys.version_info.minor)"))

    def run(self, command, *arguments, **variables):
        return subprocess.check_output([self._bin / command, *arguments], **self._options(variables))

    def start(self, command, *arguments):
        return subprocess.Popen([self._bin / command, *arguments], **self._options({}))

    def _options(self, variables):
        own = {"PATH": str(self._bin), "PYTHONPATH": "", "GRAPHARC_TOOLKIT": ""}
        return {"cwd": self._folder, "env": os.environ | own | variables, "text": True}

    def install(self, binary):
        self.run("pip", "install", "--only-binary=:all:", binary)

    def wheel(self):
        (wheel,) = ROOT.glob(f"dist/*-cp3{self.minor}-*.whl")
        return wheel

    def install_wheel(self):
        self.install(self.wheel())

    def build(self, source):
        # Without a cache, because pip would keep the wheel that it built from an earlier sdist of this name.
        self.run("pip", "install", "--no-cache-dir", "--no-compile", source, **self.with_compilers())

    def with_compilers(self):
        return {
            "PATH": f"{self._bin}:{os.environ['PATH']}",
            "CARGO_TARGET_DIR": str(self._folder / "target"),
            # These builds test the packaging, and optimising would take most of their time.
            "CARGO_PROFILE_RELEASE_LTO": "off",
            "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
        }

    def files(self):
        found = [*self.packages.glob("grapharc/**/*"), *self.packages.glob("grapharc-*.dist-info/**/*")]
        return {str(path.relative_to(self.packages)) for path in found if path.is_file()}

    def recorded_files(self):
        (record,) = self.packages.glob("grapharc-*.dist-info/RECORD")
        names = {line.split(",")[0] for line in record.read_text("utf-8").splitlines()}
        return {name for name in names if not name.startswith("..")}

    def folders(self):
        return {path for path in self.packages.glob("grapharc/**/") if path.name != "__pycache__"}

    def assert_demo_works(self):
        assert "(release" in self.run("grapharc", "--version")
        demo = json.loads(self.run("grapharc", "demo", "--json"))
        # By default it counts the words of the package that it runs from.
        assert Path(demo["folder"]) == self.packages / "grapharc"
        assert demo["total_words"] > 0
        assert demo["run_id"] in (self._folder / demo["report"]).read_text("utf-8")


@pytest.fixture(params=PYTHONS)
def venv(request):
    with TemporaryDirectory() as folder:
        yield Venv(request.param, Path(folder).resolve())


@pytest.fixture(scope="session", params=PYTHONS)
def upgraded(request):
    """A venv in which our wheel has replaced 0.1.7, whose files are listed in `original_files`."""
    with TemporaryDirectory() as folder:
        venv = Venv(request.param, Path(folder).resolve())
        if venv.minor < 12:
            pytest.skip("0.1.7 needs Python 3.12")
        venv.install("grapharc==0.1.7")
        venv.original_files = venv.files()
        venv.install_wheel()
        yield venv
