"""Each way of installing, into a venv outside the checkout, gives a `grapharc demo` that works."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_needs_no_compiler(venv):
    venv.install_wheel()
    venv.assert_demo_works()


def test_the_wheel_leaves_nothing_of_the_original(upgraded):
    assert upgraded.original_files - upgraded.files()
    assert upgraded.files() == upgraded.recorded_files()
    # Even an empty folder could still be imported.
    assert upgraded.folders() <= {(upgraded.packages / name).parent for name in upgraded.recorded_files()}
    upgraded.assert_demo_works()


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
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | venv.with_compilers(), check=True)
    venv.assert_demo_works()
