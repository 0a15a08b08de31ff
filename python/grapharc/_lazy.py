"""What is imported on first use: exports, as LangGraph takes over a second, and the toolkit's modules."""

import _imp
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

# A name that starts otherwise is never the toolkit's, so most programs do not load `_toolkit` at all.
TOOLKIT_PACKAGES = (
    "grapharc.gateway",
    "grapharc.mcp",
    "grapharc.memory",
    "grapharc.policy",
    "grapharc.registries",
    "grapharc.server",
    "grapharc.session",
    "grapharc.slack",
    "grapharc.stdlib",
    "grapharc.tools",
)
TOOLKIT_MODULES = ("grapharc.cli.delegate", "grapharc.observe.layout", "grapharc.observe.viewmodel")
TOOLKIT_CLI = "grapharc._toolkit_cli"
_TOOLKIT_PREFIXES = (
    *TOOLKIT_PACKAGES,
    *TOOLKIT_MODULES,
    TOOLKIT_CLI,
    "grapharc.examples.",
    "grapharc.harness",
)
_IMPORTER = "grapharc._toolkit.importer"


class ToolkitFinder:
    """The entry of `sys.meta_path` for the modules of 0.1.7 that this package does not ship."""

    @classmethod
    def install(cls) -> None:
        # First, to come before our own `harness`, and before an empty folder that an upgrade left behind.
        if cls not in sys.meta_path:
            sys.meta_path.insert(0, cls)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        if not name.startswith(_TOOLKIT_PREFIXES):
            return None
        # Python calls a finder under its global import lock. To import under that is to deadlock
        # with any thread that is halfway through the same module.
        try:
            _imp.release_lock()
            was_locked = True
        except RuntimeError:
            was_locked = False
        try:
            return import_module(_IMPORTER).find_spec(name, path, sys._getframe(1))
        finally:
            if was_locked:
                _imp.acquire_lock()


def toolkit_names(module: str) -> Callable[[str], object]:
    """Return a `__getattr__` for `module`, which tells how to get those of its names that the toolkit has."""
    return lazy_exports(module, {})


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """Return a `__getattr__` for `package`. `homes` maps each name to the module that has it."""
    return _loader(package, homes.get)


def lazy_reexports(package: str, submodules: Sequence[str]) -> Callable[[str], object]:
    """Like `lazy_exports`, for the package's `__all__`. Submodules are imported until one lists the name."""

    def home_of(name: str) -> str | None:
        if name not in sys.modules[package].__all__:
            return None
        homes = (f"{package}.{submodule}" for submodule in submodules)
        return next((home for home in homes if name in import_module(home).__all__), None)

    return _loader(package, home_of)


def _loader(package: str, home_of: Callable[[str], str | None]) -> Callable[[str], object]:
    def load(name: str) -> object:
        if (home := home_of(name)) is None:
            if f"{package}.{name}".startswith(_TOOLKIT_PREFIXES) and not name.startswith("__"):
                return import_module(_IMPORTER).find_attribute(package, name, sys._getframe(1))
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(home), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
