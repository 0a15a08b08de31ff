from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import add_messages

from grapharc import GraphARCState
from grapharc._savers.stock import ItemEncoder
from tests.support.graphs import chain


class Chat(GraphARCState):
    messages: Annotated[list, add_messages] = []


@pytest.mark.parametrize("saver", ["memory", "sqlite"], indirect=True)
def test_the_stored_bytes_are_the_same(saver):
    values = {"mixed": [HumanMessage("a"), {"plain": (1,)}, AIMessage("b")], "other": [1]}
    ItemEncoder.of(saver).encode(encoded := dict(values), values)
    assert encoded["mixed"] != values["mixed"]
    assert saver.serde.dumps_typed(encoded) == saver.serde.dumps_typed(values)


def test_each_checkpoint_has_the_messages_of_its_own_step(saver):
    edits = [AIMessage("new", id="2"), AIMessage("edited", id="2"), RemoveMessage("1")]
    graph = chain(*(lambda state, *, edit=edit: {"messages": [edit]} for edit in edits), schema=Chat).compile(
        saver
    )
    graph.invoke({"messages": [HumanMessage("hi", id="1")]}, thread_id="t")
    history = [[one.content for one in state.values["messages"]] for state in graph.get_state_history("t")]
    assert history == [["edited"], ["hi", "edited"], ["hi", "new"], ["hi"], []]


def test_any_other_saver_or_serializer_gets_the_objects_themselves():
    class Own(SqliteSaver):
        pass

    patched = SqliteSaver(None)
    patched.put = print
    pickling = SqliteSaver(None, serde=JsonPlusSerializer(pickle_fallback=True))
    assert [ItemEncoder.of(saver) for saver in (Own(None), patched, pickling)] == [None] * 3


def test_so_does_a_saver_whose_class_a_tool_has_patched(monkeypatch):
    assert ItemEncoder.of(SqliteSaver(None)) is not None
    monkeypatch.setattr(SqliteSaver, "put", lambda *arguments: None)
    assert ItemEncoder.of(SqliteSaver(None)) is None
