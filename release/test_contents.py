"""The files in dist/ hold the project, and nothing that merely lay in the checkout."""

import json
import subprocess
import sys
import tarfile
from importlib.metadata import PathDistribution
from pathlib import Path
from zipfile import Path as ZipPath
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parent.parent
each_wheel = pytest.mark.parametrize("wheel", sorted(ROOT.glob("dist/*.whl")), ids=lambda wheel: wheel.name)


def tracked(*paths):
    return set(subprocess.check_output(["git", "ls-files", *paths], cwd=ROOT, text=True).splitlines())


@each_wheel
def test_a_wheel_holds_the_package_and_its_own_extension(wheel):
    version = wheel.name.split("-")[2].removeprefix("cp")
    with ZipFile(wheel) as archive:
        held = {f"python/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    assert tracked("python") <= held
    (extension,) = held - tracked("python")
    assert extension.startswith(f"python/grapharc/_core.cpython-{version}-")


@each_wheel
def test_a_wheel_has_the_readme_and_the_licence(wheel):
    with ZipFile(wheel) as archive:
        (folder,) = (entry for entry in ZipPath(archive).iterdir() if entry.name.endswith(".dist-info"))
        package = PathDistribution(folder)
        assert package.metadata["Description"].strip() == (ROOT / "README.md").read_text("utf-8").strip()
        assert package.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text("utf-8")


@each_wheel
def test_a_wheel_needs_no_newer_glibc_than_its_name_says(wheel):
    audit = json.loads(subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel]))
    assert audit["overall_tag"].startswith("manylinux_2_17_")
    assert audit["overall_tag"] in wheel.name


def test_the_sdist_holds_the_tracked_sources():
    (sdist,) = ROOT.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert tracked("python", "rust", "Cargo.*", "build.rs", "LICENSE", "README.md") <= held
    assert held - tracked() == {"PKG-INFO"}
