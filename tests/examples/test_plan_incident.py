"""The incident example, with a scripted model behind the real planner."""

import json
import re

from pydantic import BaseModel

from grapharc.examples import plan_incident
from grapharc.observe.trace import TraceRecorder
from grapharc.planner import AdmissionChecker, NodeRegistry, NodeSpec
from grapharc.testing import ScriptedChatModel
from tests.support.traces import FIXTURES

RECORDED = FIXTURES / "scripted_planner.jsonl"
KINDS = ["triage", "patch", "verify"]
SIDE_BY_SIDE = json.dumps(
    {"nodes": [{"name": kind} for kind in KINDS], "edges": [["__start__", kind] for kind in KINDS]}
)


class PlainNotes(BaseModel):
    notes: list[str] = []


def incident(*replies, **options):
    model = ScriptedChatModel(responses=list(replies or plan_incident.scripted_planner_replies()))
    return plan_incident.build_loop(model, **options)


def shape(path):
    """A trace without its ids, times, `calls` and the token counts that follow from a prompt's wording."""
    varying = {"ts", "duration_ms", "round_duration_ms", "elapsed_seconds", "round_tokens", "tokens"}
    lines = re.sub(r'(?<=[":])[0-9a-f]{12,16}(?=")', "id", path.read_text()).splitlines()

    def keys(pairs):
        return [(key, key in varying or value) for key, value in pairs if key != "calls"]

    return [json.loads(line, object_pairs_hook=keys) for line in lines]


def test_the_trace_has_the_recorded_shape(play, tmp_path):
    class Watching(TraceRecorder):
        def event(self, **fields):
            phases.append(fields["phase"])
            super().event(**fields)

    phases, trace = [], Watching(tmp_path / "trace.jsonl")
    result = play(incident(trace=trace), goal="find out why the oven alarm rang", run_id="planned")
    assert result.state.notes == ["triage ran", "patch ran", "verify ran"]
    assert shape(trace.path) == shape(RECORDED)
    events = trace.read_events()
    assert phases == [event.phase for event in events]
    assert sum(event.tokens or 0 for event in events) == result.usage["tokens"] > 0


def test_three_kinds_write_in_one_step(play):
    result = play(incident(SIDE_BY_SIDE))
    assert (result.stop, len(result.rounds)) == ("goal_met", 1)
    assert sorted(result.state.notes) == ["patch ran", "triage ran", "verify ran"]


def test_the_planner_replans_on_a_write_conflict(play):
    loop = incident(SIDE_BY_SIDE, plan_incident.scripted_planner_replies()[1], state_schema=PlainNotes)
    loop.goal_reached = lambda state: bool(state.notes)
    loop.checker = AdmissionChecker(
        registry=loop.checker.registry,
        edge_policy=loop.checker.edge_policy,
        state_schema=PlainNotes,
        writes=plan_incident.WRITES,
    )
    result = play(loop)
    assert (result.stop, result.state.notes) == ("goal_met", ["verify ran"])
    assert {rejection.code for rejection in result.rounds[0].rejections} == {"write_conflict"}
    assert "write_conflict" in loop.planner.model.calls[1][-1].content


def test_a_foreign_registry_may_grant_writes_that_it_never_makes(play):
    def factory(build):
        return lambda state: {"notes": ["a", "b", "c"]} if build.kind == "triage" else {}

    registry = NodeRegistry([NodeSpec(name=kind, factory=factory) for kind in KINDS])
    assert play(incident(SIDE_BY_SIDE, registry=registry, state_schema=PlainNotes)).succeeded
    assert registry.frozen


def test_a_lone_surrogate_costs_one_round(play):
    result = play(incident('{"nodes": [{"name": "triage"}], "rationale": "\\ud83d"}', SIDE_BY_SIDE))
    assert [record.executed for record in result.rounds] == [False, True]
