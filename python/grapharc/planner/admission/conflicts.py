"""Finds nodes that run in one step and may write a field that takes one value per step."""

from collections.abc import Iterable, Iterator, Mapping

from langgraph.channels import LastValue
from pydantic import BaseModel

from grapharc._state.schema import StateSchema
from grapharc.planner.admission.verdict import Check, Rejection
from grapharc.planner.proposal import Subgraph
from grapharc.planner.shape import Shape

Writes = Mapping[str, Iterable[str]]


def write_conflicts(
    proposal: Subgraph, state_schema: type[BaseModel], writes: Writes | None
) -> list[Rejection]:
    """A `write_conflict` for each field without a reducer and each step in which it has several writers.

    `writes` gives the fields of each kind. A kind that it lacks is taken to write nothing.

    In an acyclic plan, two nodes share a step when their longest paths from START are equally long. A
    permission counts even if it is never used. The check cannot see a body's `writes` attribute, `Send`s, two
    `Overwrite`s of a reduced field, or the nodes of a graph that is already running. In a cyclic plan it
    follows 500,000 edges. Unordered writers in different steps are admitted, and the later one wins.
    """
    if not writes:
        return []
    channels = StateSchema(state_schema).view.channels
    # LangGraph's other single-value channels say so with `guard`.
    plain = {
        field
        for field, channel in channels.items()
        if isinstance(channel, LastValue) or getattr(channel, "guard", False)
    }
    plain_writes = {kind: sorted(plain.intersection(fields)) for kind, fields in writes.items()}
    return [
        _rejection(f"{path}/" if path else "", field, writers)
        for path, _, scope in proposal.scopes()
        for field, writers in _clashes(scope, plain_writes)
    ]


def _clashes(scope: Subgraph, writes: Mapping[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    fields = {node.name: writes.get(node.kind, ()) for node in scope.nodes}
    # A cycle brings the same nodes together again and again.
    reported: set[tuple[str, str]] = set()
    for group in Shape(scope).concurrent_groups():
        writers: dict[str, list[str]] = {}
        for name in sorted(group):
            for field in fields[name]:
                writers.setdefault(field, []).append(name)
        for field, names in writers.items():
            if len(names) > 1 and not any((field, name) in reported for name in names):
                reported.update((field, name) for name in names)
                yield field, names


def _rejection(prefix: str, field: str, writers: list[str]) -> Rejection:
    *others, last = map(repr, writers)
    return Rejection(
        check=Check.POLICY,
        code="write_conflict",
        subject=", ".join(prefix + name for name in writers),
        detail=f"nodes {', '.join(others)} and {last} run in the same step and may each write {field!r}, "
        "which has no reducer",
        remedy=f"Order them with an edge, such as {writers[0]} -> {writers[1]}, "
        f"or give {field!r} a reducer in the state schema.",
    )
