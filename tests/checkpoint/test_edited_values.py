"""A session whose values may be edited in place stores each as it is at the time of the call."""

import random
import weakref
from collections import deque
from copy import deepcopy
from datetime import date

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.checkpoint.base import empty_checkpoint

from grapharc._core import BlobMemo
from grapharc._waits import drive
from grapharc.checkpoint._values.classes import Classes
from grapharc.checkpoint._values.codec import KEY_SIZE, Codec
from tests.support.savers import on, put, values_of
from tests.support.stored_values import Box, Loud, Parcel, anatomy

LONG = "." * 200


def message(number=0):
    call = {"name": "search", "args": {"terms": [1, 0.0, ([],)]}, "id": "call"}
    return AIMessage(f"{number}{LONG}", tool_calls=[call], response_metadata={"a": 1, "b": 2})


def terms(one):
    return one.tool_calls[0]["args"]["terms"]


EDITS = {
    "field": lambda one: setattr(one, "content", "other"),
    "extra": lambda one: setattr(one, "note", 1),
    "fields_set": lambda one: one.model_fields_set.add("name"),
    "class": lambda one: object.__setattr__(one, "__class__", AIMessageChunk),
    "whole_dict": lambda one: object.__setattr__(one, "__dict__", vars(one) | {"name": "new"}),
    "private": lambda one: object.__setattr__(one, "__pydantic_private__", {"_seen": 1}),
    "empty_dict": lambda one: one.additional_kwargs.update(key=1),
    "empty_list": lambda one: one.invalid_tool_calls.append({}),
    "key_order": lambda one: one.response_metadata.update(a=one.response_metadata.pop("a")),
    "last_key": lambda one: one.response_metadata.popitem(),
    "last_item": lambda one: terms(one).pop(),
    "equal_bool": lambda one: terms(one).__setitem__(0, True),
    "equal_float": lambda one: terms(one).__setitem__(1, -0.0),
    "within_tuple": lambda one: terms(one)[2][0].append(1),
}


@pytest.fixture
def codec():
    return Codec(bytes(KEY_SIZE), Classes(), None)


def remembered(codec, value, *, is_loaded):
    """The value or its loaded twin, with a memo that knows it, and its blobs."""
    blobs, memo = {}, BlobMemo(may_be_edited=True)
    row = codec.encode(None, ["v"], [value], blobs, None if is_loaded else memo)
    return codec.decode(row, blobs, memo)[1][0] if is_loaded else value, memo, blobs


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_of_a_message_is_seen(codec, edit, is_loaded):
    messages, memo, blobs = remembered(codec, [message(n) for n in range(20)], is_loaded=is_loaded)
    before = codec.encode(None, ["v"], [messages], blobs, memo)
    EDITS[edit](messages[7])
    after = codec.encode(None, ["v"], [messages], blobs, memo)
    assert before != after == codec.encode(None, ["v"], [messages], {}, None)
    codec.decode(after, blobs)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_an_unchanged_message_is_not_encoded_again(codec, is_loaded):
    messages, memo, _ = remembered(codec, [message(n) for n in range(10)], is_loaded=is_loaded)
    messages[3].name = "edited"
    codec.encode(None, ["v"], [messages], made := {}, memo)
    assert sum(LONG.encode() in blob for blob in made.values()) == 1


def grown(rng, depth=4):
    """A value with lists inside all kinds of holder, some of them shared."""
    if depth == 0:
        return rng.choice([1, None, LONG, LONG * 11, date(2027, 1, 1)])
    items = [grown(rng, depth - 1) for _ in range(rng.randrange(4))]
    holders = [
        lambda: items,
        lambda: (items, LONG),
        lambda: {"items": items, "text": LONG},
        lambda: Box(item=items),
        lambda: Loud(hidden=items),
        lambda: Parcel(items),
        lambda: deque([items]),
        lambda: [items, items],
    ]
    return rng.choice(holders)()


def lists_in(value):
    if isinstance(value, Box | Loud | Parcel):
        value = vars(value)
    parts = value.values() if isinstance(value, dict) else value
    found = [value] if isinstance(value, list) else []
    if isinstance(value, dict | list | tuple | deque):
        found += [one for part in parts for one in lists_in(part)]
    return found


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_are_seen(codec, seed):
    rng = random.Random(seed)
    value, memo, blobs = remembered(codec, [grown(rng) for _ in range(4)], is_loaded=seed % 2)
    for _ in range(15):
        edited = rng.choice(lists_in(value))
        edited[rng.randrange(3) : rng.randrange(4)] = [grown(rng, 2)] * rng.randrange(2)
        row = codec.encode(None, ["v"], [value], blobs, memo)
        memo.forget_unused()
        assert anatomy(codec.decode(row, blobs)[1]) == anatomy([value])


def test_the_memo_lets_go_of_what_the_run_has_dropped(codec):
    messages, memo, _ = remembered(codec, [message()], is_loaded=False)
    watched = weakref.ref(messages.pop())
    memo.forget_unused()
    assert watched() is None


def test_each_checkpoint_has_the_values_as_they_were_at_its_put(target, opened):
    saver = opened(target)
    config = put(saver, messages=[message(n) for n in range(30)])
    lease = saver.new_lease("t", on_stop=lambda error: None)
    lease.submit_request(stops_holder=False)
    lease.settled(None).blocking()
    session = lease.saver.open_session(on(), may_be_edited=True)
    values = drive(session.latest(lambda wait: wait)).checkpoint["channel_values"]

    expected = []
    for number in range(3):
        values["messages"][number].content = "edited"
        checkpoint = empty_checkpoint() | {"channel_values": values}
        session.put(config, checkpoint, {})
        config = {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}
        session.put_writes(config, values.items(), "task")
        expected.append((config, deepcopy(values)))
    values["messages"][-1].content = "too late"
    session.finish(has_failed=False)
    session.committer.commit_here()

    reader = opened(target)
    for config, then in expected:
        assert values_of(reader, config) == then
        assert reader.get_tuple(config).pending_writes == [("task", "messages", then["messages"])]
