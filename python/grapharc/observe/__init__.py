"""Writing traces, and everything that is read from them. None of it loads LangGraph or LangChain.

A *source* is a recorder or a path. For an unknown run `summarize` gives `None`, and the others raise
`ReplayError`.

An *execution* is a `start` and the ending with the same graph, thread, node, step and attempt. The tokens and
cost of its ending count, and so do those of `late` events. Any other event inside it is a *sub-event*, whose
spend the ending includes already. One outside is an *orphan*, such as a planner's `plan`, and counts for the
run alone. A sub-event belongs to the latest running execution that its `node` names, up to the first `:`, or
else to the only one that is running.

An execution inside a subgraph counts like any other for tokens, cost and the path. It is left out of total
durations and of the replayed state, which its parent covers.
"""

from typing import TYPE_CHECKING

from grapharc._lazy import lazy_reexports
from grapharc._redaction.marker import Redacted

# Not lazy: the first import of the module `replay` would put it in the place of the function.
from grapharc.observe.replay import (
    NodeExecution,
    ReplayedRun,
    ReplayError,
    format_diff,
    format_replay,
    replay,
    replay_thread,
)
from grapharc.observe.trace import TraceEvent, TraceReadError, TraceRecorder, load_events

__all__ = [
    "ListSpanExporter",
    "ModelCallCost",
    "NodeCost",
    "NodeDiff",
    "NodeExecution",
    "NodeState",
    "NodeStatus",
    "NullSpanExporter",
    "OTelSpanExporter",
    "OTelUnavailable",
    "RateCard",
    "Redacted",
    "ReplayError",
    "ReplayedRun",
    "RunCost",
    "RunDiff",
    "RunMetrics",
    "Span",
    "SpanExportError",
    "SpanExporter",
    "ThreadCost",
    "TokenRates",
    "TraceEvent",
    "TraceReadError",
    "TraceRecorder",
    "attribute",
    "attribute_thread",
    "by_node",
    "diff_runs",
    "diff_trace",
    "export_run",
    "format_diff",
    "format_replay",
    "instrument",
    "load_events",
    "node_states",
    "replay",
    "replay_thread",
    "summarize",
    "to_mermaid",
    "to_spans",
    "tokens_by_model",
    "uninstrument",
]

if TYPE_CHECKING:
    from grapharc.observe.cost import (
        ModelCallCost,
        NodeCost,
        RateCard,
        RunCost,
        ThreadCost,
        TokenRates,
        attribute,
        attribute_thread,
        by_node,
        tokens_by_model,
    )
    from grapharc.observe.metrics import RunMetrics, summarize, to_mermaid
    from grapharc.observe.otel import (
        ListSpanExporter,
        NullSpanExporter,
        OTelSpanExporter,
        OTelUnavailable,
        Span,
        SpanExporter,
        SpanExportError,
        export_run,
        instrument,
        to_spans,
        uninstrument,
    )
    from grapharc.observe.replay import NodeDiff, RunDiff, diff_runs, diff_trace
    from grapharc.observe.status import NodeState, NodeStatus, node_states
else:
    __getattr__ = lazy_reexports(__name__, ("replay", "status", "metrics", "cost", "otel"))
