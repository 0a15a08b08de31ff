"""Exports that are imported on first use, because importing LangGraph takes over a second."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module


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
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(home), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
