"""The flags of `plan`, `go` and `run`. Their modules load the planner, so they are imported on use."""

import io
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path

from grapharc.cli.output import Answer, CommandError

_UNSUPPORTED = {
    "tenant": "this package reads no policy documents; put the rules in `default_edge_policy`",
    "default": "this package has no standard registry; `grapharc init` writes one to start from",
}


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    def add(name: str, summary: str) -> ArgumentParser:
        command = add_command(name, summary)
        command.add_argument("--registry", help="the node kinds, as module:attr or path.py:attr")
        command.add_argument("--config", type=Path, help="default: ./grapharc.toml, if there is one")
        command.add_argument("--trace", type=Path, help="the file to append events to")
        command.add_argument("--run-id", help="an id that the trace does not hold yet")
        command.add_argument("--max-tokens", type=int, help="the limit on the whole run")
        # Parsed only so that they can be refused with a reason.
        command.add_argument("--policy", type=Path, help=SUPPRESS)
        command.add_argument("--tenant", help=SUPPRESS)
        command.add_argument("--default", action="store_const", const=True, help=SUPPRESS)
        command.set_defaults(run=partial(_dispatch, name))
        return command

    plan = add("plan", "have a model propose a graph for a goal, and save it once it is admitted")
    plan.add_argument("goal")
    plan.add_argument("--scripted", action="store_true", help="use the registry's scripted replies")
    plan.add_argument("--go", action="store_true", help="execute the plan instead of saving it")
    _add_loop_flags(plan)

    go = add("go", "admit a saved plan again and execute it, or plan and execute a goal")
    go.add_argument("target", nargs="?", help="a run directory, a plan.json or a goal; default: newest plan")
    go.add_argument("--again", action="store_true", help="execute a plan that has been executed before")
    _add_loop_flags(go)

    run = add("run", "admit and execute a graph from a JSON or TOML file")
    run.add_argument("graph", help="the topology file")
    run.add_argument("--check-only", action="store_true", help="admit and build it, but execute nothing")
    run.add_argument("--max-iterations", type=int, help="the limit on node executions")
    run.add_argument("--max-seconds", type=float, help="the limit on the run's time")
    run.add_argument("--max-concurrency", type=int, help="how many nodes may run at once")


def _add_loop_flags(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--model", help="such as ollama/qwen3:8b")
    add("--model-arg", action="append", default=[], metavar="KEY=VALUE", help="for the model; may repeat")
    add("--max-rounds", type=int, help="default: 8")
    add("--max-planning-failures", type=int, help="unusable replies in a row; default: 3")
    add("--workspace", type=Path, help="a directory to hand to the registry's function")
    add("--approve", action="store_true", help="wait for `grapharc approve` before going on")
    add("--approval-timeout", type=float, default=300.0, metavar="SECONDS", help="default: 300")


def _dispatch(name: str, arguments: Namespace) -> Answer:
    for flag, reason in _UNSUPPORTED.items():
        if getattr(arguments, flag) is not None:
            raise CommandError(f"--{flag} is not supported: {reason}")
    command: Callable[[Namespace], Answer] = getattr(import_module(f"grapharc.cli.{name}"), name)
    return _with_output_captured(command, arguments) if arguments.json else command(arguments)


def _with_output_captured(command: Callable[[Namespace], Answer], arguments: Namespace) -> Answer:
    """What a registry or a node prints goes into the JSON document, and not around it."""
    printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="backslashreplace")
    outcome: Answer | CommandError
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            outcome = command(arguments)
    except CommandError as error:
        outcome = error
    printed.flush()
    if text := printed.buffer.getvalue().decode(errors="backslashreplace"):
        outcome.data["printed"] = text
    if isinstance(outcome, CommandError):
        raise outcome
    return outcome
