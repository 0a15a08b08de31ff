"""A proposal as small models write it: with stray keys, and edges in any of three forms."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, field_validator, model_validator

from grapharc._names import public_module
from grapharc.planner.proposal.subgraph import Subgraph


@public_module("grapharc.planner.proposal")
class SlimNode(BaseModel):
    """A node of a `PlanProposal`. Its `kind` defaults to its name."""

    name: str
    kind: str = ""
    args: dict[str, Any] = Field(default_factory=dict)
    note: str = ""

    @field_validator("args", mode="before")
    @classmethod
    def _drop_odd_args(cls, args: Any) -> Any:
        return args if isinstance(args, dict) else {}

    @field_validator("note", mode="before")
    @classmethod
    def _drop_odd_note(cls, note: Any) -> str:
        return note if isinstance(note, str) else ""


@public_module("grapharc.planner.proposal")
class SlimEdge(BaseModel):
    """Reads `{"source", "target"}`, `{"from", "to"}` or a pair."""

    source: str = Field(validation_alias=AliasChoices("source", "from"))
    target: str = Field(validation_alias=AliasChoices("target", "to"))

    @model_validator(mode="before")
    @classmethod
    def _read_pair(cls, edge: Any) -> Any:
        if isinstance(edge, list | tuple) and len(edge) == 2:
            return {"source": edge[0], "target": edge[1]}
        return edge


@public_module("grapharc.planner.proposal")
class PlanProposal(BaseModel):
    """A flat plan that ignores unknown keys. Only the shape is forgiven: `to_subgraph` checks the names."""

    nodes: list[SlimNode] = Field(default_factory=list)
    edges: list[SlimEdge] = Field(default_factory=list)
    rationale: str = ""

    def to_subgraph(self) -> Subgraph:
        """The plan as a `Subgraph`. A bad name is pydantic's `ValidationError`."""
        return Subgraph.model_validate(
            {
                "nodes": [dict(node) for node in self.nodes],
                "edges": [dict(edge) for edge in self.edges],
                "rationale": self.rationale,
            }
        )
