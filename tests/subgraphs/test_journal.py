"""The record of a child's writes, as it is stored and read back."""

import operator
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import AnyUrl, BaseModel

from grapharc import END, START, GraphARC, GraphARCState
from tests.support.graphs import State, chain
from tests.support.paused_subgraph import RESUMED, build, start, summary_of

pytestmark = pytest.mark.usefixtures("engine")

# Made by release 0.2.0, with `paused_subgraph.py DATABASE`.
RELEASED = Path(__file__).parents[1] / "savers" / "fixtures" / "paused_subgraph_0.2.0.sqlite"


@pytest.fixture
def connection(tmp_path):
    with closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False)) as connection:
        yield connection


def resumed(saver, **command):
    return summary_of(build(saver).invoke(Command(resume="yes", **command), thread_id="t"))


def hosting(child, schema=State, strict=False, **options):
    parent = GraphARC(schema, name="parent", strict=strict).add_edge(START, "sub")
    return parent.add_subgraph("sub", child, writes=schema.model_fields, **options)


def test_a_thread_that_the_last_release_paused_resumes(tmp_path):
    with closing(sqlite3.connect(shutil.copy(RELEASED, tmp_path), check_same_thread=False)) as connection:
        assert resumed(SqliteSaver(connection)) == RESUMED


def test_a_child_whose_earlier_checkpoints_were_deleted_resumes(connection):
    start(build(saver := SqliteSaver(connection)))
    connection.execute(
        "DELETE FROM checkpoints WHERE checkpoint_id NOT IN"
        " (SELECT max(checkpoint_id) FROM checkpoints GROUP BY checkpoint_ns)"
    )
    assert resumed(saver) == RESUMED


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_update_that_comes_with_the_answer_does_not_change_what_the_child_wrote(saver, durability):
    start(build(saver), durability=durability)
    result = resumed(saver, update={"notes": ["planned"], "total": 16})
    assert result == RESUMED | {"notes": ["in", "planned", "planned"], "total": 31}


def test_an_edit_of_the_paused_child_is_one_of_its_writes(saver):
    start(graph := build(saver))
    paused = graph.get_state("t", subgraphs=True).tasks[-1].state
    graph.inner.update_state(paused.config, {"recent": ["planned"]}, as_node="draft")
    graph.invoke(None, thread_id="t")
    assert resumed(saver) == RESUMED | {"recent": ["audited", "planned", "planned", "yes"]}


def test_a_fork_and_an_edit_of_the_parent_begin_the_record_anew(saver):
    start(graph := build(saver))
    paused = graph.get_state("t").config["configurable"]["checkpoint_id"]
    assert resumed(saver) == RESUMED
    graph.invoke(None, thread_id="t", checkpoint_id=paused)
    graph.update_state("t", {"total": 16}, as_node=START)
    graph.invoke(None, thread_id="t")
    assert resumed(saver) == RESUMED | {"total": 31}


def test_a_child_that_finished_before_its_parent_failed_hands_on_its_writes(saver):
    class Outage(BaseException):
        pass

    def reduce(old, new):
        if failures and failures.pop():
            raise Outage
        return [*old, new]

    class Items(GraphARCState):
        log: Annotated[list[str], reduce] = []

    class Single(GraphARCState):
        log: Annotated[str, operator.add] = ""

    failures, ran = [True], []
    child = chain(lambda state: ran.append("a") or {"log": "a"}, lambda state: {"log": "b"}, schema=Single)
    graph = hosting(child.compile(), Items, input=lambda state: {}).compile(saver)
    with pytest.raises(Outage):
        graph.invoke({}, thread_id="t")
    assert (graph.invoke(None, thread_id="t")["log"], ran) == (["a", "b"], ["a"])


def test_a_retry_after_a_pause_hands_on_one_attempt(saver):
    def flaky(state):
        answer = interrupt("?") if not attempts else "again"
        attempts.append(answer)
        if len(attempts) == 1:
            raise ConnectionError
        return {"log": [answer]}

    attempts, policy = [], RetryPolicy(initial_interval=0, jitter=False)
    graph = hosting(chain(lambda state: {"log": ["a"]}, flaky).compile(), retry_policy=policy).compile(saver)
    graph.invoke({"log": ["in"]}, thread_id="t")
    assert graph.invoke(Command(resume="yes"), thread_id="t")["log"] == ["in", "a", "again"]


class Source(BaseModel):
    url: AnyUrl


class Cited(GraphARCState):
    sources: Annotated[tuple[Source, ...], operator.add] = ()


def test_strict_writes_keep_their_types_across_a_pause(saver):
    source = Source(url="https://example.com/")
    child = chain(
        lambda state: {"sources": (source,)}, lambda state: interrupt("?"), schema=Cited, strict=True
    )
    graph = hosting(child.compile(), Cited, strict=True).compile(saver)
    graph.invoke({}, thread_id="t")
    [question] = graph.get_state("t").interrupts
    assert graph.invoke(Command(resume={question.id: None}), thread_id="t")["sources"] == (source,)


def test_nobody_is_shown_the_record(driver):
    graph = build(InMemorySaver())
    start(graph)
    modes = ["values", "updates", "debug", "checkpoints", "tasks"]
    paused = graph.get_state("t", subgraphs=True)
    chunks = driver.stream(graph, Command(resume="yes"), thread_id="t", stream_mode=modes, subgraphs=True)
    assert "planned" in repr(paused.tasks[-1].state.values)
    assert "__grapharc_journal" not in repr([paused, chunks, graph.get_graph(xray=True)])


def test_the_store_grows_with_what_was_written(connection):
    class Latest(GraphARCState):
        n: int = 0
        text: Annotated[str, lambda old, new: new] = ""

    def stored(steps):
        child = chain(lambda state: {"n": state.n + 1, "text": "x" * 1000}, schema=Latest)
        child.add_conditional_edge("a", lambda state: state.n < steps, {True: "a", False: END})
        hosting(child.compile(), Latest).compile(SqliteSaver(connection)).invoke({}, thread_id=str(steps))
        query = "SELECT sum(length(checkpoint)) FROM checkpoints WHERE thread_id = ?"
        return connection.execute(query, [str(steps)]).fetchone()[0]

    assert stored(40) < 2.1 * stored(20)


def test_plain_langgraph_reads_the_thread_and_goes_past_the_childs_breakpoint(saver):
    first, second = (lambda state: {"n": 1, "log": ["a"]}), (lambda state: {"log": ["b"]})
    hosting(chain(first, second).compile(interrupt_before=["b"])).compile(saver).invoke({}, thread_id="t")
    child = StateGraph(State).add_sequence([("a", first), ("b", second)]).add_edge(START, "a")
    plain = StateGraph(State).add_node("sub", child.compile(interrupt_before=["b"])).add_edge(START, "sub")
    plain, config = plain.compile(saver), {"configurable": {"thread_id": "t"}}
    assert plain.get_state(config, subgraphs=True).tasks[0].state.values == {"n": 1, "log": ["a"]}
    assert plain.invoke(None, config) == {"n": 1, "log": ["a", "b"]}
