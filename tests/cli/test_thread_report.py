"""`grapharc report` finds the other runs of a thread."""

from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.audited import compiled


@pytest.mark.parametrize("thread", ["t", 'é "/\n', "—"])
def test_the_page_has_the_whole_thread_and_no_other(cli, trace, thread):
    graph = compiled(
        "GraphARC", {"review": lambda state: {"log": [interrupt("refund?")]}}, trace, InMemorySaver()
    )
    graph.invoke({}, thread_id=thread, run_id="first")
    graph.invoke(Command(resume="granted"), thread_id=thread, run_id="second", actor="the clerk")
    graph.invoke({}, thread_id=f"{thread}2", run_id="other", actor="a stranger")
    graph.update_state(thread, {"payee": "the miller"})

    for arguments, run_id in ((["first"], "first"), (["--thread-id", thread], "second")):
        assert cli("report", trace.path, *arguments)[1]["run_id"] == run_id
        page = Path("run.html").read_text("utf-8")
        assert all(text in page for text in ("refund?", "granted", "the clerk", "the miller"))
        assert "a stranger" not in page
    assert cli("report", trace.path)[1]["run_id"] == "other"
    assert cli("report", trace.path, "--thread-id", "unknown")[0] == 1
    assert cli("report", trace.path, "first", "--thread-id", thread)[0] == 2
