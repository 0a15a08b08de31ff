import operator
from typing import Annotated, Literal

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Command, Overwrite
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from grapharc import GraphARCState, WritePermissionError
from grapharc.runtime.graph import START, StateTypeError
from tests.support.graphs import State, chain, endings, fan_out, idle

pytestmark = pytest.mark.usefixtures("engine")


class Part(BaseModel):
    size: int = Field(gt=0)


def append(old, new):
    return old + (new if isinstance(new, list) else [new])


class Rich(GraphARCState):
    part: Part | None = None
    mode: Literal["a", "b"] = "a"
    log: Annotated[list[str], operator.add] = []
    parts: Annotated[list[Part], append] = []
    table: Annotated[dict[str, int], operator.or_] = {}
    credit: Annotated[int, Field(ge=0), operator.add] = 0
    maybe: Annotated[list[str] | None, operator.add] = None
    messages: Annotated[list[AnyMessage], add_messages] = []
    untyped: Annotated[list, add_messages] = []


def write(update, given=None):
    return chain(lambda state: update, schema=Rich).compile().invoke(given or {})


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"n": 1, "log": [], "box": 1}, r"undeclared fields \['box', 'log'\]; declared writes: \['n'\]"),
        ({1: 1, "z": 1}, r"undeclared fields \['z', 1\]"),
        (Command(update={"box": 1}), "undeclared"),
        (State(), "dict update or None"),
        ([Command()], "dict update or None"),
        (Command(graph=Command.PARENT), "current graph only"),
        (Command(update=[("n", 1)]), "requires a dict"),
    ],
)
def test_a_return_value_that_is_not_permitted(driver, trace, returned, message):
    graph = chain(driver.node(lambda state: returned), writes=["n"], trace=trace).compile()
    with pytest.raises(WritePermissionError, match=f"node 'a'.*{message}") as caught:
        driver.invoke(graph, {})
    assert [(event.phase, event.error) for event in endings(trace)] == [("error", str(caught.value))]


def test_the_converted_value_is_stored_and_traced(trace):
    graph = chain(lambda state: {"part": {"size": "5"}}, schema=Rich, trace=trace).compile()
    assert graph.invoke({})["part"] == Part(size=5)
    assert endings(trace)[0].state_delta == {"part": {"size": 5}}


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"part": {"size": 0}}, r"got dict \(\{'size': 0\}\); .*greater than 0 \(at part.size\)"),
        ({"mode": "c" * 200}, r"expected Literal\['a', 'b'\], got str \('c{119}…\)"),
        ({"log": "text"}, r"expected list\[str\], got str"),
        ({"log": Overwrite([1])}, r"\(at log.0\)"),
        ({"table": {"__overwrite__": 1}}, "valid dictionary"),
        ({"parts": 7}, "got int"),
        ({"credit": -1}, "greater than or equal to 0"),
        ({"maybe": "text"}, "got str"),
        ({"messages": 7}, "got int"),
        ({"messages": [7]}, "list of messages"),
    ],
)
def test_a_value_that_does_not_fit(update, message):
    with pytest.raises(StateTypeError, match=f"node 'a' wrote '{next(iter(update))}'.*{message}") as caught:
        write(update)
    assert isinstance(caught.value.__cause__, ValidationError)


@pytest.mark.parametrize(
    ("field", "given", "update", "expected"),
    [
        ("log", ["a"], Overwrite(["z"]), ["z"]),
        ("table", {"a": 1}, {"__overwrite__": {"z": "2"}}, {"z": 2}),
        ("table", {"a": 1}, {"type": "__overwrite__", "value": {}}, {}),
        ("parts", [], {"size": 1}, [Part(size=1)]),
        ("credit", 5, -1, 4),
        ("log", ("a",), ("b",), ["a", "b"]),
    ],
)
def test_a_reduced_field_takes_what_its_reducer_takes(field, given, update, expected):
    assert write({field: update}, {field: given})[field] == expected


def test_a_field_without_a_start_value_can_be_overwritten():
    assert write({"maybe": Overwrite(["z"])})["maybe"] == ["z"]


@pytest.mark.parametrize(
    ("update", "contents"),
    [
        ("x", ["a", "x"]),
        (AIMessage("x"), ["a", "x"]),
        ({"role": "user", "content": "x"}, ["a", "x"]),
        (("user", "x"), ["a", "x"]),
        ([("user", "x")], ["a", "x"]),
        ([AIMessage("x", id="1")], ["x"]),
        ([RemoveMessage(id="1")], []),
    ],
)
@pytest.mark.parametrize("field", ["messages", "untyped"])
def test_every_form_of_add_messages(field, update, contents):
    messages = write({field: update}, {field: [HumanMessage("a", id="1")]})[field]
    assert [message.content for message in messages] == contents


def test_a_message_sent_again_replaces_itself():
    graph, history = chain(idle, schema=Rich).compile(InMemorySaver()), []
    for text in "ab":
        history.append(HumanMessage(text))
        result = graph.invoke({"messages": history}, thread_id="t")
    assert [message.content for message in result["messages"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("update", "message"),
    [({"n": 1}, "At key 'n'.*only one value per step"), ({"log": Overwrite([])}, "one Overwrite")],
)
def test_writes_that_collide(driver, update, message):
    with pytest.raises(InvalidUpdateError, match=message):
        driver.invoke(fan_out(lambda payload: update, [1, 2]).compile(), {})


def test_arbitrary_types_are_honoured():
    class Thing:
        pass

    class Loose(GraphARCState):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        thing: Thing | None = None

    assert type(chain(lambda state: {"thing": Thing()}, schema=Loose).compile().invoke({})["thing"]) is Thing
    with pytest.raises(StateTypeError, match="instance of"):
        chain(lambda state: {"thing": 1}, schema=Loose).compile().invoke({})


def test_the_classes_own_validators_run_for_the_next_node_and_not_on_the_write(driver):
    class Picky(GraphARCState):
        slug: str = "ok"

        @field_validator("slug")
        @classmethod
        def lower(cls, value):
            assert value.islower()
            return value

    assert driver.invoke(chain(lambda state: {"slug": "BAD"}, schema=Picky).compile(), {}) == {"slug": "BAD"}
    with pytest.raises(ValidationError):
        driver.invoke(chain(lambda state: {"slug": "BAD"}, idle, schema=Picky).compile(), {})


def test_a_validator_that_crashes_still_leaves_an_ending(trace):
    class Fragile(GraphARCState):
        n: Annotated[int, AfterValidator(len)] = 0

    with pytest.raises(TypeError):
        chain(lambda state: {"n": 1}, schema=Fragile, trace=trace).compile().invoke({})
    assert [event.phase for event in endings(trace)] == ["error"]


def test_a_childs_command_for_its_parent_is_checked_like_a_write(driver, trace):
    def handing_off(update):
        child = StateGraph(State).add_node(
            "c", lambda state: Command(graph=Command.PARENT, update=update, goto="z")
        )
        child = child.add_edge(START, "c").compile()
        graph = chain(lambda state: child.invoke({}), writes=["n"], trace=trace)
        return graph.add_node("z", lambda state: {"log": ["z"]}, writes=["log"]).compile()

    assert driver.invoke(handing_off({"n": "2"}), {}) == {"n": 2, "log": ["z"]}
    assert [event.phase for event in endings(trace)] == ["end", "end"]
    with pytest.raises(WritePermissionError, match="undeclared"):
        driver.invoke(handing_off({"box": 1}), {})
