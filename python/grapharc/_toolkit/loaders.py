"""Loaders for the few modules of the toolkit whose names clash with ours. None of them changes a file."""

import builtins
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from grapharc._decision import Decision
from grapharc._lazy import TOOLKIT_CLI

_CLI = "grapharc.cli"


class CliLoader(SourceFileLoader):
    """Runs a module of the toolkit's `cli`, in which `grapharc.cli` then means that package and not ours."""

    def exec_module(self, module: ModuleType) -> None:
        # A module's functions keep its builtins, so this also covers the imports that they make later.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_within_cli}
        super().exec_module(module)


class PermissionsLoader(SourceFileLoader):
    """Runs the toolkit's `harness.permissions`, whose statement `class Decision` then gives our class.

    Replacing the class afterwards would be too late for the models and constants that are built from it.
    """

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__build_class__": _build_class}
        super().exec_module(module)


class DelegateLoader(SourceFileLoader):
    """Makes `grapharc.cli.delegate`, which the toolkit's agents import, a second name of its own module."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"{TOOLKIT_CLI}.delegate")


class _RootWithinCli:
    """The package `grapharc` as the toolkit's `cli` sees it."""

    def __getattr__(self, name: str) -> object:
        return import_module(TOOLKIT_CLI) if name == "cli" else getattr(sys.modules["grapharc"], name)


def _import_within_cli(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> object:
    if not level and f"{name}.".startswith(f"{_CLI}."):
        name = TOOLKIT_CLI + name.removeprefix(_CLI)
    module = builtins.__import__(name, globals, locals, fromlist or (), level)
    return _RootWithinCli() if module is sys.modules["grapharc"] else module


def _build_class(body: Callable[[], Any], name: str, /, *bases: Any, **keywords: Any) -> Any:
    return Decision if name == "Decision" else builtins.__build_class__(body, name, *bases, **keywords)
