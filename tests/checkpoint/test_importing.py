"""The threads of LangGraph's own savers come over whole."""

import shutil
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import ormsgpack
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from pydantic import BaseModel, SecretStr

from grapharc import START, Command, GraphARC, Send, interrupt
from grapharc.checkpoint import StoredClassError, StoreError
from tests.checkpoint.test_pruning import Deltas
from tests.support import stored_thread
from tests.support.graphs import State, chain
from tests.support.savers import chat_graph, on, put, sql, talk, values_of
from tests.support.stored_values import Colour, Frozen, Point


class Line(BaseModel):
    colour: Colour | None = None
    at: datetime


class Order(BaseModel):
    lines: list[Line]


BOX = {
    "order": Order(lines=[Line(at=datetime(2027, 1, 1, tzinfo=UTC))]),
    "others": [Frozen(1), Point(1), SecretStr("s"), {1, 2}, AIMessage("hi", id="1"), b"\0"],
}


@contextmanager
def stock(source, serde=None):
    kind = PostgresSaver if "://" in str(source) else SqliteSaver
    with kind.from_conn_string(str(source)) as saver:
        saver.serde = serde or JsonPlusSerializer()
        saver.setup()
        yield saver


def approval(saver, ran):
    child = chain(
        lambda state: ran.append("child"), lambda state: {"log": [interrupt(BOX["order"])]}
    ).compile()
    graph = GraphARC(State, name="g").add_node("fill", lambda state: {"box": BOX}, writes={"box"})
    graph.add_subgraph("ask", child, writes={"log"}).add_edge(START, "fill").add_edge("fill", "ask")
    graph.add_node("work", lambda order: ran.append(type(order).__name__), writes=())
    return graph.add_fanout_edge("fill", lambda state: [Send("work", BOX["order"])]).compile(saver)


def history(graph, thread_id):
    return [
        one._replace(config=None, tasks=[task[:5] for task in one.tasks])
        for one in graph.get_state_history(thread_id)
    ]


def test_history_and_paused_threads_come_over_without_their_classes(target, tmp_path, opened, monkeypatch):
    ran, delta = [], StateGraph(Deltas).add_node("a", lambda state: {"rare": ["a"]}).add_edge(START, "a")
    with stock(target) as source:
        approval(source, ran).invoke({}, thread_id="paused")
        talk(chat_graph(source), 5, "chat")
        for _ in range(9):
            delta.compile(source).invoke({"rare": ["in"]}, on("delta"))
        expected = history(approval(source, ran), "paused"), history(chat_graph(source), "chat")
    before = [(file.name, file.read_bytes()) for file in tmp_path.glob("threads.db*")]

    saver = opened(tmp_path / "ours.db")
    with monkeypatch.context() as without:
        for name in (Order.__module__, Point.__module__):
            without.delitem(sys.modules, name)
        report = saver.import_threads(target)
        shown = saver.show_thread("paused")
    assert (report.imported, report.skipped, report.failed) == (["chat", "delta", "paused"], [], {})
    assert [(file.name, file.read_bytes()) for file in tmp_path.glob("threads.db*")] == before
    assert (shown.status, shown.values["box"]["order"]["__class__"]) == (
        "paused",
        f"{Order.__module__}.Order",
    )

    assert (history(approval(saver, ran), "paused"), history(chat_graph(saver), "chat")) == expected
    result = approval(saver, ran).invoke(Command(resume="yes"), thread_id="paused")
    assert (result["box"], result["log"], sorted(ran)) == (BOX, ["yes"], ["Order", "child"])
    assert delta.compile(saver).invoke({"rare": []}, on("delta"))["rare"] == ["in", "a"] * 9 + ["a"]
    assert saver.import_threads(target).skipped == report.imported
    assert values_of(saver, on("paused"))["log"] == ["yes"]


def test_a_half_finished_thread_of_the_original_resumes(tmp_path, target, opened):
    source = shutil.copy(Path(__file__).parents[1] / "savers/fixtures/half_finished_0.1.7.sqlite", tmp_path)
    (saver := opened(target)).import_threads(source)
    assert saver.list_threads()[0].status == "failed"
    result = stored_thread.build(saver, ran := [], broken=False).invoke(None, thread_id="t")
    assert (ran, result["notes"]) == (stored_thread.RESUMED["ran"], stored_thread.RESUMED["notes"])


def test_a_thread_that_cannot_be_read_is_reported_and_left_out(path, tmp_path, opened):
    encrypted = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    for thread, serde in (
        ("plain", None),
        ("encrypted", encrypted),
        ("pickled", JsonPlusSerializer(pickle_fallback=True)),
    ):
        with stock(path, serde) as source:
            put(source, put(source, on(thread), n=1), n=range(2) if thread == "pickled" else 2)
    saver = opened(tmp_path / "ours.db")
    report = saver.import_threads(path)
    assert (report.imported, [thread.thread_id for thread in saver.list_threads()]) == (["plain"], ["plain"])
    assert report.failed == {
        "encrypted": "it is encrypted, and no cipher was given",
        "pickled": "it has a value in the form 'pickle', which is never loaded",
    }
    assert saver.import_threads(path, cipher=encrypted.cipher).imported == ["encrypted"]


def test_a_stored_call_of_a_function_is_never_made(path, tmp_path, opened):
    with stock(path) as source:
        put(source, value=ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")])))
    (saver := opened(tmp_path / "ours.db")).import_threads(path)
    with pytest.raises(StoredClassError, match=r"os\.mkdir"):
        values_of(saver)
    assert not (tmp_path / "made").exists()


def test_a_source_that_is_no_stock_store(path, tmp_path, opened):
    sql(path, "CREATE TABLE notes (text)")
    for source in (path, tmp_path / "missing.db"):
        with pytest.raises(StoreError, match="as a store of LangGraph's SqliteSaver"):
            opened(tmp_path / "ours.db").import_threads(source)
    assert not (tmp_path / "missing.db").exists()
