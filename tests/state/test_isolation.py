"""Stored state changes through declared writes, and in no other way."""

import operator
import threading
from typing import Annotated, Any

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import create_model

from grapharc import GraphARCState
from grapharc.runtime.graph import END, StateTypeError
from tests.support.graphs import chain, endings, fan_out, idle

pytestmark = pytest.mark.usefixtures("engine")


def scribble(value):
    """Empty every dict named `secret` that can be reached from `value`."""
    if isinstance(value, dict):
        value.get("secret", {}).clear()
        value = list(value.values())
    if isinstance(value, list | tuple):
        for part in value:
            scribble(part)
    elif hasattr(value, "box"):
        scribble(value.box)


def secret():
    return {"secret": {"kept": True}}


def test_a_node_changes_neither_state_nor_the_callers_input(driver):
    given = {"box": secret()}
    assert driver.invoke(chain(driver.node(scribble), idle).compile(), given)["box"] == secret()
    assert given == {"box": secret()}


def test_the_caller_cannot_change_state_through_its_input(driver):
    given = {"box": secret()}
    assert driver.invoke(chain(lambda state: scribble(given)).compile(), given)["box"] == secret()


def test_a_node_cannot_change_state_through_what_it_returned(driver):
    held = secret()
    graph = chain(driver.node(lambda state: {"box": held}), lambda state: scribble(held)).compile()
    assert driver.invoke(graph, {})["box"] == secret()


@pytest.mark.parametrize(
    ("annotation", "make"),
    [
        (list[int], lambda: [1]),
        (set[str] | None, lambda: {"a"}),
        (dict[str, float], lambda: {"a": 1.0}),
        (list[Any], lambda: [[1]]),
        (dict[str, Any], lambda: {"a": [1]}),
        *((scalar, lambda scalar=scalar: type("Sub", (scalar,), {})(1)) for scalar in (int, float, str)),
    ],
)
def test_no_write_is_stored_as_the_object_that_was_returned(annotation, make):
    held = make()
    schema = create_model("Flat", value=(annotation, None))
    stored = chain(lambda state: {"value": held}, schema=schema).compile().invoke({})["value"]
    assert stored == held
    assert stored is not held
    if isinstance(held, list | dict):
        inner = 0 if isinstance(held, list) else "a"
        assert not isinstance(held[inner], list) or stored[inner] is not held[inner]


def test_routers_and_dispatchers_get_copies(driver):
    graph = chain(idle).add_conditional_edge("a", driver.node(lambda state: scribble(state)), {None: END})
    graph.add_fanout_edge("a", lambda state: scribble(state) or [])
    assert driver.invoke(graph.compile(), {"box": secret()})["box"] == secret()


@pytest.mark.parametrize(
    ("options", "checkpointed"),
    [
        ({"stream_mode": "updates"}, False),
        ({"stream_mode": "values"}, False),
        ({"stream_mode": ["updates", "values"]}, False),
        ({"stream_mode": ("tasks", "checkpoints", "debug")}, True),
        ({"stream_mode": ["checkpoints", "debug"], "subgraphs": True}, True),
        ({"stream_mode": "values", "version": "v2"}, True),
    ],
)
def test_a_streamed_chunk_is_a_copy(driver, options, checkpointed):
    seen = []
    graph = chain(lambda state: {"box": secret()}, idle, lambda state: seen.append(state.box))
    assert driver.stream(graph.compile(InMemorySaver() if checkpointed else None), {}, scribble, **options)
    assert seen == [secret()]


def test_a_streamed_event_is_a_copy(run_async):
    seen = []

    async def consume():
        graph = chain(
            lambda state: {"box": secret()}, idle, idle, lambda state: seen.append(state.box)
        ).compile()
        async for event in graph.astream_events({}):
            scribble(event["data"])

    run_async(consume())
    assert seen == [secret()]


def extend_first(old, new):
    if old:
        old[0].extend(new[0])
        return old
    return new


@pytest.mark.parametrize(
    ("reducer", "expected"), [(operator.iadd, [["in"], ["a"]]), (extend_first, [["in", "a"]])]
)
def test_an_in_place_reducer_applies_once(driver, reducer, expected):
    class Logged(GraphARCState):
        log: Annotated[list[list[str]], reducer] = []

    graph = chain(lambda state: {"log": [["a"]]}, schema=Logged).add_conditional_edge("a", idle, {None: END})
    given = [["in"]]
    chunks = driver.stream(graph.compile(), {"log": given}, stream_mode="values")
    assert chunks == [{"log": [["in"]]}, {"log": expected}]
    assert given == [["in"]]


def test_a_reducer_recognises_its_sentinel():
    clear = object()

    class Clearable(GraphARCState):
        items: Annotated[list[Any], lambda old, new: [] if new is clear else old + new] = []

    assert chain(lambda state: {"items": clear}, schema=Clearable).compile().invoke({"items": [1]}) == {
        "items": []
    }


def test_what_cannot_be_copied_can_be_stored_routed_on_and_streamed(driver):
    lock = threading.Lock()
    graph = chain(lambda state: {"box": lock, "log": ["a"]})
    graph.add_conditional_edge("a", lambda state: state.box is lock, {True: END})
    assert driver.stream(graph.compile(), {}, stream_mode="values")[-1] == {"box": lock, "log": ["a"]}


def test_a_node_is_refused_what_cannot_be_copied(driver, trace):
    with pytest.raises(StateTypeError, match=r"node 'a' .* box\.pool\.1:") as caught:
        driver.invoke(
            chain(driver.node(idle), trace=trace).compile(), {"box": {"pool": [0, threading.Lock()]}}
        )
    assert isinstance(caught.value.__cause__, TypeError)
    assert [event.error for event in endings(trace)] == [str(caught.value)]
    with pytest.raises(StateTypeError, match=r"node 'w' .*its input"):
        driver.invoke(fan_out(idle, [threading.Lock()]).compile(), {})


def test_deep_input_runs():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert chain(lambda state: {"n": len(state.box)}).compile().invoke({"box": deep})["n"] == 1
