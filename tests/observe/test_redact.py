import json
from typing import Annotated

import pytest
from pydantic import BaseModel

from grapharc import START, Budget, GraphARC, Redacted, TraceRecorder
from grapharc.observe import TraceEvent, summarize
from tests.support.leaks import MARK, assert_hidden
from tests.support.metered import ESTIMATE, asks_silent, one_node

PLACE = {"run_id": "r", "graph": "g", "node": "n", "phase": "end", "step": 1}
CONTENT = {
    "state_delta": {"note": [MARK]},
    "error": MARK,
    "questions": [{"id": "q", "value": MARK}],
    "answers": [{"id": "q", "value": MARK}],
    "actor": MARK,
}


class State(BaseModel):
    notes: list[list[str]] = []


def replace(event):
    return json.loads(json.dumps(event).replace(MARK, "x"))


def run(trace):
    graph = GraphARC(State, name="g", trace=trace).add_node(
        "n", lambda s: {"notes": [[MARK]]}, writes={"notes"}
    )
    return graph.add_edge(START, "n").compile().invoke({})


def test_every_key_is_redacted_by_every_way_in(tmp_path, engine):
    trace = TraceRecorder(tmp_path / "t.jsonl", redact=replace)
    trace.event(**PLACE, **CONTENT)
    trace.event(**PLACE, error=MARK)
    trace.record(TraceEvent(ts="now", **PLACE, **CONTENT))
    run(trace)
    assert_hidden(trace)
    first, *_, last = trace.read_events()
    assert (first.actor, first.answers, last.state_delta) == (
        "x",
        [{"id": "q", "value": "x"}],
        {"notes": [["x"]]},
    )


def test_it_runs_once_and_before_an_override_of_record(tmp_path):
    class Forwarding(TraceRecorder):
        def record(self, event):
            forwarded.append(event.error)
            super().record(event)

    forwarded = []
    trace = Forwarding(tmp_path / "t.jsonl", redact=lambda event: event | {"error": event["error"] + "!"})
    trace.event(**PLACE, error="e")
    assert forwarded == [trace.read_events()[0].error] == ["e!"]


def test_it_cannot_reach_the_state(tmp_path, engine):
    def empty(event):
        for note in event.get("state_delta", {}).get("notes", []):
            note.clear()
        return event

    trace = TraceRecorder(tmp_path / "t.jsonl", redact=empty)
    assert run(trace) == {"notes": [[MARK]]}
    assert trace.read_events()[-1].state_delta == {"notes": [[]]}


@pytest.mark.parametrize("redact", [lambda event: int(str(event)), lambda event: None, lambda event: {}])
def test_a_failure_costs_the_content_and_not_the_run(tmp_path, caplog, redact):
    trace = TraceRecorder(tmp_path / "t.jsonl", redact=redact)
    assert run(trace) == {"notes": [[MARK]]}
    trace.event(**PLACE, **CONTENT, tokens=7)
    assert_hidden(trace)
    events = trace.read_events()
    assert [event.phase for event in events] == ["topology", "start", "end", "end"]
    assert (events[-1].tokens, events[-1].error) == (7, "**********")
    assert "without its content" in caplog.text
    assert MARK not in caplog.text


def test_it_must_be_a_function(tmp_path):
    with pytest.raises(TypeError, match="redact must be a function"):
        TraceRecorder(tmp_path / "t.jsonl", redact=["password"])


def test_an_instance_is_masked_in_any_key_of_an_event(trace):
    class Login(BaseModel):
        token: Annotated[str, Redacted] = MARK

    content = {"state_delta": {"login": Login()}, "questions": [{"id": "q", "value": Login()}]}
    trace.event(**PLACE, **content)
    trace.record(TraceEvent(ts="now", **PLACE, **content))
    assert [event.questions[0]["value"] for event in trace.read_events()] == [{"token": "**********"}] * 2
    assert_hidden(trace)


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_live_span_has_no_secret_in_its_error(tmp_path, collector, engine, is_marked):
    class Account(BaseModel):
        token: Annotated[str, Redacted if is_marked else None] = MARK

    def fail(state):
        raise ValueError(f"bad {state}")

    trace = None if is_marked else TraceRecorder(tmp_path / "t.jsonl", redact=replace)
    graph = GraphARC(Account, name="g", trace=trace).add_node("n", fail, writes=()).add_edge(START, "n")
    with pytest.raises(ValueError, match=MARK):
        graph.compile().invoke({})
    spans = [span.to_json() for span in collector.spans()]
    assert [("bad token=" in span, MARK in span) for span in spans] == [(True, False)] * 2


def test_a_failure_costs_none_of_the_figures(tmp_path):
    trace = TraceRecorder(tmp_path / "t.jsonl", redact=lambda event: None)
    one_node(asks_silent, Budget(max_usd=1), trace).compile().invoke({}, run_id="r")
    metrics = summarize(trace, "r")
    assert (metrics.tokens, metrics.estimated_tokens, metrics.cost_usd) == (ESTIMATE, ESTIMATE, 0.00101)
