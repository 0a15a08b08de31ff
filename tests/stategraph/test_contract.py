"""What `grapharc.compile` adds to a LangGraph program, on either engine."""

import asyncio
import operator
import threading
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, RetryPolicy, Send
from typing_extensions import TypedDict

import grapharc
from grapharc import (
    Budget,
    BudgetExceeded,
    CheckpointCollisionError,
    NodeDeadlineExceeded,
    StateTypeError,
    ThreadBusyError,
    UnknownCheckpointError,
    WritePermissionError,
)
from grapharc.checkpoint import open_saver
from grapharc.observe.replay import replay
from tests.support.graphs import assert_every_start_ends_once, endings, spend, spin

pytestmark = pytest.mark.usefixtures("engine")

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    n: int
    box: list[int]
    log: Annotated[list[str], operator.add]


def chain(*nodes, schema=State, **options):
    builder, previous = StateGraph(schema), START
    for name, node in zip("abc", nodes, strict=False):
        builder.add_node(name, node, **options).add_edge(previous, name)
        previous = name
    return builder


def count(state):
    return {"n": state.get("n", 0) + 1}


def test_it_is_a_compiled_graph_but_no_builtin_is_shadowed(engine):
    before, app = grapharc.engine_counts(), grapharc.compile(chain(count, count))
    assert isinstance(app, CompiledStateGraph)
    assert (app.invoke({}), app.last_run.engine) == ({"n": 2, "log": []}, engine)
    assert grapharc.engine_counts() == before | {engine: before[engine] + 1}
    assert "compile" not in grapharc.__all__


def test_a_compiled_graph_keeps_its_options_and_is_left_alone():
    saver = InMemorySaver()
    plain = chain(lambda state, config: {"log": config["tags"]}).compile(saver, name="mine")
    app = grapharc.compile(plain := plain.with_config(tags=["kept"]))
    assert (app.invoke({}, THREAD)["log"], app.name, app.last_run.graph) == (["kept"], "mine", "mine")
    assert plain.get_state(THREAD).values == {"log": ["kept"]}
    paused = grapharc.compile(plain, InMemorySaver(), interrupt_before=["a"])
    paused.invoke({}, THREAD)
    assert (paused.get_state(THREAD).next, plain.checkpointer, plain.interrupt_before_nodes) == (
        ("a",),
        saver,
        [],
    )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"writes": {"nobody": {"n"}}}, ValueError, "unknown nodes"),
        ({"writes": {"a": "log"}}, WritePermissionError, "for one field"),
        ({"engine": "fast"}, ValueError, "engine must be"),
        ({"on_busy": "queue"}, ValueError, "on_busy"),
        ({"checkpointr": None}, TypeError, "checkpointr"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, error, words):
    for builder in (chain(count), chain(count).compile()):
        with pytest.raises(error, match=words):
            grapharc.compile(builder, **options)


def test_a_run_that_falls_back_says_why(engine):
    app = grapharc.compile(StateGraph(dict).add_node("a", count).add_edge(START, "a"))
    assert (app.invoke({"n": 1}), app.last_run.engine) == ({"n": 2}, "langgraph")
    assert app.last_run.engine_reason == (
        "its state has no fields" if engine == "direct" else "that engine was asked for"
    )
    with pytest.raises(ValueError, match="has no fields"):
        grapharc.compile(app.builder, engine="direct").invoke({"n": 1})


@pytest.mark.parametrize(("isolate", "expected"), [(False, [0, 1, 2, 3]), (True, [0])])
def test_state_is_shared_unless_it_is_isolated(isolate, expected):
    builder = chain(lambda state: state["box"].append(1), lambda state: None)
    builder.add_conditional_edges("a", lambda state: state["box"].append(2) or END)
    given, seen = {"box": [0]}, []
    builder.add_node("c", lambda state: seen.extend(state["box"])).add_edge("b", "c")
    for place, chunk in enumerate(
        grapharc.compile(builder, isolate=isolate).stream(given, stream_mode=["values", "updates"])
    ):
        if place == 1:
            given["box"].append(3)
        if chunk[0] == "values" and isolate:
            chunk[1]["box"].append(4)
    assert seen == expected


def test_an_isolated_write_is_out_of_its_nodes_reach():
    held = [0]
    for write in (lambda state: {"box": held}, lambda state: Command(update={"box": held})):
        app = grapharc.compile(chain(write, lambda state: held.append(1)), isolate=True)
        assert app.invoke({})["box"] == held[:-1]


@pytest.mark.parametrize(
    "form", [dict, lambda update: Command(update=update), lambda update: [Command(update=update)]]
)
def test_declared_writes_are_checked_and_other_nodes_are_not(form):
    def run(update):
        builder = chain(lambda state: form(update), lambda state: {"box": "anything", "stray": 1})
        return grapharc.compile(builder, writes={"a": {"n", "log"}}).invoke({})

    assert run({"n": "5", "log": ["x"]}) == {"n": 5, "log": ["x"], "box": "anything"}
    for update in ({"box": []}, {"stray": 1}):
        with pytest.raises(WritePermissionError, match="node 'a' wrote undeclared"):
            run(update)
    with pytest.raises(StateTypeError, match="node 'a' wrote 'n'"):
        run({"n": "five"})


def test_an_edit_as_a_node_is_held_to_its_writes():
    app = grapharc.compile(chain(count, count), InMemorySaver(), writes={"a": {"n"}})
    app.invoke({}, THREAD)
    with pytest.raises(WritePermissionError):
        app.update_state(THREAD, {"box": []}, as_node="a")
    app.update_state(THREAD, {"box": "anything"}, as_node="b")
    assert app.get_state(THREAD).values["box"] == "anything"


def test_each_limit_stops_a_run_and_no_retry_gets_around_it():
    retry = RetryPolicy(initial_interval=60, retry_on=Exception)
    loop = chain(count, retry_policy=retry).add_edge("a", "a")
    with pytest.raises(BudgetExceeded, match=r"max_iterations reached \(3/3\)"):
        grapharc.compile(loop, budget=Budget(max_iterations=3)).invoke({})
    app = grapharc.compile(chain(lambda state: spend(10) and None, retry_policy=retry))
    with pytest.raises(BudgetExceeded, match="max_tokens"):
        app.invoke({}, budget=Budget(max_tokens=5))
    for builder in (chain(spin), chain(count).add_conditional_edges("a", spin)):
        with pytest.raises(NodeDeadlineExceeded):
            grapharc.compile(builder, budget=Budget(max_seconds=0.2)).invoke({})


def test_the_trace_has_every_node_of_a_subgraph_and_replays(trace, engine):
    child = chain(lambda state: spend(7) and {"n": 1}).compile()
    builder = chain(child, lambda state: [Command(update={"log": ["x"]}), Command(update={"log": ["y"]})])
    before, app = grapharc.engine_counts(), grapharc.compile(builder, trace=trace.path)
    assert app.invoke({}) == {"n": 1, "log": ["x", "y"]}
    assert [(event.node, event.tokens) for event in endings(trace)] == [("a/a", 7), ("a", 0), ("b", 0)]
    assert (app.last_run.meter.tokens, app.last_run.meter.iterations) == (7, 3)
    assert grapharc.engine_counts()[engine] == before[engine] + 2
    assert replay(trace, app.last_run.run_id).replay_state(reducers={"log": operator.add}) == {
        "n": 1,
        "log": ["x", "y"],
    }
    assert_every_start_ends_once(trace)


def test_a_command_for_the_parent_ends_both_nodes_on_the_trace(trace):
    child = chain(lambda state: Command(graph=Command.PARENT, update={"n": 5}, goto="other")).compile()
    builder = chain(child).add_node("other", count)
    assert grapharc.compile(builder, trace=trace).invoke({})["n"] == 6
    assert [(event.node, event.phase) for event in endings(trace)] == [
        ("a/a", "end"),
        ("a", "end"),
        ("other", "end"),
    ]


def test_one_run_at_a_time_has_a_thread(saver):
    def wait(state):
        began.set()
        assert go_on.wait(60)
        return count(state)

    began, go_on = threading.Event(), threading.Event()
    app = grapharc.compile(chain(wait), saver)
    runs = [threading.Thread(target=app.invoke, args=({}, THREAD)) for _ in range(3)]
    for run in runs:
        run.start()
    assert began.wait(60)
    with pytest.raises(ThreadBusyError):
        app.invoke({}, THREAD, on_busy="reject")
    go_on.set()
    for run in runs:
        run.join()
    assert app.get_state(THREAD).values["n"] == 3


def test_an_unknown_checkpoint_is_an_error(saver):
    app = grapharc.compile(chain(count), saver)
    app.invoke({}, THREAD)
    lost = {"configurable": {"thread_id": "t", "checkpoint_id": "1f000000-0000-6000-8000-000000000000"}}
    for call in (lambda: app.invoke({}, lost), lambda: app.update_state(lost, {"n": 9})):
        with pytest.raises(UnknownCheckpointError):
            call()
    assert app.get_state(THREAD).values["n"] == 1


def test_our_saver_stores_a_message_that_was_edited_in_place(tmp_path):
    def edit(state):
        state["messages"][0].content = "edited " * 100
        return {"messages": [AIMessage("done")]}

    builder = chain(lambda state: {"messages": [AIMessage("draft " * 100)]}, edit, schema=MessagesState)
    with open_saver(tmp_path / "threads.db") as saver:
        app = grapharc.compile(builder, saver)
        result = app.invoke({"messages": []}, THREAD, durability="sync")
        firsts = [one.values["messages"][0].content[:5] for one in list(app.get_state_history(THREAD))[:2]]
        assert (app.get_state(THREAD).values, firsts) == (result, ["edite", "draft"])


@pytest.mark.parametrize("is_ours", [False, True])
def test_a_sub_agent_on_its_parents_thread_never_succeeds_emptily(is_ours):
    saver = InMemorySaver()
    child = grapharc.compile(chain(count), saver) if is_ours else chain(count).compile(saver)
    builder = StateGraph(State).add_node("ask", lambda n: {"log": [str(child.invoke({"n": n}, THREAD)["n"])]})
    app = grapharc.compile(
        builder.add_conditional_edges(START, lambda state: [Send("ask", 1), Send("ask", 5)]), saver
    )
    if is_ours:
        assert app.invoke({}, THREAD)["log"] == ["2", "6"]
        assert len(list(app.get_state_history(THREAD))) == 3
    else:
        with pytest.raises(CheckpointCollisionError):
            app.invoke({}, THREAD)


def test_under_a_plain_parent_it_keeps_its_own_budget_and_trace(trace):
    child = grapharc.compile(chain(count, count), budget=Budget(max_iterations=1), trace=trace)
    with pytest.raises(BudgetExceeded):
        asyncio.run(chain(child).compile().ainvoke({}))
    assert [(event.node, event.phase) for event in endings(trace)] == [("a", "end"), ("b", "error")]
