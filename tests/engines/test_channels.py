"""LangGraph's own channel classes and managed values, on both engines."""

from typing import Annotated, Any

import pytest
from langgraph.channels import (
    AnyValue,
    EphemeralValue,
    LastValueAfterFinish,
    NamedBarrierValue,
    Topic,
    UntrackedValue,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import InvalidUpdateError
from langgraph.managed import IsLastStep, RemainingSteps

from grapharc import END, START, Command, Send
from grapharc._langgraph import keys
from tests.support.graphs import State, chain, idle

pytestmark = pytest.mark.parametrize("engine", ["direct", "langgraph"])


class Channels(State):
    brief: Annotated[Any, EphemeralValue(str)] = None
    either: Annotated[Any, AnyValue(str)] = None
    secret: Annotated[Any, UntrackedValue(str)] = None
    news: Annotated[Any, Topic(str)] = None
    archive: Annotated[Any, Topic(str, accumulate=True)] = None
    late: Annotated[Any, LastValueAfterFinish(str)] = None
    both: Annotated[Any, NamedBarrierValue(str, {"x", "y"})] = "closed"


class Managed(State):
    left: RemainingSteps = 0
    is_last: IsLastStep = False


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("brief", ["x", "y", None]),
        ("either", ["x", "y", None]),
        ("secret", ["x", "y", "y"]),
        ("news", [["x"], ["y"], None]),
        ("archive", [["x"], ["x", "y"], ["x", "y"]]),
        ("late", [None, None, None]),
        ("both", ["closed", None, None]),
    ],
)
def test_what_later_steps_see(engine, field, expected):
    seen = []

    def reads(update):
        return lambda state: seen.append(getattr(state, field)) or update

    graph = chain(lambda state: {field: "x"}, reads({field: "y"}), reads(None), reads(None), schema=Channels)
    graph.compile(engine=engine).invoke({})
    assert seen == expected


def test_a_value_for_after_the_finish_is_in_the_result(engine):
    graph = chain(lambda state: {"late": "x"}, lambda state: {"n": 1}, schema=Channels)
    assert graph.compile(engine=engine).invoke({})["late"] == "x"


def test_a_router_sees_only_its_own_nodes_ephemeral_write(engine):
    seen = []
    graph = chain(lambda state: {"brief": "x"}, idle, schema=Channels)
    for source in "ab":
        graph.add_conditional_edge(source, lambda state: seen.append(state.brief) or END, [END])
    graph.compile(engine=engine).invoke({})
    assert seen == ["x", None]


@pytest.mark.parametrize("field", ["brief", "secret", "both"])
def test_a_channel_refuses_what_it_cannot_take(engine, field):
    graph = chain(lambda state: {field: "z"}, lambda state: {field: "z"}, schema=Channels).add_edge(
        START, "b"
    )
    with pytest.raises(InvalidUpdateError, match=f"At key '{field}'"):
        graph.compile(engine=engine).invoke({})


def test_an_untracked_value_is_in_no_checkpoint_write_or_payload(engine):
    payloads, saver = [], InMemorySaver()
    graph = chain(
        lambda state: Command(update={"secret": "hush"}, goto=Send("w", {"secret": "hush", "n": 1})),
        schema=Channels,
    ).add_node("w", payloads.append, writes=())
    assert graph.compile(saver, engine=engine).invoke({}, thread_id="t")["secret"] == "hush"
    assert payloads == [{"secret": "hush", "n": 1}]
    stored = repr(list(saver.list(None)))
    assert "arg={'n': 1}" in stored
    assert "hush" not in stored


def test_a_command_expires_nothing(engine):
    graph = chain(lambda state: {"brief": "x"}, lambda state: {"box": state.brief}, schema=Channels)
    graph = graph.compile(InMemorySaver(), engine=engine, interrupt_before=["b"])
    graph.invoke({}, thread_id="t")
    assert graph.invoke(Command(update={"n": 1}), thread_id="t") == {"n": 1, "box": "x", "log": []}


@pytest.mark.parametrize("is_stored", [False, True])
def test_nodes_routers_and_config_reads_see_the_remaining_steps(engine, is_stored):
    seen = []

    def node(state):
        seen.append((state.left, state.is_last, get_config()["configurable"][keys.READ](["left"])))

    graph = chain(node, schema=Managed, writes=())
    graph.add_conditional_edge("a", lambda state: END if state.is_last else "a", ["a", END])
    graph = graph.compile(InMemorySaver() if is_stored else None, engine=engine)
    assert graph.invoke({"n": 1}, config={"recursion_limit": 4}) == {"n": 1, "log": []}
    assert seen == [(left, left == 1, {"left": left}) for left in (3, 2, 1)]
