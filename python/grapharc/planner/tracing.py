"""How the planner's parts put an event on a run's trace."""

from typing import Any

from grapharc._execution.context import RunContext
from grapharc.observe._recorder import takes_keyword
from grapharc.observe.trace import TraceRecorder


def record_event(trace: TraceRecorder | None, ctx: RunContext, **fields: Any) -> None:
    """Record `fields` as an event of `ctx`: by default in its graph, and with its next step."""
    if trace is None:
        return
    if "step" not in fields:
        fields["step"] = ctx.next_step()
    fields.setdefault("graph", ctx.graph)
    if "calls" in fields and not takes_keyword(trace.event, "calls"):
        del fields["calls"]
    trace.event(run_id=ctx.run_id, thread_id=ctx.thread_id, attempt=ctx.attempt, **fields)
