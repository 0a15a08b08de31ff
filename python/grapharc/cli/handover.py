"""The commands and demos that the toolkit's own command line runs, on this runtime."""

import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise

from grapharc._lazy import TOOLKIT_CLI
from grapharc.cli.output import CommandError, show_error
from grapharc.cli.toolkit import missing_for

DEMOS = (*(f"stage{number}" for number in range(7)), "capstone")
_COMMANDS = {
    "agent": "give a task to an agent with file and shell tools",
    "mcp": "serve the planner to an MCP client",
    "models": "show which backend a model's name selects",
    "serve": "serve graphs over HTTP",
    "start": "print 0.1.7's introduction",
}
_COULD_NOT_START = 2
# Every other option of either `demo` takes a value.
_DEMO_SWITCHES = ("--json", "--no-color", "--help")


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    """List the commands in `--help`. Their arguments are the toolkit's to parse."""
    for name, summary in _COMMANDS.items():
        add_command(name, f"{summary} (toolkit)")


def applies(words: list[str]) -> bool:
    """Whether the command line `words` is for the toolkit."""
    if words[:1] != ["demo"]:
        return bool(words) and words[0] in _COMMANDS
    if (demo := _named_demo(words)) is None:
        return False
    # Without the toolkit, a folder that has a demo's name is a folder whose words are to be counted.
    return not os.path.isdir(demo) or find_spec(TOOLKIT_CLI) is not None


def run(words: list[str]) -> int:
    """Hand the command line `words` over, and return its exit code."""
    from grapharc._toolkit.location import VERSION, ToolkitError, locate

    as_json = "--json" in words
    try:
        locate()
        main: Callable[[list[str]], int] = import_module(f"{TOOLKIT_CLI}.main").main
    except ToolkitError as error:
        command = f"demo {_named_demo(words)}" if words[0] == "demo" else words[0]
        message = f"`grapharc {command}` is part of the toolkit of grapharc {VERSION}. {error}"
    except ImportError as error:
        message = (
            f"the toolkit's command line cannot be loaded: {error}. Run `grapharc toolkit install` again."
        )
    else:
        code = main(words)
        # Its own advice is to install an extra of 0.1.7, which this distribution does not have.
        if code == _COULD_NOT_START and not as_json and (missing := missing_for(words[0])):
            print(f"With the toolkit, run instead: pip install {shlex.join(missing)}", file=sys.stderr)
        return code
    return show_error(words[0], CommandError(message), as_json=as_json)


def _named_demo(words: list[str]) -> str | None:
    return next(
        (word for before, word in pairwise(words) if word in DEMOS and not _takes_value(before)), None
    )


def _takes_value(word: str) -> bool:
    # argparse lets an option be shortened.
    return (
        word.startswith("--")
        and "=" not in word
        and not any(each.startswith(word) for each in _DEMO_SWITCHES)
    )
