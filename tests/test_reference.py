"""The reference is generated from docstrings, so every public name needs one, and a place on a page."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

import griffe
import pytest

import grapharc

ROOT = Path(__file__).parent.parent
REFERENCE = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
# The command line and the benchmarks are programs.
PRIVATE = re.compile(r"\._|^grapharc\.(cli|bench)\b")


@pytest.fixture(scope="module")
def package():
    return griffe.load("grapharc", search_paths=[ROOT / "python"], allow_inspection=False)


def exported(module):
    return [name for name in getattr(import_module(module), "__all__", ()) if not name.startswith("_")]


def public_paths():
    modules = (module.name for module in pkgutil.walk_packages(grapharc.__path__, "grapharc."))
    public = ["grapharc", *(module for module in modules if not PRIVATE.search(module))]
    return ["grapharc.compile", *(f"{module}.{name}" for module in public for name in exported(module))]


def definition(package, path):
    """None for a name of LangGraph's."""
    found = package.modules_collection[path]
    if not found.is_alias and found.is_module:
        # A package may export a function in the place of the module that defines it.
        found = found[found.name]
    try:
        return found.final_target if found.is_alias else found
    except griffe.AliasResolutionError:
        return None


def test_every_public_name_and_method_has_a_docstring(package):
    ours = list(filter(None, (definition(package, path) for path in public_paths())))
    methods = [
        member
        for each in ours
        if each.is_class
        for name, member in each.all_members.items()
        if not name.startswith(("_", "model_")) and (member.is_function or "property" in member.labels)
    ]
    assert len(ours) > 100
    assert sorted({each.canonical_path for each in ours + methods if not each.docstring}) == []


def test_every_public_name_is_on_a_page(package):
    shown = set()
    for path in re.findall(r"(?m)^::: (\S+)\n(?! +options: \{ members: false)", REFERENCE):
        is_module = package.modules_collection[path].is_module
        paths = [f"{path}.{name}" for name in exported(path)] if is_module else [path]
        shown |= {definition(package, each) for each in paths}

    def is_shown(path):
        ours = definition(package, path)
        return ours in shown if ours else f"`{path.rpartition('.')[2]}`" in REFERENCE

    assert [path for path in public_paths() if not is_shown(path)] == []
