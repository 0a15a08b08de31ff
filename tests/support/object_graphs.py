"""Random graphs of objects, and a comparison of two copies that includes what they share."""

import collections
import copy
import copyreg
import dataclasses
import datetime
import decimal
import enum
import functools
import types
import uuid
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr, RootModel

T = TypeVar("T")


class Colour(enum.Enum):
    RED = 1


class Model(BaseModel):
    model_config = ConfigDict(extra="allow")
    first: Any = None
    second: Any = None
    _private: Any = PrivateAttr(None)


class FrozenBox(BaseModel, Generic[T], frozen=True):
    first: T | None = None


class HookedModel(BaseModel):
    first: Any = None
    copies: int = 0

    def __deepcopy__(self, memo=None):
        twin = super().__deepcopy__(memo)
        twin.copies += 1
        return twin


@dataclasses.dataclass(eq=False)
class Record:
    first: Any = None

    def __hash__(self):
        return 1  # The order of a set must not depend on addresses.


@dataclasses.dataclass(eq=False, slots=True)
class Slotted:
    first: Any = None
    second: Any = None


@dataclasses.dataclass(eq=False, slots=True, frozen=True)
class FrozenSlotted:
    first: Any = None
    second: Any = None


class Mixed(Slotted):
    def method(self):
        return self


class Hooked(Record):
    def __deepcopy__(self, memo):
        twin = memo[id(self)] = Hooked()
        twin.first = copy.deepcopy(self.first, memo)
        twin.memo_type = type(memo)
        return twin


class Stateful(Record):
    def __getstate__(self):
        return [self.first]

    def __setstate__(self, state):
        self.restored = state


class Reduced(Record):
    def __reduce_ex__(self, protocol):
        return Reduced, (protocol,), {"second": vars(self).get("second")}


class Registered(Record):
    pass


copyreg.pickle(Registered, lambda original: (Registered, ("by copyreg",)))


class ListSubclass(list):
    pass


Pair = collections.namedtuple("Pair", "first second")

VALUES = (datetime.datetime, datetime.timedelta, decimal.Decimal, uuid.UUID)
LEAVES = [
    *(None, True, 7, 2**70, 1.5, "text", b"bytes", 1j, range(3), len, int, Model, Colour.RED, ()),
    datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
    datetime.timedelta(1),
    decimal.Decimal("1.5"),
    uuid.UUID(int=1),
]


def message(first, _second):
    # Imported late, since LangChain takes long to load under valgrind.
    from langchain_core.messages import AIMessage

    return AIMessage("hello", id="greeting", additional_kwargs={"first": first})


def _with_attribute(holder: Any, member: Any) -> Any:
    holder.second = member
    return holder


# Each takes two earlier objects. Copying these runs no hook.
PLAIN = [
    lambda a, b: [a, b],
    lambda a, b: [],
    lambda a, b: {"first": a, (1, "key"): b},
    lambda a, b: {},
    lambda a, b: (a, b),
    lambda a, b: {1, 9, 17, "x", (2, 3)},
    lambda a, b: frozenset({1, "x"}),
    lambda a, b: Model(first=a, extra=b),
    lambda a, b: FrozenBox[Any](first=a),
    lambda a, b: RootModel[Any](a),
    message,
    lambda a, b: Record(a),
    Slotted,
    FrozenSlotted,
    Mixed,
    lambda a, b: collections.OrderedDict(first=a, third=b),
    lambda a, b: collections.defaultdict(list, first=a),
    lambda a, b: collections.deque([a, b], maxlen=9),
    lambda a, b: collections.Counter("abca"),
    lambda a, b: bytearray(b"ab"),
]
ODD = [
    lambda a, b: Hooked(a),
    lambda a, b: HookedModel(first=a),
    lambda a, b: Stateful(a),
    lambda a, b: Reduced(a),
    lambda a, b: Registered(a),
    lambda a, b: ListSubclass([a, b]),
    lambda a, b: collections.OrderedDict({Colour.RED: a}),
    lambda a, b: collections.defaultdict(Mixed(a).method, first=b),
    lambda a, b: collections.Counter(first=a),
    lambda a, b: _with_attribute(collections.OrderedDict(first=a), b),
    lambda a, b: {Record(a): b, Colour.RED: a},
    lambda a, b: {Record(a)},
    lambda a, b: Mixed(a).method,
    lambda a, b: vars(a) if isinstance(a, Record | Model) else bytearray(b"ab"),
    lambda a, b: object(),
    Pair,
]


def build(makers: list[Any], steps: list[Any], links: list[Any]) -> list[Any]:
    """The root of a graph. `steps` make objects from earlier ones, and `links` then close cycles."""
    made = []

    def pick(number):
        return made[-1 - number % len(made)] if made and number % 3 else LEAVES[number % len(LEAVES)]

    for maker, first, second in steps:
        made.append(makers[maker % len(makers)](pick(first), pick(second)))
    for holder, member in links:
        link(pick(holder), pick(member))
    # Dropping `made` matters: the copier treats an object with one reference specially.
    return made[-3:]


def link(holder: Any, member: Any) -> None:
    if isinstance(holder, list | collections.deque):
        holder.append(member)
    # The standard library cannot copy a cycle through a counter.
    elif isinstance(holder, dict) and not isinstance(holder, collections.Counter):
        holder["second"] = member
    elif isinstance(holder, Model):
        holder._private = member
    elif isinstance(holder, Record | Slotted | FrozenSlotted):
        object.__setattr__(holder, "second", member)


_SETTINGS = {collections.deque: ["maxlen"], collections.defaultdict: ["default_factory"]}


def _parts(value):
    parts = []
    if isinstance(value, dict):
        parts += [part for entry in value.items() for part in entry]
    elif isinstance(value, list | tuple | set | frozenset | collections.deque | bytearray):
        parts += value
    elif isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    parts += [getattr(value, name) for name in _SETTINGS.get(type(value), ())]
    if isinstance(value, BaseModel):
        parts += [value.__pydantic_extra__, value.__pydantic_private__, value.__pydantic_fields_set__]
    if isinstance(value, Slotted | FrozenSlotted):
        parts += [value.first, value.second]
    if hasattr(value, "__dict__") and not isinstance(value, type | enum.Enum | types.FunctionType):
        parts.append(vars(value))
    return parts


def reachable(root):
    """Every object in the graph, by its id."""
    found, pending = {}, [root]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            pending += _parts(value)
    return found


def is_mutable(value):
    return isinstance(value, list | dict | set | BaseModel | Record | Slotted | FrozenSlotted)


def vandalize(root, edits):
    """Edits objects all over the graph. Each edit is a victim, a method and an object to put in."""
    for victim, method, member in edits:
        objects = list(reachable(root).values())
        victims = [value for value in objects if is_mutable(value)]
        members = [*objects, [], {"new": []}, Model(first=[])]
        edit(victims[victim % len(victims)], method, members[member % len(members)])


def edit(victim: Any, method: int, member: Any) -> None:
    if isinstance(victim, list):
        edits = [
            victim.clear,
            victim.reverse,
            lambda: victim.append(member),
            lambda: victim.insert(0, member),
        ]
    elif isinstance(victim, collections.Counter):
        edits = [victim.clear, lambda: victim.update("new")]
    elif isinstance(victim, dict):
        key = next(iter(victim), "first")
        edits = [
            victim.clear,
            lambda: victim.update(added=member),
            lambda: victim.update({key: member}),
            lambda: victim.update({key: victim.pop(key, None)}),
        ]
    elif isinstance(victim, set):
        edits = [victim.clear, lambda: victim.add("added"), lambda: victim and victim.add(victim.pop())]
    elif isinstance(victim, BaseModel) and not isinstance(victim, RootModel):
        names = ["__dict__", "__pydantic_extra__", "__pydantic_private__"]
        edits = [functools.partial(object.__setattr__, victim, name, {"first": member}) for name in names]
    else:
        edits = [lambda: link(victim, member)]
    edits[method % len(edits)]()


def shape(original, duplicate):
    """A flat description of `duplicate`: types, values, and what it shares within or with `original`."""
    originals = reachable(original)
    description, numbers, pending = [], {}, [duplicate]
    while pending:
        value = pending.pop()
        if isinstance(value, (str, int, *VALUES)):
            description.append(value)
        elif _holds_only_values(value):
            description.append(("values", value))
        elif id(value) in originals:
            description.append(("original", id(value)))
        elif id(value) in numbers:
            description.append(("again", numbers[id(value)]))
        else:
            numbers[id(value)] = len(numbers)
            parts = _parts(value)
            description.append((type(value), len(parts)))
            pending += parts
    return description


def _holds_only_values(value):
    """A tuple around a date is as immutable as the date, which our copier shares."""
    return type(value) is tuple and all(
        isinstance(item, (str, int, *VALUES))
        or any(item is leaf for leaf in LEAVES)
        or _holds_only_values(item)
        for item in value
    )
