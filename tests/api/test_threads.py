"""Checkpoints, and the parts of `inner` that code written for 0.1.7 relies on."""

import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command
from pydantic import BaseModel

from grapharc import GraphARCState, WritePermissionError
from grapharc.runtime.graph import END, MissingRunContextError
from tests.support.graphs import chain, fan_out, idle


def count(state):
    return {"n": state.n + 1, "log": [str(state.n)]}


def test_history_and_new_input_on_a_thread(saver):
    graph = chain(count, count).compile(saver)
    graph.invoke({}, thread_id="t")
    history = list(graph.get_state_history("t"))
    assert [(snapshot.metadata["step"], snapshot.next) for snapshot in history] == [
        (2, ()),
        (1, ("b",)),
        (0, ("a",)),
        (-1, ("__start__",)),
    ]
    middle = history[1].config["configurable"]["checkpoint_id"]
    assert graph.get_state("t", checkpoint_id=middle).values == {"n": 1, "log": ["0"]}
    assert [
        s.metadata["step"] for s in graph.get_state_history("t", before_checkpoint_id=middle, limit=1)
    ] == [0]
    assert [s.next for s in graph.get_state_history("t", filter={"step": 1})] == [("b",)]
    assert graph.invoke({"n": 10}, thread_id="t") == {"n": 12, "log": ["0", "1", "10", "11"]}
    assert graph.get_state("unknown").values == {}


def test_a_resume_runs_only_what_did_not_finish(saver):
    calls = []

    def worker(name):
        calls.append(name)
        if calls.count(name) == 1 and name == "flaky":
            raise ConnectionError
        return {"log": [name]}

    graph = fan_out(worker, ["steady", "flaky"]).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, thread_id="t")
    assert graph.invoke(None, thread_id="t")["log"] == ["steady", "flaky"]
    assert sorted(calls) == ["flaky", "flaky", "steady"]


def test_update_state(saver):
    graph = chain(count, count, writes=["n", "log"]).compile(saver)
    graph.invoke({}, thread_id="t")
    with pytest.raises(
        WritePermissionError, match=r"update_state\(as_node='a'\) wrote undeclared fields \['box'\]"
    ):
        graph.update_state("t", {"box": 1}, as_node="a")
    with pytest.raises(InvalidUpdateError):
        graph.update_state("t", {"n": 1}, as_node="ghost")
    graph.update_state("t", {"n": "7", "log": ["edit"]}, as_node="a")
    assert graph.invoke(None, thread_id="t") == {"n": 8, "log": ["0", "1", "edit", "7"]}


def test_update_state_branches_from_an_earlier_checkpoint(saver):
    graph = chain(count, count).compile(saver)
    graph.invoke({}, thread_id="t")
    earlier = list(graph.get_state_history("t"))[1].config["configurable"]["checkpoint_id"]
    graph.update_state("t", {"n": 50}, checkpoint_id=earlier)
    assert graph.invoke(None, thread_id="t") == {"n": 51, "log": ["0", "50"]}


def test_the_async_twins_with_an_async_saver(run_async, tmp_path):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            graph = chain(count).compile(saver)
            await graph.ainvoke({}, thread_id="t")
            await graph.aupdate_state("t", {"n": 5})
            return (await graph.aget_state("t")).values, [
                s.values.get("n") async for s in graph.aget_state_history("t")
            ]

    assert run_async(main()) == ({"n": 5, "log": ["0"]}, [5, 1, None, None])


def test_without_a_checkpointer():
    graph = chain(idle).compile()
    history = graph.get_state_history("t")
    for call in (lambda: graph.get_state("t"), lambda: next(history), lambda: graph.update_state("t", {})):
        with pytest.raises(ValueError, match="No checkpointer set"):
            call()


class Job(BaseModel):
    done: bool = False


def test_a_nested_model_survives(saver):
    class Jobs(GraphARCState):
        job: Job | None = None

    graph = chain(lambda state: {"job": {"done": True}}, schema=Jobs).compile(saver)
    graph.invoke({}, thread_id="t")
    assert graph.get_state("t").values == {"job": Job(done=True)}


def test_inner_can_be_drawn_but_not_run():
    inner = chain(idle).add_conditional_edge("a", idle, {"done": END}).compile().inner
    assert "a -. &nbsp;done&nbsp; .-> __end__" in inner.get_graph().draw_mermaid()
    with pytest.raises(MissingRunContextError, match=r"node 'a'.*bypass budgets"):
        inner.invoke({})


def test_a_gated_node_can_be_skipped_through_its_writers(saver):
    builder = chain(count, count).add_node("z", count, writes=["n", "log"])
    graph = builder.add_conditional_edge("b", lambda state: state.n, {1: "z"}).compile(saver)
    assert list(graph.stream({}, thread_id="t", interrupt_before=["b"]))[-1] == {"__interrupt__": ()}

    snapshot, pairs = graph.get_state("t"), []
    configurable = {
        "thread_id": "t",
        "__pregel_task_id": snapshot.tasks[0].id,
        "__pregel_send": pairs.extend,
        "__pregel_read": lambda select, fresh=False: {
            k: v for k, v in snapshot.values.items() if k in select
        },
    }
    for writer in graph.inner.nodes["b"].flat_writers:
        writer.invoke({}, {"configurable": configurable})
    saver.put_writes(snapshot.config, pairs, snapshot.tasks[0].id)

    resume = Command(update=graph._checked_values({"log": ("skipped",)}, None))
    assert graph.invoke(resume, thread_id="t") == {"n": 2, "log": ["0", "skipped", "1"]}


def test_closing_a_stream_on_a_checkpoint_keeps_the_step_and_starts_no_other(saver):
    graph = chain(count, count).compile(saver)
    chunks = graph.stream({}, thread_id="t", stream_mode=["updates", "checkpoints"])
    next(chunk for mode, chunk in chunks if mode == "checkpoints" and chunk["next"] == ["b"])
    chunks.close()
    assert (graph.get_state("t").values["n"], graph.last_run.meter.iterations) == (1, 1)
