"""Puts the wheel of 0.1.7 into the environment's side folder, and takes it out again."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from grapharc._toolkit.location import (
    MAKE_FOLDER,
    OLDEST_PYTHON,
    VARIABLE,
    VERSION,
    ToolkitError,
    side_folder,
)

WHEEL_NAME = f"grapharc-{VERSION}-py3-none-any.whl"
WHEEL_SHA256 = "6930829cfc1a57e2e11ece0742f4be3ee368dc445d6c25ae55886ccfbc8378e1"
_ELSEWHERE = f"Make a folder with {MAKE_FOLDER}, and set {VARIABLE}=FOLDER."


def install(wheel: Path | None = None) -> Path:
    """Install from the file `wheel`, or else from the package index. A failure keeps what was there."""
    if wheel is not None:
        _check(wheel)
    if sys.version_info < OLDEST_PYTHON:
        raise ToolkitError(
            "grapharc {} needs Python {}.{} or newer, and this is {}.{}. ".format(
                VERSION, *OLDEST_PYTHON, *sys.version_info[:2]
            )
            + "Only the toolkit does: the rest of this package works here."
        )
    command, folder = _installer(), side_folder()
    with _scratch_beside(folder, advice=_ELSEWHERE) as scratch:
        pin, new = scratch / "pin.txt", scratch / "new"
        pin.write_text(f"grapharc=={VERSION} --hash=sha256:{WHEEL_SHA256}\n", "utf-8")
        command += ["--quiet", "--no-deps", "--only-binary=:all:", "--require-hashes"]
        command += ["--requirement", str(pin), "--target", str(new)]
        if wheel is not None:
            # An installer goes by a wheel's file name, which a download may have changed.
            shutil.copyfile(wheel, scratch / WHEEL_NAME)
            command += ["--no-index", "--find-links", scratch.as_uri()]
        _run(command)
        _replace(folder, new, old=scratch / "old")
    return folder


def remove() -> bool:
    """Delete the side folder, and say whether there was one."""
    if not os.path.lexists(folder := side_folder()):
        return False
    with _scratch_beside(folder, advice="Nothing was removed.") as scratch:
        folder.rename(scratch / "old")
    return True


def _check(wheel: Path) -> None:
    try:
        with wheel.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ToolkitError(f"cannot read {wheel}: {error.strerror}") from error
    if digest != WHEEL_SHA256:
        raise ToolkitError(
            f"{wheel} is not the wheel of grapharc {VERSION}: its SHA-256 hash is {digest}, and not "
            f"{WHEEL_SHA256}. Get {WHEEL_NAME} with `pip download --no-deps grapharc=={VERSION}`."
        )


def _installer() -> list[str]:
    if find_spec("pip"):
        # -P keeps the working directory's files from being imported. pip's settings may ask for --user.
        return [sys.executable, "-P", "-m", "pip", "install", "--no-user", "--disable-pip-version-check"]
    # `uv run` names itself in UV, and need not be on PATH.
    if uv := shutil.which(os.environ.get("UV") or "uv"):
        return [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    raise ToolkitError(f"this environment has no pip, and uv is not on PATH. {_ELSEWHERE}")


def _run(command: list[str]) -> None:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode:
        raise ToolkitError(
            f"grapharc {VERSION} could not be installed, and nothing was changed. Without an index, give its "
            f"file: `grapharc toolkit install {WHEEL_NAME}`. The installer said:\n{done.stdout.strip()}"
        )


@contextmanager
def _scratch_beside(folder: Path, *, advice: str) -> Iterator[Path]:
    """A temporary folder on the file system of `folder`, so that a move between them is one rename."""
    try:
        with TemporaryDirectory(
            prefix=f".{folder.name}-", dir=folder.parent, ignore_cleanup_errors=True
        ) as name:
            yield Path(name)
    except OSError as error:
        raise ToolkitError(f"cannot write to {folder.parent}: {error.strerror}. {advice}") from error


def _replace(folder: Path, new: Path, *, old: Path) -> None:
    try:
        if os.path.lexists(folder):
            folder.rename(old)
        new.rename(folder)
    finally:
        if os.path.lexists(old) and not os.path.lexists(folder):
            old.rename(folder)
