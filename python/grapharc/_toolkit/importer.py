"""Which imports the toolkit serves, and what they raise without it.

Python tells a hook nothing of who asks. An `import` should fail with the command to run, while `hasattr` and
`importlib.util.find_spec` should only answer no, so the asker's frame decides between the two.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from opcode import opmap
from pathlib import Path
from types import FrameType

from grapharc._lazy import TOOLKIT_CLI, TOOLKIT_MODULES, TOOLKIT_PACKAGES
from grapharc._toolkit.loaders import CliLoader, DelegateLoader, PermissionsLoader
from grapharc._toolkit.location import VERSION, ToolkitError, locate

_HARNESS = "grapharc.harness"
_PERMISSIONS = "grapharc.harness.permissions"
_LOADERS = {_PERMISSIONS: PermissionsLoader, "grapharc.cli.delegate": DelegateLoader}
# What 0.1.7 has and we lack. Only these fail with advice, so a misspelt module fails as any other does.
_NOT_SHIPPED = {
    *TOOLKIT_PACKAGES,
    *TOOLKIT_MODULES,
    TOOLKIT_CLI,
    *(f"{_HARNESS}.{name}" for name in ("agent", "container", "core", "executor", "hooks", "tools")),
    "grapharc.examples.agent_fixit",
    "grapharc.examples.capstone",
    "grapharc.examples.plan_docs",
    "grapharc.examples.stage0_dag",
    "grapharc.examples.stage1_loop",
    "grapharc.examples.stage2_claims",
    "grapharc.examples.stage3_fanout",
    "grapharc.examples.stage4_investigation",
    "grapharc.examples.stage5_verifier",
    "grapharc.examples.stage6_memory",
}


def find_spec(name: str, path: Sequence[str] | None, asker: FrameType) -> ModuleSpec | None:
    """The toolkit's module `name`, or None to let Python look for it along `path`."""
    # The other packages' submodules are found along their `__path__`, as usual.
    if not (name in _NOT_SHIPPED or name.startswith((_HARNESS, TOOLKIT_CLI, "grapharc.examples."))):
        return None
    if name.startswith("grapharc.examples.") and PathFinder.find_spec(name, path):
        return None
    try:
        return _toolkit_spec(name)
    except ToolkitError as error:
        is_import = asker.f_back is not None and asker.f_back.f_code.co_name == "_find_and_load_unlocked"
        if is_import and name in _NOT_SHIPPED:
            raise ModuleNotFoundError(_advice(name, error), name=name) from None
        return None


def find_attribute(module: str, name: str, asker: FrameType) -> object:
    """The attribute `name` that our `module` lacks. It is an error, unless the toolkit has come since."""
    wanted = f"{module}.{name}"
    is_harness = module in (_HARNESS, _PERMISSIONS)
    message = f"module {module!r} has no attribute {name!r}"
    if not (is_harness or wanted in _NOT_SHIPPED):
        raise AttributeError(message)
    try:
        _toolkit_spec(module if is_harness else wanted)
    except ToolkitError as error:
        # `from package import module` discards the error of `find_spec`, and then asks for the attribute.
        if asker.f_code.co_code[asker.f_lasti] == opmap["IMPORT_FROM"]:
            missing = wanted if wanted in _NOT_SHIPPED else module
            raise ModuleNotFoundError(_advice(wanted, error), name=missing) from None
        raise AttributeError(f"{message}. {error}") from None
    if not is_harness:
        raise AttributeError(message)
    # As in a notebook: our stand-in was imported, and the toolkit installed afterwards.
    stand_in = sys.modules[module]
    vars(stand_in).pop("__getattr__", None)
    vars(stand_in).pop("__all__", None)
    return getattr(importlib.reload(stand_in), name)


def _toolkit_spec(name: str) -> ModuleSpec:
    folder = locate()
    source = _source(folder.joinpath(*name.replace(TOOLKIT_CLI, "grapharc.cli").split(".")))
    if source is None:
        raise ToolkitError(f"The toolkit in {folder} lacks it. Run `grapharc toolkit install` again.")
    loader = CliLoader if name.startswith(TOOLKIT_CLI) else _LOADERS.get(name, SourceFileLoader)
    spec = spec_from_file_location(name, source, loader=loader(name, source))
    assert spec is not None
    return spec


def _source(stem: Path) -> str | None:
    return next(filter(os.path.isfile, (str(stem / "__init__.py"), f"{stem}.py")), None)


def _advice(name: str, error: ToolkitError) -> str:
    return f"{name} is part of the toolkit of grapharc {VERSION}, which this package does not ship. {error}"
