from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["grapharc", "grapharc.observe", "grapharc.planner", "grapharc.runtime"])
def test_a_package_has_each_name_that_it_exports_and_no_other(name):
    package = import_module(name)
    assert all(getattr(package, export) for export in package.__all__)
    # Submodules export these, and their packages do not.
    others = ("START", "END", "GraphCycleError", "write_conflicts", "PathOp")
    assert not any(hasattr(package, other) for other in others)
