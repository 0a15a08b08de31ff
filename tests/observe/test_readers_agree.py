"""What holds for all readers of a trace at once."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from grapharc import observe
from tests.support.events import Memory, event, topology
from tests.support.graphs import chain, fail
from tests.support.processes import run_python


def token_totals(trace):
    return {
        observe.summarize(trace, "r").tokens,
        observe.replay(trace, "r").tokens,
        observe.attribute(trace, "r").tokens,
        observe.attribute_thread(trace, "t").tokens,
        sum(entry.tokens for entry in observe.by_node(trace)),
        sum(observe.tokens_by_model(trace).values()),
        observe.to_spans(trace, "r")[0].attributes["grapharc.tokens"],
    }


@pytest.mark.parametrize("running", ["worker", "other"])
def test_late_spending_counts_once_while_another_node_runs(running):
    trace = Memory(
        event("worker", "start", 1),
        event("worker", "error", 1, tokens=1, cost_usd=0.1, model="m", error="abandoned"),
        event(running, "start", 2),
        event("worker", "late", 3, tokens=10, cost_usd=0.2, model="m"),
        event(running, "interrupt", 2, tokens=100, cost_usd=0.4, model="m"),
    )
    assert token_totals(trace) == {111}
    cost = observe.attribute(trace, "r")
    assert cost.cost_usd == observe.replay(trace, "r").recorded_cost_usd == 0.7
    assert cost.errors == observe.summarize(trace, "r").errors == 1
    assert cost.executions == 0


def test_ten_thousand_workers():
    steps = range(1, 10_001)
    events = [
        topology(nodes=["split", "w"], fanout_sources=["split"]),
        *(event("w", "start", step) for step in steps),
        *(event("w:model", "model", 10_000 + step) for step in steps),
        *(event("w", "end", step, tokens=1, model="m") for step in reversed(steps)),
    ]
    trace = Memory(*events)
    assert token_totals(trace) == {10_000}
    assert "class n1 done" in observe.to_mermaid(trace, "r")
    diff = observe.diff_runs(observe.replay(trace, "r"), observe.replay(Memory(*events[:-1]), "r"))
    assert [(op.op, len(op.a_nodes)) for op in diff.path_ops] == [("equal", 9_999), ("delete", 1)]


@pytest.mark.parametrize(
    ("name", "arguments", "read"),
    [
        *((name, ["r"], "r") for name in ("summarize", "to_mermaid", "replay", "attribute", "export_run")),
        *((name, ["t"], None) for name in ("replay_thread", "attribute_thread")),
        *((name, [], None) for name in ("by_node", "tokens_by_model")),
    ],
)
def test_a_call_reads_its_recorder_once(name, arguments, read):
    trace = Memory(event("n", "end"), event("n", "end", run_id="s"))
    getattr(observe, name)(trace, *arguments)
    assert trace.reads == [read]


@pytest.mark.parametrize(("last", "reason"), [(7, "7"), (None, None)])
def test_the_last_termination_reason_counts(last, reason):
    trace = Memory(*(event("n", "end", state_delta={"termination_reason": each}) for each in ("first", last)))
    assert observe.summarize(trace, "r").termination_reason == reason
    assert observe.replay(trace, "r").termination_reason == reason


def test_an_unknown_run_has_no_summary():
    assert observe.summarize(Memory(), "r") is None


def test_ctrl_c_is_an_error(recorder):
    with pytest.raises(KeyboardInterrupt):
        chain(fail(KeyboardInterrupt()), trace=recorder).compile().invoke({}, run_id="r")
    assert observe.summarize(recorder, "r").errors == 1


def test_an_interrupt_is_no_error(recorder):
    graph = chain(lambda state: {"box": interrupt("?")}, trace=recorder)
    graph.compile(checkpointer=InMemorySaver()).invoke({}, run_id="r", thread_id="t")
    assert observe.summarize(recorder, "r").errors == 0
    assert observe.replay(recorder, "r").executions[0].interrupted


def test_imports_stay_light():
    script = """
import sys
import grapharc.observe.metrics
from grapharc.observe.replay import ReplayError
assert not {f"grapharc.observe.{name}" for name in ("cost", "otel", "_diff")} & sys.modules.keys()
from grapharc.observe import *
assert not {"langgraph", "langchain_core", "opentelemetry"} & sys.modules.keys()
assert grapharc.observe.replay is sys.modules["grapharc.observe.replay"].replay
"""
    run_python(script)
