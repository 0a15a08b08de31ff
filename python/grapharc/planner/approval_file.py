"""Approval through two files in a directory, so that another process can answer a waiting run."""

from __future__ import annotations

import json
import os
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grapharc.planner.files import write_whole
from grapharc.planner.outline import node_labels, outline

if TYPE_CHECKING:
    from grapharc.planner.admission import AdmissionResult
    from grapharc.planner.proposal import Subgraph

__all__ = [
    "DECISION_FILENAME",
    "DEFAULT_TIMEOUT_SECONDS",
    "POLL_SECONDS",
    "REQUEST_FILENAME",
    "describe_request",
    "file_approval",
    "read_request",
    "write_decision",
    "write_request",
]

REQUEST_FILENAME = "approval-request.json"
"""The file in which a waiting run describes its plan."""
DECISION_FILENAME = "approval-decision.json"
"""The file that answers it."""
DEFAULT_TIMEOUT_SECONDS = 300.0
"""How long a run waits for a decision, unless it is told otherwise."""
POLL_SECONDS = 0.5
"""How often it looks for one."""


def write_request(directory: str | os.PathLike[str], request: Mapping[str, Any]) -> Path:
    """Put a request into `directory`, and return the file's path."""
    return _write(Path(directory, REQUEST_FILENAME), request)


def write_decision(directory: str | os.PathLike[str], *, fingerprint: str, decision: str) -> Path:
    """Answer the request for the plan with this `fingerprint`, and return the file's path."""
    return _write(Path(directory, DECISION_FILENAME), {"fingerprint": fingerprint, "decision": decision})


def read_request(directory: str | os.PathLike[str]) -> dict[str, Any] | None:
    """The waiting request, or `None` if there is no readable one."""
    return _read(Path(directory, REQUEST_FILENAME))


def describe_request(request: Mapping[str, Any], directory: str | os.PathLike[str]) -> str:
    """What is waiting and how to answer it, for a person at a terminal."""
    names = request.get("nodes") or []
    nodes = node_labels(names, request.get("kinds") or ())
    timeout = request.get("timeout_seconds", DEFAULT_TIMEOUT_SECONDS)
    command = f"grapharc approve {shlex.quote(os.fspath(directory))}"
    return (
        f"A plan of {len(names)} node{'' if len(names) == 1 else 's'} needs approval: {nodes}\n"
        f"Its fingerprint is {request.get('fingerprint', '')}. After {timeout:g}s the run stops unapproved.\n"
        f"  {command} --show\n"
        f"  {command}\n"
        f"  {command} --deny"
    )


def file_approval(
    directory: str | os.PathLike[str],
    *,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    poll_seconds: float = POLL_SECONDS,
    announce: Callable[[str], object] | None = None,
) -> Callable[..., str]:
    """An `approval` for a `GovernedLoop`. It writes a request and waits for a decision on that very plan."""
    decision_path = Path(directory, DECISION_FILENAME)

    def decision_on(fingerprint: str) -> dict[str, Any] | None:
        decision = _read(decision_path)
        return decision if decision and decision.get("fingerprint") == fingerprint else None

    def discard_decision(fingerprint: str) -> None:
        if decision_on(fingerprint):
            decision_path.unlink(missing_ok=True)

    def wait(fingerprint: str, should_stop: Callable[[], bool] | None) -> str:
        deadline = time.monotonic() + timeout_seconds
        while not (decision := decision_on(fingerprint)):
            left = deadline - time.monotonic()
            if not left > 0 or (should_stop is not None and should_stop()):
                return "timeout"
            time.sleep(min(poll_seconds, left))
        return "approved" if decision.get("decision") == "approved" else "denied"

    def gate(
        proposal: Subgraph, verdict: AdmissionResult, should_stop: Callable[[], bool] | None = None
    ) -> str:
        fingerprint = proposal.fingerprint()
        request = outline(proposal, fingerprint) | {"timeout_seconds": timeout_seconds}
        # An answer that is older than the question is no answer.
        discard_decision(fingerprint)
        try:
            write_request(directory, request)
            if announce is not None:
                with suppress(Exception):
                    announce(describe_request(request, directory))
            return wait(fingerprint, should_stop)
        finally:
            Path(directory, REQUEST_FILENAME).unlink(missing_ok=True)
            discard_decision(fingerprint)

    return gate


def _read(path: Path) -> dict[str, Any] | None:
    try:
        # From bytes, `json` finds the encoding and drops a BOM.
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def _write(path: Path, document: Mapping[str, Any]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(dict(document), indent=2) + "\n")
    return path
