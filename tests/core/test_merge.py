import copy
import operator
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from pydantic import BaseModel

from grapharc._core import common_prefix, fold
from grapharc._state import reducers
from grapharc._state.reducers import merge
from tests.support.copying import outcome

small = st.integers(0, 5) | st.booleans()
OPERANDS = [
    (operator.add, st.lists(small)),
    (operator.add, st.lists(small).map(tuple)),
    (operator.add, st.text(st.characters(), max_size=4)),
    (operator.add, st.integers()),
    (operator.or_, st.dictionaries(small, st.integers())),
    (operator.or_, st.sets(small)),
    (operator.or_, st.sets(small) | st.frozensets(small)),
    (operator.sub, st.integers()),
]


@pytest.mark.parametrize(("reducer", "operands"), OPERANDS)
@given(data=st.data())
def test_fold_is_the_left_fold_and_changes_no_operand(reducer, operands, data):
    start, *writes = everything = data.draw(st.lists(operands, min_size=1, max_size=6))
    before = copy.deepcopy(everything)
    merged, expected = fold(reducer, start, writes), reduce(reducer, writes, start)
    assert (type(merged), merged) == (type(expected), expected)
    if isinstance(merged, dict):
        assert repr(merged) == repr(expected)
    assert everything == before


def test_a_subclass_keeps_its_own_operator():
    class Newest(list):
        def __radd__(self, other):
            return list(self)

    assert fold(operator.add, [1], [[2], Newest([3]), [4]]) == [3, 4]


def test_operands_that_do_not_add_raise_as_they_would_alone():
    with pytest.raises(TypeError, match="can only concatenate list"):
        fold(operator.add, [1], [[2], (3,)])


def test_any_other_reducer_is_called_in_order():
    assert fold(lambda old, new: f"({old}{new})", "a", ["b", "c"]) == "((ab)c)"


MESSAGES = st.builds(
    lambda kind, name: RemoveMessage(name or "x") if kind is RemoveMessage else kind("text", id=name),
    st.sampled_from([HumanMessage] * 6 + [AIMessageChunk, RemoveMessage]),
    st.sampled_from([None, *"abcdefghijklmnop"]),
)


@given(st.lists(MESSAGES, max_size=5), st.lists(st.lists(MESSAGES, max_size=2), min_size=1, max_size=3))
def test_messages_merge_as_in_langgraph_and_stored_ones_are_not_edited(stored, writes):
    def outcome(merging):
        try:
            return [(type(one), one.id if len(one.id) == 1 else "new") for one in merging()]
        except ValueError as error:
            return str(error)

    before, *others = map(copy.deepcopy, [stored, stored, writes])
    expected = outcome(lambda: reduce(add_messages, others[1], others[0]))
    assert outcome(lambda: merge(add_messages, stored, writes)) == expected
    assert stored == before


ids = st.sampled_from("abcd")
message_forms = st.one_of(
    ids.map(lambda name: RemoveMessage(id=name)),
    st.just(RemoveMessage(id=REMOVE_ALL_MESSAGES)),
    st.builds(HumanMessage, st.sampled_from("xyz"), id=ids),
    st.builds(AIMessageChunk, st.just("part"), id=ids),
    ids.map(lambda name: {"role": "user", "content": "as a dict", "id": name}),
)


@settings(max_examples=300)
@given(st.lists(message_forms | st.lists(message_forms, max_size=3), max_size=6))
def test_a_steps_messages_merge_as_they_would_one_write_at_a_time(writes):
    start = [HumanMessage("old", id=name) for name in "abc"]
    expected = outcome(lambda _: reduce(add_messages, writes, start), list)
    assert outcome(lambda _: merge(add_messages, start, writes), list) == expected


def test_add_messages_is_not_called_for_each_write_of_a_fan_out(monkeypatch):
    counts = []
    monkeypatch.setattr(reducers, "fold", lambda *call: counts.append(len(call[2])) or fold(*call))
    start = [HumanMessage("old", id=str(number)) for number in range(20)]
    writes = [[RemoveMessage(id=str(number)), ("user", "new")] for number in range(20)]
    assert [message.content for message in merge(add_messages, start, writes)] == ["new"] * 20
    assert counts == [1]


def test_a_harmless_reducer_leaves_the_stored_items_uncopied():
    class Row(BaseModel):
        pass

    class Intruding(Row):
        def __radd__(self, rows):
            rows.append(self)
            return rows

    stored = [Row()]
    merged = merge(lambda old, new: old + (new if isinstance(new, list) else [new]), stored, [Row(), [Row()]])
    assert (len(merged), common_prefix(merged, stored)) == (3, 1)
    assert len(merge(lambda old, new: old + new, stored, [Intruding()])) == 2
    assert len(stored) == 1


def test_the_common_prefix_goes_by_identity():
    one, two = [], []
    assert common_prefix([one, two, one], [one, two]) == 2
    assert common_prefix([one, one], [one, two]) == 1
    assert common_prefix({"a": one, "b": one}, {"a": one, "b": two}) == 1
    assert common_prefix({"a": one}, {"b": one}) == common_prefix([one], (one,)) == 0
