"""`grapharc toolkit`: install, show or remove the copy of 0.1.7 that has the parts which we do not ship."""

import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from grapharc.cli.output import Answer, CommandError, indented, rows

# The extras of 0.1.7: what needs each distribution, and the versions that it takes.
_NEEDS = {
    "serve": {"fastapi": ">=0.115", "uvicorn": ">=0.32"},
    "mcp": {"mcp": ">=1.2,<2"},
    "slack": {"slack-bolt": ">=1.20"},
    "gateway to OpenAI, OpenRouter, Ollama, Novita": {"langchain-openai": ">=0.2"},
    "memory in LadybugDB": {"real-ladybug": ">=0.15.3"},
    "the extra `api`": {"anthropic": ">=0.40"},
}

Action = Callable[[Namespace], Answer]


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    actions = add_command(
        "toolkit", "install, show or remove 0.1.7's gateway, agents, tools, memory, server and demos"
    ).add_subparsers(dest="action", required=True, metavar="ACTION")

    def add(name: str, summary: str, run: Action) -> ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON document")
        action.add_argument("--no-color", action="store_true", default=SUPPRESS, help="print no colours")
        action.set_defaults(run=partial(_reporting_errors, run))
        return action

    add("install", "put grapharc 0.1.7 in a side folder of this environment", _install).add_argument(
        "wheel", nargs="?", type=Path, metavar="WHEEL", help="its wheel; default: pip or uv downloads it"
    )
    add("status", "show which toolkit is in use, and the packages that its parts need", _status)
    add("remove", "delete the side folder; one that GRAPHARC_TOOLKIT names is left alone", _remove)


def missing_for(command: str) -> list[str]:
    """The requirements of the toolkit's `command` that are not installed."""
    needs = _NEEDS.get(command, {})
    return [name + versions for name, versions in needs.items() if _installed_version(name) is None]


def _reporting_errors(action: Action, arguments: Namespace) -> Answer:
    from grapharc._toolkit.location import ToolkitError

    try:
        return action(arguments)
    except ToolkitError as error:
        message, *details = str(error).splitlines()
        failure = CommandError(message)
        if details:
            failure.data["output"], failure.notes = "\n".join(details), indented(details)
        raise failure from error


def _install(arguments: Namespace) -> Answer:
    from grapharc._toolkit.installer import install

    return _noting_variable(_describe(install(arguments.wheel), "environment"))


def _status(arguments: Namespace) -> Answer:
    from grapharc._toolkit.location import VARIABLE, NotInstalledError, locate, named_folder

    try:
        return _describe(locate(), VARIABLE if named_folder() else "environment")
    except NotInstalledError as error:
        return Answer(str(error), {"installed": False, "version": None, "folder": None, "source": None})


def _remove(arguments: Namespace) -> Answer:
    from grapharc._toolkit.installer import remove
    from grapharc._toolkit.location import side_folder

    folder, removed = side_folder(), remove()
    text = f"removed {folder}" if removed else "this environment has no toolkit to remove"
    return _noting_variable(Answer(text, {"removed": removed, "folder": str(folder)}))


def _noting_variable(answer: Answer) -> Answer:
    from grapharc._toolkit.location import VARIABLE, named_folder

    if folder := named_folder():
        answer.notes.append(f"{VARIABLE} is set, so imports use {folder}, which was left as it is")
        answer.data["overridden_by"] = str(folder)
    return answer


def _describe(folder: Path, source: str) -> Answer:
    from grapharc._toolkit.location import VERSION

    needs = [
        {"part": part, "requirement": name + versions, "installed": _installed_version(name)}
        for part, distributions in _NEEDS.items()
        for name, versions in distributions.items()
    ]
    lines = [
        f"{shlex.quote(str(need['requirement'])):<25}{need['installed'] or 'missing':<10}for {need['part']}"
        for need in needs
    ]
    text = [
        rows([("toolkit", f"grapharc {VERSION}"), ("folder", folder), ("source", source)]),
        "Some parts need other packages, which this command does not install. Add those that you use:",
        *indented(lines),
    ]
    data = {"installed": True, "version": VERSION, "folder": str(folder), "source": source, "needs": needs}
    return Answer("\n".join(text), data)


def _installed_version(distribution: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
