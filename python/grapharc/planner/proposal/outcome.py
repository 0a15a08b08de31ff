"""What one request for a plan came to, and its event on the trace."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from grapharc._execution.context import RunContext
from grapharc._names import public_module
from grapharc.observe.trace import TraceRecorder
from grapharc.planner.failures import Failure
from grapharc.planner.proposal.subgraph import Subgraph
from grapharc.planner.tracing import record_event


@public_module("grapharc.planner.proposal")
class PlanningOutcome(BaseModel):
    """Either a `proposal`, or an `error` that says why there is none.

    `raw` is the reply's text, and `structured` tells whether the model was asked for structured output.
    `failure` is set if the call itself failed, so that there was no reply to judge. It names the kind, such
    as `"rate_limit"` or `"server_error"`. `unreachable` is true if the server was down, busy, too slow or
    closed to this caller.

    A reply is unusable if it is cut off or malformed, has none of `nodes`, `edges` and `rationale`, is a tool
    call without arguments, cannot be stored as JSON, or is too large. Its tokens still count. A bare `{}` is
    an empty plan. If a structured reply has its plan in the text, that is read.
    """

    model_config = ConfigDict(frozen=True)

    proposal: Subgraph | None = None
    error: str = ""
    raw: str = ""
    structured: bool = False
    tokens: int = 0
    unreachable: bool = False
    failure: Failure | None = None

    @property
    def ok(self) -> bool:
        """Whether there is a proposal."""
        return self.proposal is not None


def record_outcome(
    trace: TraceRecorder | None,
    ctx: RunContext,
    planner: str,
    outcome: PlanningOutcome,
    duration_ms: float | None = None,
    **spend: Any,
) -> None:
    plan = outcome.proposal or Subgraph(proposal_id="")
    record_event(
        trace,
        ctx,
        node=f"{planner}:plan",
        phase="plan",
        state_delta={
            "structured": outcome.structured,
            "nodes": plan.node_count(),
            "edges": len(plan.edges),
            "proposal_id": plan.proposal_id,
            **({"failure": outcome.failure} if outcome.failure else {}),
        },
        duration_ms=duration_ms,
        tokens=outcome.tokens,
        error=outcome.error or None,
        **spend,
    )
