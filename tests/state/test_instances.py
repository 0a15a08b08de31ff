"""Under strict, an instance is checked as it is: refused if it was edited into invalidity, and else kept."""

import dataclasses
import datetime
import enum
import ipaddress
import re
import uuid
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import pydantic
import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, AnyMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    RootModel,
    ValidationError,
    WrapValidator,
    create_model,
    field_validator,
    model_validator,
)
from typing_extensions import TypeAliasType, TypedDict

from grapharc import GraphARCState
from grapharc.runtime.graph import StateTypeError
from tests.support.graphs import chain, idle

T = TypeVar("T")


def holding(annotation, value):
    schema = create_model("Holder", value=(annotation | None, None), __base__=GraphARCState)
    return chain(lambda state: {"value": value}, schema=schema, strict=True)


def stored(annotation, value):
    return holding(annotation, value).compile().invoke({})["value"]


def edited(instance, **changes):
    for name, value in changes.items():
        object.__setattr__(instance, name, value)
    return instance


class Account(BaseModel):
    credit: int = Field(0, ge=0, alias="Credit")
    owner: Annotated[str, AfterValidator(lambda owner: f"#{owner}")] = ""
    _secret: str = PrivateAttr("")

    @cached_property
    def double(self):
        return 2 * self.credit


class Premium(Account):
    level: int = Field(1, le=3)


class Bank(BaseModel):
    accounts: list[Account]


class Guarded(BaseModel):
    account: Account

    def __init__(self, **values):
        super().__init__(**values)


@dataclasses.dataclass
class Plain:
    account: Account


@pydantic.dataclasses.dataclass
class Validating:
    account: Account


class Keyed(TypedDict):
    account: Account


class Pair(NamedTuple):
    account: Account


class Box(BaseModel, Generic[T]):
    item: T


class Extras(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Account]


Accounts = RootModel[list[Account]]
Tree = TypeAliasType("Tree", "Account | list[Tree]")

PLACES = {
    "itself": (Account, lambda one: one),
    "list": (list[Account], lambda one: [one]),
    "sequence": (Sequence[Account], lambda one: (one,)),
    "dict": (dict[str, tuple[int, Account]], lambda one: {"key": (1, one)}),
    "union": (int | Bank | Account, lambda one: one),
    "model": (Bank, lambda one: Bank(accounts=[one])),
    "dataclass": (Plain, Plain),
    "pydantic dataclass": (Validating, Validating),
    "typed dict": (Keyed, lambda one: {"account": one}),
    "named tuple": (Pair, Pair),
    "root model": (Accounts, lambda one: Accounts([one])),
    "generic": (Box[Account], lambda one: Box[Account](item=one)),
    "extras": (Extras, lambda one: Extras(other=one)),
    "recursive alias": (Tree, lambda one: [[one]]),
}
SPOILED = {
    "assigned": lambda: edited(Account(), credit=-1),
    "copied": lambda: Account().model_copy(update={"credit": "1"}),
    "constructed": lambda: Account.model_construct(owner=7),
    "subclass": lambda: edited(Premium(), level=4),
}


@pytest.mark.parametrize("place", PLACES)
def test_an_instance_is_checked_wherever_it_is(place):
    annotation, around = PLACES[place]
    account = Premium(Credit=1, owner="ada")
    account._secret = f"kept {account.double}"
    assert stored(annotation, around(account)) == around(account)
    for spoil in SPOILED.values():
        with pytest.raises(StateTypeError, match=r"node 'a' wrote \['value'\]"):
            stored(annotation, around(spoil()))


@pytest.mark.parametrize(("model", "key"), [(Box[Account], "item"), (Guarded, "account"), (Plain, "account")])
def test_an_instance_in_a_dict_that_becomes_a_model(model, key):
    assert getattr(stored(model, {key: Account(owner="ada")}), key).owner == "#ada"
    with pytest.raises(StateTypeError, match=f"at value.{key}.credit"):
        stored(model, {key: SPOILED["assigned"]()})


@pytest.mark.usefixtures("engine")
def test_every_way_into_the_state_checks_instances():
    class Shop(GraphARCState):
        bank: Bank = Bank(accounts=[])

    graph = chain(idle, schema=Shop, strict=True).compile(InMemorySaver(), interrupt_before=["a"])
    graph.invoke({}, thread_id="t")
    bad = {"bank": Bank(accounts=[SPOILED["assigned"]()])}
    for given in (bad, Shop(**bad), Command(update=bad), Shop.model_construct(bank=7)):
        for thread in ("t", "new"):
            with pytest.raises(ValidationError, match="bank"):
                graph.invoke(given, thread_id=thread)
    with pytest.raises(StateTypeError, match=r"at bank.accounts.0.credit"):
        graph.update_state("t", bad)
    assert graph.invoke(None, thread_id="t") == {"bank": Bank(accounts=[])}


class Color(enum.Enum):
    RED = "red"


class Cents:
    def __init__(self, amount):
        self.amount = amount

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return handler(Annotated[int, AfterValidator(cls)])


def marked_once(text):
    assert not text.startswith("#")
    return f"#{text}"


@pytest.mark.parametrize("config", [{}, {"use_enum_values": True, "str_to_lower": True}])
@pytest.mark.parametrize(
    ("annotation", "given"),
    [
        (Annotated[str, Field(max_length=1), AfterValidator(marked_once)], "a"),
        (Annotated[list[int], BeforeValidator(lambda text: text.split(","))], "1,2"),
        (Annotated[int, PlainValidator(len)], "abc"),
        (Annotated[int, Field(le=5), WrapValidator(lambda value, inner: inner(value) * 10)], 5),
        (Annotated[list[int], AfterValidator(tuple)], [1]),
        (Annotated[set[int], AfterValidator(sorted)], [1]),
        (Annotated[str, AfterValidator(lambda text: Path(text).parent)], "a"),
        (Annotated[str, AfterValidator(marked_once), Field(pattern="^#")], "a"),
        (Annotated[int, Field(default=None)], pydantic.fields.PydanticUndefined),
        (Annotated[str, Field(default_factory=uuid.uuid4)], pydantic.fields.PydanticUndefined),
        (Cents, 3),
        (pydantic.Json[list[int]], "[1]"),
        (pydantic.Base64Bytes, "12k0"),
        (pydantic.SecretStr, "a"),
        (Annotated[pydantic.SecretStr, Field(min_length=1)], "a"),
        (pydantic.Secret[int], 1),
        (pydantic.HttpUrl, "http://localhost"),
        (pydantic.ByteSize, "1kb"),
        (pydantic.ImportString, "math.pi"),
        (pydantic.JsonValue, {"a": [1, None]}),
        (pydantic.AwareDatetime, "2020-01-01T00:00:00Z"),
        (Color, "red"),
        (Literal[Color.RED], Color.RED),
        (dict[Color, float], {"red": 1}),
        (Path, "a"),
        (Decimal, "1.5"),
        (uuid.UUID, "0" * 32),
        (datetime.timedelta, 1),
        (re.Pattern, "a"),
        (ipaddress.IPv4Address, "127.0.0.1"),
        (type[Account], Premium),
        (deque[int], ["1"]),
        (frozenset[int], ["1"]),
        (OrderedDict[str, int], {"a": "1"}),
        (defaultdict[str, list[int]], {"a": ["1"]}),
        (Mapping[str, int], {"a": "1"}),
        (Any, Account.model_construct(owner=7)),
    ],
)
def test_whatever_validation_makes_is_accepted_as_it_is(annotation, given, config):
    model = create_model("Made", made=annotation, __config__=config)
    instance = model() if given is pydantic.fields.PydanticUndefined else model(made=given)
    kept = stored(model, instance).made
    assert type(kept) is type(instance.made)
    assert vars(kept) == vars(instance.made) if annotation is Cents else kept == instance.made


class Person(BaseModel):
    model_config = ConfigDict(extra="forbid")
    email: str = Field("a@b", max_length=5)
    born: int = 0
    died: int = 0
    friends: list["Person"] = []

    @field_validator("email")
    @classmethod
    def normalized(cls, email):
        email = email.strip()
        assert "@" in email
        return email.lower()

    @field_validator("died")
    @classmethod
    def in_order(cls, died, info):
        assert died >= info.data["born"]
        return died

    @model_validator(mode="after")
    def not_too_old(self):
        assert self.died - self.born < 150
        return self

    def model_post_init(self, context):
        assert self.born != 13


@dataclasses.dataclass
class Span:
    length: int

    def __post_init__(self):
        if self.length < 0:
            raise ValueError("negative")


@pytest.mark.parametrize(
    "changes",
    [{"email": "ab"}, {"email": "ab@cde"}, {"born": 6}, {"died": 200}, {"born": 13, "died": 20}, {"typo": 1}],
)
def test_the_checks_in_a_nested_models_own_code_hold(changes):
    with pytest.raises(StateTypeError):
        stored(Person, Person(friends=[Person(died=5)]).model_copy(update={"died": 5} | changes))
    holder = Person(friends=[Person()])
    holder.friends[0] = Person(died=5).model_copy(update=changes)
    with pytest.raises(StateTypeError, match=r"at value\.friends\.0"):
        stored(Person, holder)


def test_the_check_in_a_dataclasses_post_init_holds():
    assert stored(Span, Span(1)) == Span(1)
    with pytest.raises(StateTypeError, match="negative"):
        stored(Span, edited(Span(1), length=-1))


def test_a_model_validator_is_not_applied_twice_but_what_it_derives_is_updated():
    class Taxed(BaseModel):
        price: int

        @model_validator(mode="after")
        def add_tax(self):
            self.price += 5
            return self

    class Summed(BaseModel):
        prices: list[int]
        total: int = 0

        @model_validator(mode="after")
        def add_up(self):
            self.total = sum(self.prices)
            return self

    assert [one.price for one in stored(list[Taxed], [Taxed(price=1), {"price": 1}])] == [6, 6]
    assert stored(Summed, edited(Summed(prices=[1]), prices=[1, 2])).total == 3


class Link(BaseModel):
    n: int = Field(0, ge=0)
    next: "Link | None" = None


@pytest.mark.parametrize("is_cycle", [False, True])
def test_a_long_chain_and_a_cycle(is_cycle):
    first = last = Link()
    for _ in range(600):
        first = Link(next=first)
    last.next = first if is_cycle else None
    assert stored(Link, first).next.n == 0
    last.n = -1
    with pytest.raises(StateTypeError, match="greater than or equal to 0"):
        stored(Link, first)


def test_messages():
    call = {"name": "f", "args": {}, "id": "1"}
    messages = [
        HumanMessage([{"type": "text", "text": "a"}], id="1", unknown=1),
        AIMessage("b", tool_calls=[call], id="2"),
        AIMessageChunk("c", tool_calls=[call], id="3"),
        ToolMessage("d", tool_call_id="1", artifact={1}, id="4"),
    ]
    assert stored(list[AnyMessage], messages) == messages
    with pytest.raises(StateTypeError, match="content"):
        stored(list[AnyMessage], [edited(AIMessage("a"), content=7)])
