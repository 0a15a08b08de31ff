"""Edits on the trace, and the name of a run on its checkpoints."""

from datetime import datetime, timedelta
from operator import add

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, StateUpdate, interrupt

from grapharc.observe import (
    TraceRecorder,
    attribute_thread,
    by_node,
    diff_trace,
    format_replay,
    node_states,
    replay,
    replay_thread,
    summarize,
    to_mermaid,
    to_spans,
)
from tests.support.audited import compiled, say

NODES = {"draft": lambda state: {"payee": "baker", "log": ["draft"]}, "pay": say("paid")}
THREAD = {"configurable": {"thread_id": "t"}}


def test_an_edit_joins_the_run_that_it_edits_and_moves_no_number(thread_of, trace):
    thread = thread_of(NODES, trace, interrupt_before=["pay"])
    thread.invoke({})
    before = trace.thread_summary("t")
    thread.edit({"payee": "miller"})
    made = thread.edit({"log": ["checked"]}, as_node="draft", actor="ada")
    with pytest.raises(InvalidUpdateError):
        thread.edit({"payee": "nobody"}, as_node="unknown")
    assert trace.thread_summary("t") == before
    thread.invoke(None)

    first, second = thread.events("edit")
    assert (first.node, first.state_delta, first.actor) == ("update_state", {"payee": "miller"}, None)
    assert (second.node, second.state_delta, second.actor) == ("draft", {"log": ["checked"]}, "ada")
    assert second.checkpoint_id == made["configurable"]["checkpoint_id"]
    edited, resumed = replay_thread(trace, "t")
    assert trace.run_ids() == [edited.run_id, resumed.run_id]
    assert (edited.edits, edited.attempts, edited.actor, resumed.attempts) == (
        [first, second],
        [1],
        None,
        [2],
    )
    assert edited.replay_state(reducers={"log": add}) == {"payee": "miller", "log": ["draft", "checked"]}
    assert edited.replay_state(upto=0) == {}
    assert "edit draft by ada\n        log = ['checked']" in format_replay(edited)


def test_the_edit_in_a_command_comes_before_the_nodes_of_its_run(thread_of, trace):
    thread = thread_of(NODES, trace)
    thread.invoke({})
    thread.invoke(Command(update={"payee": "miller", "log": ["again"]}, goto="pay"), actor="ada")
    run = replay_thread(trace, "t")[1]
    assert [event.phase for event in run.events] == ["topology", "edit", "start", "end"]
    assert [(edit.node, edit.goto, edit.actor) for edit in run.edits] == [("Command", ["pay"], "ada")]
    assert run.replay_state(reducers={"log": add}) == {"payee": "miller", "log": ["again", "paid"]}


def test_an_edit_of_a_new_thread_is_no_run(thread_of, trace):
    thread = thread_of(NODES, trace)
    thread.edit({"payee": "miller"}, as_node="draft")
    assert (trace.run_ids(), trace.thread_summary("t")) == ([], (0, 0))
    thread.invoke(None)
    [run] = replay_thread(trace, "t")
    assert (trace.run_ids(), run.attempts) == ([run.run_id], [1])
    assert run.replay_state() == {"payee": "miller", "log": ["paid"]}


def test_each_update_of_a_bulk_edit_has_an_event(kind, trace, either_driver):
    graph = compiled(kind, NODES, trace, InMemorySaver())
    graph = graph.as_runnable() if kind == "GraphARC" else graph
    steps = [
        [StateUpdate({"payee": "a"}, "draft")],
        [StateUpdate({"log": ["b"]}, "pay")],
        [(None, "__end__")],
    ]
    either_driver.finish(
        getattr(graph, f"{either_driver.prefix}bulk_update_state")(THREAD, steps, actor="ada")
    )
    graph.update_state({"configurable": {"thread_id": "t", "actor": "bob"}}, {"payee": "c"}, "draft")
    assert [(event.node, event.state_delta, event.actor) for event in trace.read_events()] == [
        ("draft", {"payee": "a"}, "ada"),
        ("pay", {"log": ["b"]}, "ada"),
        ("__end__", {}, "ada"),
        ("draft", {"payee": "c"}, "bob"),
    ]


def test_an_edit_of_a_subgraph_is_recorded_once_and_is_not_the_parents_state(engine, kind, trace):
    child = compiled(kind, {"draft": say("x"), "review": lambda state: {"log": [interrupt("?")]}}, trace)
    graph = compiled(kind, {"sub": child}, trace, InMemorySaver())
    graph = graph.as_runnable() if kind == "GraphARC" else graph
    graph.invoke({}, THREAD)
    inside = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.update_state(inside, {"payee": "miller"}, actor="ada")
    [run] = replay_thread(trace, "t")
    [edit] = run.edits
    assert (edit.run_id, edit.checkpoint_ns) == (run.run_id, inside["configurable"]["checkpoint_ns"])
    assert run.replay_state() == {}


def test_a_saver_that_a_host_lends_has_its_edits_and_answers_recorded(kind, trace):
    graph = compiled(kind, {"review": lambda state: {"log": [interrupt("?")]}}, trace)
    graph = graph.as_runnable() if kind == "GraphARC" else graph
    config = {"configurable": {"thread_id": "t", "__pregel_checkpointer": InMemorySaver(), "actor": "ada"}}
    graph.invoke({}, config)
    graph.invoke(Command(resume="yes"), config)
    graph.update_state(config, {"payee": "miller"})
    _, resumed = replay_thread(trace, "t")
    assert resumed.executions[0].answers[0]["value"] == "yes"
    assert [(edit.run_id, edit.actor) for edit in resumed.edits] == [(resumed.run_id, "ada")]


def test_the_readers_find_no_work_in_the_new_events(audited, tmp_path):
    graph = compiled("GraphARC", NODES, audited, InMemorySaver())
    for run_id in "ab":
        graph.invoke({"termination_reason": "given"}, run_id=run_id)
    graph.update_state("a", {"payee": "miller"}, as_node="pay")
    full, bare = TraceRecorder(tmp_path / "full"), TraceRecorder(tmp_path / "bare")
    for event in audited.read_events():
        if event.phase == "edit":
            event.ts = (datetime.fromisoformat(event.ts) + timedelta(days=1)).isoformat()
        elif event.phase == "run_end":
            event.ts = bare.read_events()[-1].ts
        elif event.phase != "run_start":
            bare.record(event)
        full.record(event)

    def readings(trace):
        run = replay(trace, "a")
        return [
            summarize(trace, "a").model_dump(exclude={"events", "per_phase"}),
            (attribute_thread(trace, "a"), by_node(trace), node_states(run.events), trace.run_ids()),
            (to_mermaid(trace, "a"), run.path, run.wall_ms, run.orphan_sub_events),
            [(span.name, span.start_unix_nano, span.end_unix_nano) for span in to_spans(run)],
        ]

    assert readings(full) == readings(bare)
    assert diff_trace(full, "a", "b").state_changes == {"payee": ["miller", "baker"]}


def test_each_checkpoint_names_the_run_that_wrote_it(engine, kind, trace, saver):
    child = compiled(kind, {"inner": say("x")})
    graph = compiled(kind, {"sub": child, "pay": say("paid")}, trace, saver, interrupt_before=["pay"])
    graph.invoke({}, config=THREAD)
    graph.invoke(None, config=THREAD)
    first, second = trace.run_ids()
    names = [
        one.metadata["run_id"] for one in sorted(saver.list(THREAD), key=lambda one: one.checkpoint["id"])
    ]
    assert names == [first] * 6 + [second]


@pytest.mark.parametrize("place", ["metadata", "configurable"])
def test_a_callers_own_run_id_stays_in_the_metadata(engine, kind, trace, place):
    graph, config = compiled(kind, NODES, trace, saver := InMemorySaver()), {"metadata": {}, **THREAD}
    graph.invoke({}, config=config | {place: config[place] | {"run_id": "host"}})
    metadata = saver.get_tuple(THREAD).metadata
    assert (metadata["run_id"], metadata["grapharc_run_id"]) == ("host", *trace.run_ids())


def test_a_run_id_that_is_used_again_still_takes_new_input(engine):
    graph = compiled("GraphARC", NODES, None, InMemorySaver())
    for _ in range(2):
        result = graph.invoke({"log": ["in"]}, run_id="r")
    assert result["log"] == ["in", "draft", "paid"] * 2
    assert graph.get_state("r").metadata["run_id"] == "r"
