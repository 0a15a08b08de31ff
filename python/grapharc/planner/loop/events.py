"""The trace events of a loop."""

from typing import Any

from grapharc._execution.context import RunContext
from grapharc.observe.trace import TraceRecorder
from grapharc.planner.admission import AdmissionResult
from grapharc.planner.loop.records import LoopResult, LoopStop, RoundRecord
from grapharc.planner.outline import outline
from grapharc.planner.proposal import Subgraph
from grapharc.planner.tracing import record_event

_CLEAN_STOPS = (LoopStop.GOAL_MET, LoopStop.NO_FURTHER_WORK, LoopStop.PLANNED)


class Events:
    """None of them has `tokens` or `duration_ms`: the plan and node events already count that spend."""

    def __init__(self, trace: TraceRecorder | None, ctx: RunContext, goal: str) -> None:
        self._trace = trace
        self._ctx = ctx
        self._goal = goal

    def topology(self, number: int, graph: str, proposal: Subgraph, verdict: AdmissionResult) -> None:
        record_event(
            self._trace,
            self._ctx,
            graph=graph,
            node="topology",
            phase="topology",
            step=0,
            state_delta={
                "nodes": [node.name for node in proposal.nodes],
                "edges": [[edge.source, edge.target, "static"] for edge in proposal.edges],
                "round": number,
                "proposal_id": proposal.proposal_id,
                "fingerprint": verdict.fingerprint,
                "goal": self._goal,
            },
        )

    def approval_request(self, number: int, proposal: Subgraph, verdict: AdmissionResult) -> None:
        delta = {
            "round": number,
            **outline(proposal, verdict.fingerprint),
            "worst_case_tokens": verdict.worst_case.tokens,
            "worst_case_seconds": verdict.worst_case.seconds,
            "worst_case_complete": verdict.worst_case_complete,
            "goal": self._goal,
        }
        self._write("approval", "approval_request", delta)

    def approval_response(self, number: int, proposal: Subgraph, decision: str, detail: str) -> None:
        delta = {"round": number, "proposal_id": proposal.proposal_id, "decision": decision, "detail": detail}
        self._write("approval", "approval_response", delta)

    def round(self, record: RoundRecord, stop: LoopStop | None) -> None:
        proposal, verdict = record.proposal, record.admission
        rejections = [f"{rejection.check.value}/{rejection.code}" for rejection in record.rejections]
        delta = {
            "round": record.round,
            "proposal_id": proposal.proposal_id if proposal else "",
            "fingerprint": verdict.fingerprint if verdict else "",
            "status": record.status,
            "nodes": record.node_count,
            "rejections": rejections,
            "executed": record.executed,
            "progressed": record.progressed,
            "stop": stop.value if stop else "",
            "round_tokens": record.tokens,
            "round_iterations": record.iterations,
            "round_duration_ms": round(record.duration_ms, 2),
            **({"failure": record.failure} if record.failure else {}),
        }
        self._write(f"round{record.round}", "round", delta, record.error or "; ".join(rejections))

    def stop(self, result: LoopResult, usage: dict[str, float]) -> None:
        delta = {
            "stop": result.stop.value,
            "detail": result.detail,
            "rounds": len(result.rounds),
            "executed_rounds": len(result.executed_rounds),
            "usage": usage,
            **({"failure": result.failure} if result.failure else {}),
        }
        error = "" if result.stop in _CLEAN_STOPS else f"{result.stop.value}: {result.detail}"
        self._write("stop", "stop", delta, error)

    def _write(self, node: str, phase: str, delta: dict[str, Any], error: str = "") -> None:
        node = f"{self._ctx.graph}:{node}"
        record_event(self._trace, self._ctx, node=node, phase=phase, state_delta=delta, error=error or None)
