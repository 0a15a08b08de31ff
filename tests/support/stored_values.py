"""Values of every kind that the saver stores, and a comparison that tells any two types apart.

The fixture of the saver's format holds these classes by name.
"""

import dataclasses
import enum
import ipaddress
import pathlib
import re
from array import array
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any, Generic, List, Literal, NamedTuple, Optional, TypeVar  # noqa: UP035
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy
import pydantic
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langgraph.store.base import Item
from langgraph.types import Command, Interrupt, Overwrite, Send
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, RootModel, TypeAdapter, field_validator

from grapharc import Budget

T = TypeVar("T")


class Colour(enum.Enum):
    RED = (1, 0, 0)


class Level(enum.IntEnum):
    HIGH = 3


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: int = 0


@dataclasses.dataclass
class Parcel:
    content: Any

    def __post_init__(self):
        self.label = "derived"
        self.content = [self.content]

    class Inner(BaseModel):
        n: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    key: Any


@pydantic.dataclasses.dataclass
class Checked:
    n: int


class Box(BaseModel, Generic[T]):
    item: T


class Loud(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: str = Field("", alias="Text")
    hidden: Any = Field(None, exclude=True)
    _calls: int = PrivateAttr(0)

    @field_validator("text")
    @classmethod
    def add_emphasis(cls, text):
        return text + "!"

    @cached_property
    def reader(self):
        return iter(self.text)


class Tags(RootModel[list[str]]):
    pass


Wide = pydantic.create_model("Wide", __module__=__name__, **{f"f{n}": (int, n) for n in range(70)})


def _used_loud():
    loud = Loud(Text="hey", hidden=(1,), more={2})
    loud._calls = 3
    assert loud.reader
    return loud


_CALL = {"name": "weigh", "args": {"unit": "kg"}, "id": "c1"}
_LISBON = ZoneInfo("Europe/Lisbon")

SAMPLES = {
    "scalars": [None, True, 0, -1, 2**63 - 1, -(2**63), 1.5, -0.0, float("inf"), float("nan"), "", b"\0"],
    "big integers": [2**63, 2**64, -(2**63) - 1, 7**6000, -(2**200)],
    "text": ["a\0b", "\ud800", "\ud83d\ude00", "\U0001f600", {"\udcff": "x" * 300 + "\udcff"}],
    "tuples": [(), (1, (2, [3])), {(1, 2): 3, None: 4, 1.5: 5, frozenset([1]): 6}, {(0, 1)}, frozenset("a")],
    "collections": [
        deque([1], 5),
        OrderedDict(b=1, a=2),
        Counter("aab"),
        defaultdict(list, a=[1]),
        ChainMap({"a": 1}, {}),
        *(UserDict(a=1), UserList([1]), UserString("a"), MappingProxyType({"a": 1})),
        *(SimpleNamespace(a=(1,)), array("d", [0.5]), range(1, 2**70, 3), bytearray(b"a")),
    ],
    "numbers": [1 + 2j, Decimal("1.10"), Decimal("-NaN"), Fraction(1, 3), pydantic.ByteSize(5)],
    "times": [
        datetime(2027, 10, 31, 1, 30, fold=1, tzinfo=_LISBON),
        datetime(1, 1, 1, 0, 0, 0, 1),
        datetime(2027, 1, 1, tzinfo=UTC),
        datetime(2027, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=45), "NPT")),
        TypeAdapter(datetime).validate_python("2027-01-01T00:00:00+02:00"),
        *(time(1, 2, tzinfo=_LISBON), date(2027, 1, 2), timedelta(-1, 2, 3)),
    ],
    "names": [
        *(UUID(int=5), re.compile("a+", re.I), re.compile(b"b"), pathlib.PurePosixPath("/a/b")),
        *(pathlib.PureWindowsPath("c:/a"), ipaddress.ip_address("::1"), ipaddress.ip_network("10.0.0.0/8")),
        *(pydantic.HttpUrl("https://example.org/a"), pydantic.PostgresDsn("postgres://a,b/c")),
        *(pydantic.SecretStr("s"), pydantic.SecretBytes(b"s"), pydantic.NameEmail("A", "a@example.org")),
    ],
    "enums": [Colour.RED, Level.HIGH, Rights.READ | Rights.WRITE, Rights(0), {Level.HIGH: 1}],
    "records": [Point((1,)), Parcel({1}), {Frozen((1,))}, Checked(1), Parcel.Inner(), Budget(max_tokens=1)],
    "models": [
        _used_loud(),
        Loud(),
        Tags(["a"]),
        Wide(f69=1),
        Box.model_construct(),
        Box(item=Box(item=Loud())),
    ],
    "generic models": [
        Box[int](item=1),
        Box[Box[str]](item={"item": "a"}),
        Box[dict[str, tuple[int, ...]]](item={}),
        Box[Point | None](item=None),
        Box[Optional[List[int]]](item=[1]),  # noqa: UP006, UP045
        Box[Literal["a", 1]](item="a"),
        Box[Any](item=b""),
    ],
    "messages": [
        HumanMessage([{"type": "text", "text": "hi"}], id="1"),
        AIMessage("x" * 3000, tool_calls=[_CALL], id="2", unknown="kept"),
        *(
            ToolMessage("", tool_call_id="c1", artifact=Point(1), id="3"),
            AIMessageChunk("a", id="4"),
            RemoveMessage("1"),
        ),
        *(AIMessage("text").text, Document("page", metadata={"at": (1, 2)})),
    ],
    "LangGraph's": [
        *(Send("a", (1,), timeout=5), Interrupt({"q": (1,)}, "id"), Overwrite([1])),
        Command(update={"a": (1,)}, goto=(Send("a", 1),)),
        Item(value={}, key="k", namespace=("a",), created_at=datetime.min, updated_at=datetime.max),
    ],
    "arrays": [numpy.arange(6.0).reshape(2, 3).T, numpy.float32(1.5), numpy.array([], "U2"), numpy.array(3)],
    "long": [
        list(range(3000)),
        {f"key {n}": "v" * (n % 200) for n in range(400)},
        [0] * 5000,
        ["x" * 200] * 99,
    ],
}


def anatomy(value):
    """Equal for two values only if they are equal and of the same types throughout."""
    kind = type(value)
    if isinstance(value, BaseModel):
        fields = {name: item for name, item in vars(value).items() if name != "reader"}
        parts = fields, value.model_fields_set, value.__pydantic_extra__, value.__pydantic_private__
    elif isinstance(value, set | frozenset):
        return kind, sorted(map(repr, map(anatomy, value)))
    elif kind in (dict, OrderedDict, Counter, defaultdict):
        parts = *value.items(), repr(getattr(value, "default_factory", None))
    elif isinstance(value, list | tuple | deque):
        parts = *value, repr(getattr(value, "maxlen", None)) if kind is deque else None
    elif dataclasses.is_dataclass(value) or kind in (Send, Item, SimpleNamespace):
        parts = [(name, getattr(value, name)) for name in getattr(kind, "__slots__", None) or vars(value)]
    elif isinstance(value, pydantic.SecretStr | pydantic.SecretBytes):
        return kind, value.get_secret_value()
    else:
        return kind, hex(value) if kind is int else repr(value)
    return kind, [anatomy(part) for part in parts]
