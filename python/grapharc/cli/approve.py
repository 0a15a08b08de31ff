"""`grapharc approve`: show or answer the request of a run that waits under `--approve`."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from grapharc.cli import output
from grapharc.cli.output import Answer, CommandError, rows

__all__ = ["approve"]


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    command = add_command("approve", "show, approve or deny the plan that a run is waiting on")
    command.add_argument("path", type=Path, help="the run directory, or a file in it")
    command.add_argument("--deny", action="store_true", help="refuse the plan")
    command.add_argument("--show", action="store_true", help="print the plan and decide nothing")
    command.add_argument("--fingerprint", help="decide only if the waiting plan has this fingerprint")
    command.set_defaults(run=_from_arguments)


def approve(
    path: str | Path,
    *,
    deny: bool = False,
    show: bool = False,
    fingerprint: str | None = None,
    as_json: bool = False,
) -> int:
    """Run the command, print its answer and return its exit code."""
    try:
        return output.show("approve", _answer(Path(path), deny, show, fingerprint), as_json=as_json)
    except CommandError as error:
        return output.show_error("approve", error, as_json=as_json)


def _from_arguments(arguments: Namespace) -> Answer:
    return _answer(arguments.path, arguments.deny, arguments.show, arguments.fingerprint)


def _answer(path: Path, deny: bool, show: bool, expected: str | None) -> Answer:
    from grapharc.planner.approval_file import read_request, write_decision
    from grapharc.planner.outline import node_labels

    directory = path if os.path.isdir(path) else path.parent
    if not os.path.isdir(directory):
        raise CommandError(f"no such directory: {directory}")
    request = read_request(directory)
    if not request or not isinstance(request.get("fingerprint"), str):
        raise CommandError(f"nothing is waiting for approval in {directory}", exit_code=1)

    fingerprint = request["fingerprint"]
    nodes, kinds, edges = (_list(request.get(key)) for key in ("nodes", "kinds", "edges"))
    data = {"fingerprint": fingerprint, "proposal_id": request.get("proposal_id"), "nodes": nodes}
    if kinds:
        data["kinds"] = kinds
    plan = [
        ("proposal", f"{data['proposal_id']}, fingerprint {fingerprint}"),
        ("nodes", node_labels(nodes, kinds)),
        ("edges", ", ".join(" -> ".join(map(str, _list(edge))) for edge in edges)),
        ("rationale", request.get("rationale") or "none given"),
    ]
    if show:
        command = shlex.join(["grapharc", "approve", str(directory), "--fingerprint", fingerprint])
        text = rows([*plan, ("approve", command), ("deny", f"{command} --deny")])
        return Answer(
            text, {"decision": None, **data, "edges": edges, "rationale": request.get("rationale", "")}
        )

    if expected is not None and expected != fingerprint:
        raise CommandError(
            f"the waiting plan has fingerprint {fingerprint}, not {expected}; nothing was decided"
        )
    decision = "denied" if deny else "approved"
    try:
        write_decision(directory, fingerprint=fingerprint, decision=decision)
    except OSError as error:
        raise CommandError(f"cannot write the decision: {error}") from error
    return Answer(rows([*plan, ("decision", decision)]), {"decision": decision, **data})


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
