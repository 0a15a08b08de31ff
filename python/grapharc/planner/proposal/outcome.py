"""What one request for a plan came to."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict

from grapharc.planner.proposal.subgraph import Subgraph


class PlanningOutcome(BaseModel):
    """Either a `proposal`, or an `error` that says why there is none.

    `raw` is the reply's text, and `structured` tells whether the model was asked for structured output.
    `unreachable` marks a failure that asking again would not mend, such as a refused key.
    """

    model_config = ConfigDict(frozen=True)

    proposal: Subgraph | None = None
    error: str = ""
    raw: str = ""
    structured: bool = False
    tokens: int = 0
    unreachable: bool = False

    @property
    def ok(self) -> bool:
        return self.proposal is not None
