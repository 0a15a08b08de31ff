"""A MkDocs hook that puts the help of every command into `commands.md`."""

import argparse
from collections.abc import Iterator

from grapharc.cli.main import _parser


def _sections(parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield f"## `{command.prog}`\n\n```text\n{command.format_help()}```\n"
                yield from _sections(command)


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("<!-- commands -->", "\n".join(_sections(_parser())))
