import subprocess
import sys
from importlib import import_module

import pytest

from grapharc import GraphARCError


@pytest.mark.parametrize("name", ["grapharc", "grapharc.observe", "grapharc.planner", "grapharc.runtime"])
def test_a_package_has_each_name_that_it_exports_and_no_other(name):
    package = import_module(name)
    assert all(getattr(package, export) for export in package.__all__)
    # Submodules export these, and their packages do not.
    others = ["write_conflicts", "PathOp"] + ["START", "END", "GraphCycleError"] * (name != "grapharc")
    assert not any(hasattr(package, other) for other in others)


def test_every_exported_error_has_the_one_base():
    packages = map(import_module, ["grapharc", "grapharc.observe", "grapharc.planner", "grapharc.runtime"])
    exports = [getattr(package, name) for package in packages for name in package.__all__]
    errors = [each for each in exports if isinstance(each, type) and issubclass(each, BaseException)]
    assert len(errors) > 20
    assert all(issubclass(error, GraphARCError) for error in errors)


def test_importing_loads_no_langgraph():
    program = "import sys, grapharc.observe; assert not [m for m in sys.modules if m.startswith('lang')]"
    subprocess.run([sys.executable, "-c", program], check=True)
