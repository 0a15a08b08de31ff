"""The files that hold a graph: a topology that someone wrote, and the `plan.json` that `plan` saves."""

import json
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from grapharc.cli.output import CommandError
from grapharc.cli.run_trace import RUNS
from grapharc.planner.files import write_whole
from grapharc.planner.proposal import Subgraph
from grapharc.planner.proposal.size import check_size

PLAN_NAME = "plan.json"
MAX_FILE_BYTES = 16 * 2**20

_UNREADABLE = (OSError, ValueError, RecursionError)


def read_topology(path: Path) -> Subgraph:
    try:
        document = _read_document(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise CommandError(f"no such graph file: {path}") from error
    except _UNREADABLE as error:
        raise CommandError(f"cannot read {path}: {error}") from error
    try:
        return _proposal(document)
    except _UNREADABLE as error:
        raise CommandError(f"{path} is not a valid topology: {_first_problem(error)}") from error


@dataclass(frozen=True)
class SavedPlan:
    path: Path
    document: dict[str, Any]
    proposal: Subgraph

    @classmethod
    def read(cls, path: Path) -> "SavedPlan":
        try:
            document = _read_document(path)
            if not isinstance(document, dict) or not isinstance(document.get("registry"), str):
                raise ValueError("expected an object with `registry` and `proposal`")
            if not isinstance(document.get("model"), str | None):
                raise ValueError("`model` must be a string or null")
            if not isinstance(document.get("proposal"), dict):
                raise ValueError("`proposal` must be an object")
            # A document too deep to write back would be executed and then left unmarked.
            _as_json(document)
            return cls(path, document, _proposal(document["proposal"]))
        except _UNREADABLE as error:
            problem = _first_problem(error)
            raise CommandError(f"unreadable plan file {path}: {problem}", plan=str(path)) from error

    @classmethod
    def newest_unexecuted(cls) -> "SavedPlan":
        for path in sorted(RUNS.glob(f"*/{PLAN_NAME}"), reverse=True):
            with suppress(CommandError):
                plan = cls.read(path)
                if not plan.executions:
                    return plan
        raise CommandError(f"no unexecuted plan under {RUNS}; `grapharc plan GOAL` makes one", exit_code=1)

    @property
    def goal(self) -> str:
        return str(self.document.get("goal") or "")

    @property
    def executions(self) -> list[str]:
        """The ids of the runs that executed this plan, oldest first."""
        latest, history = self.document.get("executed_run_id"), self.document.get("executed_run_ids")
        if not latest:
            return []
        if isinstance(history, list) and history and all(isinstance(run_id, str) for run_id in history):
            return history
        return [str(latest)]

    def mark_executed(self, run_id: str) -> None:
        history = [*self.executions, run_id]
        stamp = {"executed_run_id": run_id, "executed_run_ids": history, "executed_at": _now()}
        write_whole(self.path, _as_json(self.document | stamp))


def save_plan(
    path: Path, proposal: Subgraph, *, goal: str, registry: str, model: str | None, mutating: bool
) -> None:
    document = {
        "goal": goal,
        "registry": registry,
        "model": model,
        "fingerprint": proposal.fingerprint(),
        "proposal": proposal.model_dump(mode="json"),
        "mutating": mutating,
        "planned_at": _now(),
    }
    write_whole(path, _as_json(document))


def _read_document(path: Path) -> object:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    text = content.decode("utf-8-sig")
    return tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _proposal(document: object) -> Subgraph:
    # Admission would refuse it too, but only after every item had been validated and hashed.
    check_size(document)
    return _with_stable_ids(Subgraph.model_validate(document))


def _with_stable_ids(graph: Subgraph) -> Subgraph:
    """Derive each missing id from the content, so that one file always has one fingerprint."""
    has_id = "proposal_id" in graph.model_fields_set
    nodes = tuple(
        node
        if node.subgraph is None
        else node.model_copy(update={"subgraph": _with_stable_ids(node.subgraph)})
        for node in graph.nodes
    )
    content_id = graph.model_copy(update={"nodes": nodes, "proposal_id": ""}).fingerprint()[:12]
    return graph.model_copy(
        update={"nodes": nodes, "proposal_id": graph.proposal_id if has_id else content_id}
    )


def _first_problem(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first, others = error.errors()[0], error.error_count() - 1
    place = ".".join(map(str, first["loc"])) or "top level"
    return f"{place}: {first['msg']}" + (f" (and {others} more)" if others else "")


def _now() -> str:
    return datetime.now(UTC).isoformat()
