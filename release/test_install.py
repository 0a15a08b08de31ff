"""Each way of installing, into a venv outside the checkout, gives a `grapharc demo` that works."""

import json
import os
import re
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
        environment = os.environ | {"PATH": str(self._bin), "PYTHONPATH": ""} | variables
        return subprocess.check_output(
            [self._bin / command, *arguments], cwd=self._folder, env=environment, text=True
        )

    def install(self, binary):
        self.run("pip", "install", "--only-binary=:all:", binary)

    def install_wheel(self):
        (wheel,) = ROOT.glob(f"dist/*-cp3{self.minor}-*.whl")
        self.install(wheel)

    def build(self, source):
        # Without a cache, because pip would keep the wheel that it built from an earlier sdist of this name.
        self.run("pip", "install", "--no-cache-dir", "--no-compile", source, **self.with_compilers())

    def with_compilers(self):
        return {"PATH": f"{self._bin}:{os.environ['PATH']}", "CARGO_TARGET_DIR": str(self._folder / "target")}

    def files(self):
        found = self.packages.glob("grapharc*/**/*")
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


def test_the_wheel_needs_no_compiler(venv):
    venv.install_wheel()
    venv.assert_demo_works()


def test_the_wheel_leaves_nothing_of_the_original(venv):
    if venv.minor < 12:
        pytest.skip("0.1.7 needs Python 3.12")
    venv.install("grapharc==0.1.7")
    original = venv.files()
    venv.install_wheel()
    assert original - venv.files()
    assert venv.files() == venv.recorded_files()
    # Even an empty folder could still be imported.
    assert venv.folders() <= {(venv.packages / name).parent for name in venv.recorded_files()}
    venv.assert_demo_works()


def test_the_sdist_the_last_commit_and_a_clone_build(venv, tmp_path):
    (sdist,) = ROOT.glob("dist/*.tar.gz")
    # A later build reuses the dependencies. Its own files are newer, so cargo compiles them again.
    for source in (sdist, f"git+{ROOT.as_uri()}"):
        venv.build(source)
        venv.assert_demo_works()
        venv.run("pip", "uninstall", "--yes", "grapharc")
        assert not venv.files()

    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path], check=True)
    (commands,) = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))
    # The gate runs `make test` by itself.
    commands = re.sub(r"(?m)^make test .*", "", commands)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | venv.with_compilers(), check=True)
    venv.assert_demo_works()
