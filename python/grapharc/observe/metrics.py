"""A run in numbers, and as a diagram."""

from collections import Counter

from pydantic import BaseModel, Field

from grapharc.observe._audit import is_audit_event
from grapharc.observe._calls import calls_of, estimated_tokens
from grapharc.observe._mermaid import to_mermaid
from grapharc.observe._pairing import pair_events
from grapharc.observe._replay import Source
from grapharc.observe._topology import latest_topologies
from grapharc.observe._values import known_total, termination_reason
from grapharc.observe.trace import load_events

__all__ = ["RunMetrics", "latest_topologies", "summarize", "to_mermaid"]


class RunMetrics(BaseModel):
    """A run's totals. `nodes_executed` and `per_node` count successes; `attempts` is the highest attempt.

    `cost_usd` is the recorded cost of a run whose trace lists its model calls, and `estimated_tokens` is the
    part of `tokens` that is an estimate. A dump has each of the two only if there is any.
    """

    run_id: str
    graph: str
    nodes_executed: int
    errors: int
    tokens: int
    duration_ms: float
    attempts: int
    termination_reason: str | None = None
    per_node: dict[str, int] = Field(default_factory=dict)
    events: int = 0
    per_phase: dict[str, int] = Field(default_factory=dict)
    cost_usd: float | None = Field(default=None, exclude_if=lambda cost: cost is None)
    estimated_tokens: int = Field(default=0, exclude_if=lambda tokens: not tokens)


def summarize(recorder: Source, run_id: str) -> RunMetrics | None:
    """The totals of a run, or `None` if the trace has no event of it."""
    events = load_events(recorder, run_id)
    if not events:
        return None
    visits, orphans = pair_events(events)
    spending = [visit.ending for visit in visits if visit.ending is not None] + orphans
    # A subgraph's time is part of its parent's, and its reason to stop is not the run's.
    nested = {id(visit.ending) for visit in visits if visit.parent}
    per_phase = Counter(event.phase for event in events)
    return RunMetrics(
        run_id=run_id,
        graph=events[0].graph,
        nodes_executed=per_phase["end"],
        errors=per_phase["error"],
        tokens=sum(event.tokens or 0 for event in spending),
        duration_ms=known_total((event.duration_ms for event in spending if id(event) not in nested), 2)
        or 0.0,
        attempts=max(event.attempt for event in events),
        termination_reason=termination_reason(
            event.state_delta
            for event in reversed(events)
            if id(event) not in nested and not is_audit_event(event)
        ),
        per_node=Counter(event.node for event in events if event.phase == "end"),
        events=len(events),
        per_phase=per_phase,
        cost_usd=known_total(event.cost_usd for event in spending) if any(map(calls_of, spending)) else None,
        estimated_tokens=estimated_tokens(spending),
    )
