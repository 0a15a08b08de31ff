"""Bad input is refused at every entry point, before anything is stored or traced."""

import dataclasses
from typing import Annotated

import pytest
from langchain_core.messages import AnyMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import EmptyInputError, InvalidUpdateError
from langgraph.graph.message import add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, PrivateAttr, ValidationError, field_validator

from grapharc import GraphARCState, WritePermissionError
from grapharc.runtime.graph import GraphRoutingError, StateTypeError
from tests.support.graphs import State, chain, idle

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(params=["invoke", "stream", "ainvoke", "astream", "astream_events"])
def entry(request, run_async):
    async def drain(chunks):
        return [chunk async for chunk in chunks]

    finish = {"invoke": lambda result: result, "stream": list, "ainvoke": run_async}
    finish = finish.get(request.param, lambda chunks: run_async(drain(chunks)))

    def call(graph, given, **options):
        return finish(getattr(graph, request.param)(given, **options))

    call.name = request.param
    return call


def test_an_unknown_key_is_refused_by_name(entry, trace):
    graph = chain(idle, trace=trace).compile()
    with pytest.raises(WritePermissionError) as caught:
        entry(graph, {"n": 1, "quesiton": "?"})
    assert str(caught.value) == f"{entry.name}() targets unknown state fields: ['quesiton']"
    assert (graph.last_run, trace.read_events()) == (None, [])


def test_update_state_refuses_alike(run_async):
    graph = chain(idle).compile(InMemorySaver())
    for update in (graph.update_state, lambda *args: run_async(graph.aupdate_state(*args))):
        with pytest.raises(WritePermissionError) as caught:
            update("t", {"quesiton": "?"})
        assert str(caught.value) == "update_state targets unknown state fields: ['quesiton']"
        with pytest.raises(WritePermissionError, match="dict"):
            update("t", State())
        with pytest.raises(StateTypeError, match="update_state wrote 'n'"):
            update("t", {"n": "x"})
    assert list(graph.get_state_history("t")) == []


def test_a_wrong_type_is_a_validation_error_and_stores_nothing(entry, trace):
    graph = chain(idle, trace=trace).compile(InMemorySaver())
    with pytest.raises(ValidationError) as caught:
        entry(graph, {"n": "x", "log": [1]}, thread_id="t")
    assert [(line["loc"], line["type"]) for line in caught.value.errors()] == [
        (("n",), "int_parsing"),
        (("log", 0), "string_type"),
    ]
    assert (list(graph.get_state_history("t")), trace.read_events()) == ([], [])


def test_a_model_and_none_are_accepted(entry):
    graph = chain(lambda state: {"n": state.n + 1}).compile(InMemorySaver())
    entry(graph, State(n=1), thread_id="t")
    entry(graph, None, thread_id="t")
    assert graph.get_state("t").values == {"n": 2, "log": []}


def test_keys_that_are_no_strings():
    with pytest.raises(WritePermissionError, match=r"\['x', 1\]"):
        chain(idle).compile().invoke({1: 1, "x": 2})


def test_valid_input_is_stored_as_given_and_seen_converted(driver):
    assert driver.invoke(chain(lambda state: {"box": state.n}).compile(), {"n": "3"}) == {
        "n": "3",
        "box": 3,
        "log": [],
    }


def test_a_generator_is_not_used_up_by_the_check():
    assert chain(idle).compile().invoke({"log": iter("ab")})["log"] == ["a", "b"]


def test_other_classes_as_input():
    class Wider(State):
        extra: int = 1

    class Unrelated(BaseModel):
        n: int = 2
        extra: int = 1

    graph = chain(idle).compile()
    assert graph.invoke(Wider(n=1)) == {"n": 1, "log": []}
    assert graph.invoke(dataclasses.make_dataclass("Given", ["n"])(2))["n"] == 2
    with pytest.raises(WritePermissionError, match=r"\['extra'\]"):
        graph.invoke(Unrelated())
    with pytest.raises(InvalidUpdateError, match="Expected dict"):
        graph.invoke("text")


def test_none_needs_a_checkpoint(driver):
    with pytest.raises(EmptyInputError):
        driver.invoke(chain(idle).compile(), None)


def test_a_required_field_may_come_from_the_checkpoint():
    class Needy(GraphARCState):
        user: str
        n: int = 0

    graph = chain(idle, schema=Needy).compile(InMemorySaver())
    graph.invoke({"user": "ada"}, thread_id="t")
    assert graph.invoke({"n": 1}, thread_id="t") == {"user": "ada", "n": 1}
    with pytest.raises(ValidationError, match="user"):
        graph.invoke({"n": 1}, thread_id="new")


def test_input_that_the_classes_own_validator_makes_good():
    class Tagged(GraphARCState):
        tags: list[str] = []
        n: int = 0

        @field_validator("tags", mode="before")
        @classmethod
        def split(cls, value):
            return value.split(",") if isinstance(value, str) else value

    graph = chain(lambda state: {"n": len(state.tags)}, schema=Tagged).compile()
    assert graph.invoke({"tags": "a,b"})["n"] == 2
    with pytest.raises(ValidationError, match="tags"):
        graph.invoke({"tags": 7})


def test_aliases_and_private_attributes(driver):
    class Aliased(GraphARCState):
        user_id: int = Field(0, alias="userId")
        _cache: int = PrivateAttr(1)

    graph = chain(lambda state: {"user_id": state.user_id + state._cache}, schema=Aliased).compile()
    for given in ({"userId": 7}, {"user_id": 7}, Aliased(userId=7)):
        assert driver.invoke(graph, given) == {"user_id": 8}
    with pytest.raises(WritePermissionError, match="both"):
        driver.invoke(graph, {"userId": 1, "user_id": 2})


def test_input_to_a_reduced_field_is_tried_against_the_stored_value(run_async):
    def without(names, name):
        return names + name if isinstance(name, list) else names[: names.index(name)]

    class Names(GraphARCState):
        names: Annotated[list[str], without] = []
        messages: Annotated[list[AnyMessage], add_messages] = []

    graph = chain(idle, schema=Names).compile(InMemorySaver())
    graph.invoke({"names": ["a", "b", "c"], "messages": [("user", "hi")]}, thread_id="t")
    assert graph.invoke({"names": "c"}, thread_id="t")["names"] == ["a", "b"]
    assert run_async(graph.ainvoke({"names": "b"}, thread_id="t"))["names"] == ["a"]
    with pytest.raises(ValidationError):
        graph.invoke({"names": "ghost"}, thread_id="t")


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (Command(resume=1, update={"typo": 1}), WritePermissionError),
        (Command(resume=1, update=[("n", "x")]), ValidationError),
        (Command(resume=1, goto="nowhere"), GraphRoutingError),
        (Command(graph=Command.PARENT, resume=1), WritePermissionError),
    ],
)
def test_a_bad_command_leaves_the_thread_resumable(driver, command, error):
    graph = chain(lambda state: {"n": interrupt("?")}).compile(InMemorySaver())
    driver.invoke(graph, {"n": 0}, thread_id="t")
    with pytest.raises(error):
        driver.invoke(graph, command, thread_id="t")
    assert driver.invoke(graph, Command(resume=5, update={"box": 1}), thread_id="t") == {
        "n": 5,
        "box": 1,
        "log": [],
    }


def test_resuming_a_thread_that_does_not_exist(driver, trace):
    graph = chain(idle, trace=trace).compile(InMemorySaver())
    with pytest.raises(ValueError, match="cannot resume thread 'typo'"):
        driver.invoke(graph, Command(resume=1), thread_id="typo")
    assert (list(graph.get_state_history("typo")), trace.read_events()) == ([], [])


def test_a_command_that_starts_a_run_applies_its_update_once(driver):
    graph = chain(lambda state: {"log": ["a"]}).compile()
    assert driver.invoke(graph, Command(update={"log": ["given"]})) == {"log": ["given", "a"]}
