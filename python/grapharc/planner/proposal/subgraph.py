"""A proposed graph as data: nothing here can run."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Iterator
from typing import Any

from langgraph.constants import END, START
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from grapharc._names import public_module

# Admission refuses a larger plan. Both count every level of nesting.
MAX_PLAN_NODES = 10_000
"""The most nodes that a plan may have, at all levels together."""
MAX_PLAN_EDGES = 50_000
"""The most edges that a plan may have, at all levels together."""

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")
_SENTINELS = (START, END)


def new_id() -> str:
    return secrets.token_hex(6)


def _identifier(text: str) -> str:
    if not _IDENTIFIER.fullmatch(text):
        raise ValueError(
            f"{text[:80]!r} is not a valid name: use 1 to 64 ASCII letters, digits, '_', '.' or '-', "
            "and start with a letter or '_'"
        )
    if text.startswith("__"):
        raise ValueError(f"{text!r} starts with '__', which is the orchestrator's own namespace")
    return text


@public_module("grapharc.planner.proposal")
class ProposedNode(BaseModel):
    """One step of a plan. `name` labels this instance, and `kind` says which registered node it runs."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: str = ""
    args: dict[str, Any] = Field(default_factory=dict)
    note: str = ""
    subgraph: "Subgraph | None" = None

    @model_validator(mode="before")
    @classmethod
    def _kind_defaults_to_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and not data.get("kind") and "name" in data:
            return {**data, "kind": data["name"]}
        return data

    @field_validator("name", "kind")
    @classmethod
    def _check_label(cls, label: str) -> str:
        if label in _SENTINELS:
            raise ValueError(f"{label!r} is reserved for the ends of edges")
        return _identifier(label)


@public_module("grapharc.planner.proposal")
class ProposedEdge(BaseModel):
    """`target` runs after `source`. Each is a node's name, `__start__` or `__end__`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    target: str
    note: str = ""

    @field_validator("source", "target")
    @classmethod
    def _check_endpoint(cls, endpoint: str) -> str:
        return endpoint if endpoint in _SENTINELS else _identifier(endpoint)

    def render(self) -> str:
        """The edge as `source -> target`."""
        return f"{self.source} -> {self.target}"


@public_module("grapharc.planner.proposal")
class Subgraph(BaseModel):
    """A proposed graph. One without nodes means that no work is left."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    nodes: tuple[ProposedNode, ...] = ()
    edges: tuple[ProposedEdge, ...] = ()
    rationale: str = ""
    proposal_id: str = Field(default_factory=new_id)
    origin: str = ""

    @model_validator(mode="after")
    def _check_names_differ(self) -> "Subgraph":
        uses = Counter(node.name for node in self.nodes)
        if len(uses) < len(self.nodes):
            raise ValueError(f"duplicate node names: {sorted(name for name in uses if uses[name] > 1)}")
        return self

    def node_names(self) -> frozenset[str]:
        """The names at this level only."""
        return frozenset(node.name for node in self.nodes)

    def scopes(self) -> Iterator[tuple[str, int, "Subgraph"]]:
        """Yield `(path, depth, subgraph)` for this graph and each nested one, depth first."""
        pending = [("", 0, self)]
        while pending:
            path, depth, scope = pending.pop()
            yield path, depth, scope
            prefix = f"{path}/" if path else ""
            pending.extend(
                (prefix + node.name, depth + 1, node.subgraph)
                for node in reversed(scope.nodes)
                if node.subgraph is not None
            )

    def nesting_depth(self) -> int:
        """1 for a flat plan, and 0 for an empty one."""
        return max((depth + 1 for _, depth, scope in self.scopes() if scope.nodes), default=0)

    def node_count(self) -> int:
        """The number of nodes at every level."""
        return sum(len(scope.nodes) for _, _, scope in self.scopes())

    def fingerprint(self) -> str:
        """A digest of the whole proposal. It is never cached, because `args` can be edited in place."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


ProposedNode.model_rebuild()
