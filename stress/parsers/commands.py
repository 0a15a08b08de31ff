"""Runs a command in this process, and holds it to what every command promises."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from tempfile import TemporaryDirectory
from typing import NoReturn
from unittest.mock import patch

from grapharc.cli import main as cli

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")
# How a command's last resort reports an error that nothing expected.
_UNEXPECTED = re.compile(
    r"(could not (set up the run|build the plan)|the run failed): \w+Error.*"
    r"|(replay|diff) failed: (?!no events|cannot compare).*"
)


class Fault(Exception):
    """A parser or a command broke a promise."""


def require(holds: object, promise: str) -> None:
    if not holds:
        raise Fault(promise)


@contextmanager
def scratch_project() -> Iterator[None]:
    """An empty working directory, with no setting from the environment."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHARC_")}
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        patch.dict(os.environ, environment, clear=True),
        # Building the argument parser costs more than most commands do.
        patch.object(cli, "_parser", cache(cli._parser)),
    ):
        yield


def command(*arguments: str, as_json: bool) -> int:
    """The exit code of a command whose output has been checked."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = cli.main([*arguments, "--json"] if as_json else arguments)
    name, printed = arguments[0], out.getvalue() + err.getvalue()
    require(code in (0, 1, 2), f"{name} exited with {code}")
    require(not _CONTROL.search(printed), f"{name} printed a control character")
    if unexpected := _UNEXPECTED.search(printed):
        raise Fault(f"{name}: {unexpected[0]}")
    if as_json:
        document = json.loads(out.getvalue(), parse_constant=_not_json, parse_int=str)
        require(document["command"] == name, f"{name} answered for another command")
        require(document["ok"] or code, f"{name} failed with exit code 0")
        require(code != 2 or document["error"], f"{name} gave no reason")
        require(not err.getvalue(), f"{name} printed beside its document")
    else:
        require(printed or not code, f"{name} failed in silence")
    return code


def _not_json(constant: str) -> NoReturn:
    raise Fault(f"{constant} is not JSON")
