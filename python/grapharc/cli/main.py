"""Parses the command line. A command imports what it needs only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence

from grapharc import __version__
from grapharc._core import BUILD_PROFILE
from grapharc.cli import approve, bench, demo, handover, init_cmd, planning, threads, toolkit, traces
from grapharc.cli.output import CommandError, show, show_error

# What a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit code is 0 when done, 1 for a negative answer, 2 if it could not start."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["--"]:
        del words[0]
    try:
        return handover.run(words) if handover.applies(words) else _run(_parser().parse_args(words))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has had enough, as `head` does. The flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED


def _run(arguments: argparse.Namespace) -> int:
    try:
        return show(arguments.command, arguments.run(arguments), as_json=arguments.json)
    except CommandError as error:
        return show_error(arguments.command, error, as_json=arguments.json)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="grapharc", description="Plan and run agent graphs, and read their traces and threads."
    )
    parser.add_argument("--version", action="version", version=f"grapharc {__version__} ({BUILD_PROFILE})")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="print one JSON document")
        command.add_argument("--no-color", action="store_true", help="print no colours")
        return command

    init_cmd.register(add_command)
    planning.register(add_command)
    approve.register(add_command)
    demo.register(add_command)
    bench.register(add_command)
    traces.register(add_command)
    threads.register(add_command)
    toolkit.register(add_command)
    handover.register(add_command)
    return parser


if __name__ == "__main__":
    # The toolkit's Slack and MCP services run their commands this way.
    raise SystemExit(main())
