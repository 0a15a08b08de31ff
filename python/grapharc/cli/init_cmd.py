"""`grapharc init`: write a working project into the current directory."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from grapharc.cli.output import Answer, CommandError, rows

__all__ = ["CONFIG_TEMPLATE", "REGISTRY_TEMPLATE"]

# A source file, so that it is linted and type-checked with the rest.
REGISTRY_TEMPLATE = (Path(__file__).parent / "scaffold" / "registry.py").read_text(encoding="utf-8")
CONFIG_TEMPLATE = """\
# A flag beats a GRAPHARC_<KEY> variable, which beats this file.
[grapharc]
registry = "registry.py:build_registry"
# model = "ollama/qwen3:8b"
# max_rounds = 8
# max_tokens = 100000
"""

_PATHS = {"registry": "registry.py", "config": "grapharc.toml", "runs": ".grapharc/runs"}


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    command = add_command("init", "write a registry and a grapharc.toml to start planning from")
    command.add_argument("--claude-code", action="store_true", help=SUPPRESS)
    command.set_defaults(run=_init)


def _init(arguments: Namespace) -> Answer:
    if arguments.claude_code:
        raise CommandError("--claude-code is not supported: this package has no MCP server")
    files = {_PATHS["registry"]: REGISTRY_TEMPLATE, _PATHS["config"]: CONFIG_TEMPLATE}
    if existing := [name for name in files if os.path.lexists(name)]:
        raise CommandError(f"nothing was written, so as not to overwrite {' and '.join(existing)}")
    try:
        os.makedirs(_PATHS["runs"], exist_ok=True)
        for name, text in files.items():
            with open(name, "x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise CommandError(f"cannot write the project: {error}") from error
    next_steps = [("next", 'grapharc plan "describe this folder" --scripted'), ("then", "grapharc go")]
    return Answer(rows([*_PATHS.items(), *next_steps]), dict(_PATHS))
