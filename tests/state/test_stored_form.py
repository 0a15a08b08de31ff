"""Strict state that has been through a checkpoint."""

import operator
import threading
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PostgresDsn,
    PrivateAttr,
    RootModel,
    computed_field,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from grapharc import START, Command, GraphARC, GraphARCState, Send, StateTypeError, interrupt
from grapharc.checkpoint import open_saver
from tests.support.graphs import chain, idle

pytestmark = pytest.mark.usefixtures("engine")
URL = "http://localhost/never-fetched"


class Colour(Enum):
    RED = "red"


class Link(BaseModel):
    to: HttpUrl
    at: tuple[int, int] = (0, 0)


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return 100 * euros


class Bill(BaseModel):
    prices: list[Price]


class Exact(BaseModel):
    model_config = ConfigDict(strict=True)
    at: tuple[int, int]


@dataclass
class Source:
    address: HttpUrl


class WithFee(BaseModel):
    cents: int

    @model_validator(mode="after")
    def add_fee(self):
        self.cents += 5
        return self


class Scaled(BaseModel):
    cents: int

    def model_post_init(self, _):
        self.cents *= 100


class Person(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    first_name: str = "nobody"


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Puppy(Dog):
    weeks: int = Field(0, exclude=True)


class Home(BaseModel):
    model_config = ConfigDict(extra="forbid")
    pet: Cat | Dog

    @computed_field
    def label(self) -> str:
        return self.pet.name


class Indexed(BaseModel):
    text: str
    _words: list[str] = PrivateAttr([])

    @model_validator(mode="after")
    def index(self):
        self._words = self.text.split()
        return self

    def __repr__(self):
        return f"{self.text}: {self._words}"


@dataclass
class Offer:
    price: "Price"
    at: "tuple[int, int]"


class Page(TypedDict):
    address: "HttpUrl"
    words: "Annotated[int, AfterValidator(lambda words: words + 1)]"


def to_cents(euros):
    assert euros < 100
    return 100 * euros


FIELDS = {
    "tuple": (tuple[int, int], (1, 2)),
    "nested tuples": (dict[str, list[tuple[str, int]]], {"k": [("a", 1)]}),
    "set of tuples": (set[tuple[int, int]], {(1, 2)}),
    "optional": (tuple[int, ...] | None, (1,)),
    "deque": (deque[tuple[int]], deque([(1,)])),
    "enum": (Colour, "red"),
    "url": (HttpUrl, URL),
    "url object": (HttpUrl, HttpUrl(URL)),
    "dsn": (PostgresDsn, "postgres://localhost/never"),
    "urls": (dict[str, set[HttpUrl]], {"k": {URL}}),
    "url in a model": (list[Price | Link], [Link(to=URL)]),
    "url in a dataclass": (Source, Source(HttpUrl(URL))),
    "transformed": (Annotated[int, Field(le=99), AfterValidator(to_cents)], 5),
    "parsed": (Annotated[tuple[str, ...], BeforeValidator(lambda text: text.split())], "a b"),
    "json": (Json[list[int]], "[1]"),
    "transformed items": (list[Annotated[str, AfterValidator(lambda text: f"<{text}>")]], ["a"]),
    "transformed model": (Bill, {"prices": [{"cents": 5}]}),
    "strict model": (Exact, Exact(at=(1, 2))),
    "model validator": (WithFee, {"cents": 100}),
    "post init": (Scaled, {"cents": 1}),
    "aliases": (Person, {"firstName": "Ann"}),
    "union in a model": (Home, Home(pet=Dog(name="Rex"))),
    "undeclared subclass": (list[Dog], [Puppy(name="Rex", weeks=3)]),
    "private attribute": (Indexed, {"text": "a b"}),
    "root model": (RootModel[tuple[int, int]], (1, 2)),
    "model in a dataclass": (Offer, Offer(Price(cents=1), (1, 2))),
    "typed dict": (Page, {"address": URL, "words": 1}),
    "messages": (list[AnyMessage], [HumanMessage("hi", id="1"), AIMessage("hello", id="2")]),
}


@pytest.mark.parametrize("written_by", ["input", "node"])
@pytest.mark.parametrize("kind", FIELDS)
def test_a_value_is_the_same_after_a_pause(saver, kind, written_by):
    annotation, given = FIELDS[kind]
    schema, seen = create_model("Stored", value=(annotation | None, None), __base__=GraphARCState), []

    def look(state):
        seen.append(state.value)
        interrupt("?")

    write = lambda state: {"value": given} if written_by == "node" else None  # noqa: E731
    graph = chain(write, look, schema=schema, strict=True).compile(saver)
    graph.invoke({"value": given} if written_by == "input" else {}, thread_id="t")
    seen.append(graph.get_state("t").values["value"])
    seen.append(graph.invoke(Command(resume="go"), thread_id="t")["value"])
    assert [repr(value) for value in seen] == [repr(schema(value=given).value)] * 4


@pytest.mark.parametrize("payload", [Price(cents=1), Link(to=URL)], ids=["transformed", "url"])
@pytest.mark.parametrize("by_command", [False, True])
def test_a_payload_is_the_same_after_a_pause(driver, saver, payload, by_command):
    def work(given):
        seen.append(given)
        interrupt("?")

    seen, sends = [], [Send("work", payload)]
    builder = GraphARC(GraphARCState, name="g", strict=True)
    builder.add_node("work", work, writes=(), input_schema=type(payload))
    if by_command:
        builder.add_node("a", lambda state: Command(goto=sends), writes=()).add_edge(START, "a")
    else:
        builder.add_fanout_edge(START, lambda state: sends)
    graph = builder.compile(saver)
    driver.invoke(graph, {}, thread_id="t")
    driver.invoke(graph, Command(resume="go"), thread_id="t")
    assert seen == [payload, payload]


class Note(BaseModel, extra="allow"):
    at: tuple[int, ...] = ()
    unset: str | None = None
    _secret: object = PrivateAttr(0)


class WithNotes(GraphARCState):
    notes: list[Note] = []


def note(secret=5):
    made = Note(at=(1,), more=(2,))
    made._secret = secret
    return made


@pytest.fixture
def ours():
    with open_saver(":memory:") as saver:
        yield saver


@pytest.mark.parametrize("way", ["input", "node", "command", "edit", "migration", "subgraph", "payload"])
def test_our_saver_keeps_a_nested_model_exactly(driver, ours, way):
    def look(given):
        seen.append(given if way == "payload" else given.notes[0])

    def ask(given):
        interrupt("?")
        look(given)

    def build(version=None):
        if way == "payload":
            graph = GraphARC(WithNotes, name="g", strict=True).add_node(
                "b", ask, writes=(), input_schema=Note
            )
            return graph.add_fanout_edge(START, lambda state: [("b", note())])
        write = lambda state: notes if way in ("node", "subgraph") else None  # noqa: E731
        graph = chain(write, ask, schema=WithNotes, strict=True, version=version)
        if way != "subgraph":
            return graph
        return (
            GraphARC(WithNotes, name="p")
            .add_subgraph("s", graph.compile(), writes={"notes"})
            .add_edge(START, "s")
        )

    seen, notes = [], {"notes": [note()]}
    graph = build().compile(ours)
    driver.invoke(graph, notes if way in ("input", "migration") else {}, thread_id="t")
    if way == "command":
        driver.invoke(graph, Command(update=notes), thread_id="t")
    elif way == "edit":
        graph.update_state("t", notes, as_node="a")
        driver.invoke(graph, None, thread_id="t")
    elif way == "migration":
        graph = build(version=1).compile(ours, migrate=lambda values, version: values)
    driver.invoke(graph, Command(resume="go"), thread_id="t")
    assert seen == [note()]
    assert (seen[0]._secret, seen[0].model_fields_set) == (5, {"at", "more"})


def test_what_our_saver_would_refuse_keeps_its_stored_form(ours):
    class Local(BaseModel):
        at: tuple[int, int]

    class Mixed(GraphARCState):
        items: list[Local | Note] = []

    graph = chain(idle, schema=Mixed, strict=True).compile(ours, interrupt_before=["a"])
    graph.invoke({"items": [Local(at=(1, 2)), note(threading.Lock()), note()]}, thread_id="t")
    local, locked, exact = graph.invoke(None, thread_id="t")["items"]
    assert (local, locked.at, locked._secret, exact) == (Local(at=(1, 2)), (1,), 0, note())


def test_a_nested_model_in_our_saver_follows_its_class(ours, monkeypatch):
    def build(model):
        schema = create_model("Stored", notes=(tuple[model, ...], ()), __base__=GraphARCState)
        return chain(idle, schema=schema, strict=True).compile(ours, interrupt_before=["a"])

    build(Note).invoke({"notes": [note()]}, thread_id="t")
    changed = create_model(
        "Note", at=(list[int], []), gained=(str, "default"), __base__=Note, __module__=__name__
    )
    monkeypatch.setitem(globals(), "Note", changed)
    [found] = build(changed).invoke(None, thread_id="t")["notes"]
    assert (found.at, found.gained, found._secret) == ([1], "default", 5)


class Before(GraphARCState):
    refund: int = 0


def paused(saver, **given):
    chain(idle, schema=Before, strict=True).compile(saver, interrupt_before=["a"]).invoke(
        given, thread_id="t"
    )


def test_a_field_that_was_added_gets_its_default(driver, saver):
    ids = iter(range(100))

    class After(Before):
        notes: Annotated[list[str], operator.add] = ["default"]
        id: int = Field(default_factory=lambda: next(ids))

    paused(saver)
    graph = chain(lambda state: {"notes": [f"saw {state.id}"]}, schema=After, strict=True).compile(saver)
    result = driver.invoke(graph, None, thread_id="t")
    assert result["notes"] == ["default", f"saw {result['id']}"]
    assert driver.state(graph, "t").values == result


class Constrained(GraphARCState):
    refund: int = Field(0, le=100)


class Retyped(GraphARCState):
    refund: list[int] | Annotated[int, Field(le=100)] = 0


class Checked(Before):
    @field_validator("refund")
    @classmethod
    def is_small(cls, refund):
        if refund > 100:
            raise ValueError("too much")
        return refund


class CheckedWhole(Before):
    @model_validator(mode="after")
    def is_small(self):
        assert self.refund <= 100, "the refund is too large"
        return self


@pytest.mark.parametrize("given", [None, {}, Command(resume=1)], ids=repr)
@pytest.mark.parametrize("schema", [Constrained, Retyped, Checked, CheckedWhole])
def test_what_todays_class_refuses_reaches_no_node_and_can_be_repaired(driver, schema, given):
    paused(saver := InMemorySaver(), refund=5000)
    paid = []
    graph = chain(lambda state: paid.append(state.refund), schema=schema, strict=True).compile(saver)
    with pytest.raises(StateTypeError, match=r"stored state of thread 't'.*refund"):
        driver.invoke(graph, given, thread_id="t")
    assert (paid, graph.get_state("t").values) == ([], {"refund": 5000})
    graph.update_state("t", {"refund": 50}, as_node=START)
    driver.invoke(graph, None, thread_id="t")
    assert paid == [50]


def test_input_may_replace_what_is_invalid():
    paused(saver := InMemorySaver(), refund=5000)
    graph = chain(idle, schema=Constrained, strict=True).compile(saver)
    assert graph.invoke({"refund": 5}, thread_id="t") == {"refund": 5}


def test_a_required_field_that_was_added_is_named():
    class After(Before):
        owner: str

    paused(saver := InMemorySaver())
    graph = (
        GraphARC(After, name="g", strict=True)
        .add_node("a", idle, writes=())
        .add_edge(START, "a")
        .compile(saver)
    )
    with pytest.raises(StateTypeError, match="owner"):
        graph.invoke(None, thread_id="t")
    assert graph.invoke(Command(update={"owner": "me"}), thread_id="t") == {"refund": 0, "owner": "me"}
