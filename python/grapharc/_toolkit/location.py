"""Where the toolkit is: in the folder that `GRAPHARC_TOOLKIT` names, or else in one of the environment."""

import os
import site
import sys
import sysconfig
from pathlib import Path

from grapharc._errors import GraphARCError
from grapharc._lazy import TOOLKIT_PACKAGES

VERSION = "0.1.7"
VARIABLE = "GRAPHARC_TOOLKIT"
OLDEST_PYTHON = (3, 12)
MAKE_FOLDER = f"`pip install --no-deps --target FOLDER grapharc=={VERSION}`"


class ToolkitError(GraphARCError):
    """The toolkit cannot be used, installed or removed. The message says what to do."""


class NotInstalledError(ToolkitError):
    """No folder is named, and the environment has no toolkit."""

    def __init__(self) -> None:
        where = " on Python {}.{} or newer".format(*OLDEST_PYTHON) * (sys.version_info < OLDEST_PYTHON)
        super().__init__(f"The toolkit is not installed. Run `grapharc toolkit install`{where}.")


def side_folder() -> Path:
    """The environment's own place for the toolkit. The hyphen keeps it from being imported as a package."""
    is_for_user = site.USER_SITE and Path(__file__).is_relative_to(site.USER_SITE)
    return Path(
        site.getusersitepackages() if is_for_user else sysconfig.get_path("purelib"), "grapharc-toolkit"
    )


def named_folder() -> Path | None:
    named = os.environ.get(VARIABLE)
    return Path(os.path.abspath(os.path.expanduser(named))) if named else None


def locate() -> Path:
    """The folder that holds the toolkit's `grapharc` package. Raises `ToolkitError` if there is none."""
    if folder := named_folder():
        if fault := _fault(folder):
            raise ToolkitError(
                f"{VARIABLE} names {folder}, which {fault}. Name a folder made by {MAKE_FOLDER}, "
                "or unset it and run `grapharc toolkit install`."
            )
        # A relative path would name another folder after `chdir`, or in a child that starts elsewhere.
        if not os.path.isabs(os.environ[VARIABLE]):
            os.environ[VARIABLE] = str(folder)
        return folder
    if not os.path.lexists(folder := side_folder()):
        raise NotInstalledError
    if fault := _fault(folder):
        raise ToolkitError(f"The toolkit's folder {folder} {fault}. Run `grapharc toolkit install` again.")
    return folder


def _fault(folder: Path) -> str | None:
    try:
        entries = os.listdir(folder)
        modules = os.listdir(folder / "grapharc") if "grapharc" in entries else []
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    records = (entry.removesuffix(".dist-info") for entry in entries if entry.endswith(".dist-info"))
    versions = {record.removeprefix("grapharc-") for record in records if record.startswith("grapharc-")}
    if others := versions - {VERSION}:
        return f"holds grapharc {max(others)}, where the toolkit is {VERSION}"
    if not versions and all(f"grapharc.{Path(module).stem}" not in TOOLKIT_PACKAGES for module in modules):
        return f"does not hold grapharc {VERSION}"
    return None if modules else "has lost its `grapharc` package"
