"""A reader that remembers what has passed gives what the class itself would, and repeats no work."""

import operator
from collections import deque
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    OnErrorOmit,
    ValidationError,
    field_validator,
    model_validator,
)

from grapharc import END, GraphARCState
from grapharc._state.revalidation import StateReader
from grapharc._state.views import Reads, View
from tests.support.graphs import chain, fan_out, idle


class Item(BaseModel):
    size: int = Field(0, alias="Size")
    model_config = ConfigDict(validate_by_name=True)


class Watched(BaseModel):
    @model_validator(mode="after")
    def look(self):
        return self


class Lists(GraphARCState):
    items: Annotated[list[Item], operator.add] = []
    messages: Annotated[list[AnyMessage], add_messages] = []
    numbers: list[int] = []
    recent: deque[int] = Field(default_factory=deque)
    capped: list[int] = Field([], max_length=20)
    checked: list[Annotated[int, AfterValidator(lambda number: abs(number))]] = []
    watched: list[Watched] = []


def test_only_the_users_own_code_counts_as_watching():
    class Whole(Lists):
        @model_validator(mode="after")
        def look(self):
            return self

    class Sideways(Lists):
        @field_validator("capped")
        @classmethod
        def look(cls, value, info):
            info.data["numbers"].sort()
            return value

    class Unknown(Lists):
        late: Annotated[int, AfterValidator(lambda value, info: len(info.data))] = 0

    assert [name for name, rule in View(Lists).rules.items() if rule.runs_user_code] == ["checked", "watched"]
    assert View(Whole).rules is View(Sideways).rules is View(Unknown).rules is None


class Varied(Lists):
    model_config = ConfigDict(str_strip_whitespace=True, extra="allow")
    required: int = Field(alias="Required")
    words: list[str] | None = None
    sifted: list[OnErrorOmit[int]] = []
    table: dict[Any, int] = {}
    anything: Any = None
    _private: int = 7
    informed: Any = Field(0, validate_default=True)

    @field_validator("informed")
    @classmethod
    def inform(cls, value, info):
        if value == info.data.get("required"):
            raise ValueError("they are equal")
        return value, info.field_name, info.data.get("required"), "table" in info.data


LISTS = ["items", "numbers", "capped", "checked", "words", "sifted", "anything"]
members = st.sampled_from([1, -2, "3", " 4 ", "x", {"size": "5"}, Item(), None])
edits = st.tuples(
    st.sampled_from([*LISTS, "table", "required", "informed"]),
    st.sampled_from(["append", "append", "prepend", "cut", "drop", "replace"]),
    members,
    st.none() | st.frozensets(st.sampled_from(list(Varied.model_fields))),
)


def edited(value, method, member):
    if isinstance(value, dict) and method != "replace":
        return value | {0 if method == "cut" else len(value): member}
    if not isinstance(value, list) or method == "replace":
        return member
    return {"append": [*value, member], "prepend": [member, *value]}.get(method, value[:-2])


def outcome(read, *arguments):
    try:
        state = read(*arguments)
    except ValidationError as error:
        return str(error)
    return (
        state
        if isinstance(state, dict)
        else (repr(state), state.model_fields_set, state.model_extra, state._private)
    )


@settings(max_examples=300)
@given(st.lists(edits, max_size=8))
def test_a_reader_agrees_with_the_class(steps):
    def by_class(values, names):
        state = Varied.model_validate(values, by_name=True)
        return state if names is None else {name: getattr(state, name) for name in names}

    def by_reader(values, names):
        snapshot = reader.snapshot(values, None if names is None else Reads(Varied, names, False))
        return snapshot.whole() if names is None else snapshot.fields

    reader = StateReader(VARIED)
    values = {name: [{"size": 1} if name == "items" else "1"] * 19 for name in LISTS}
    values |= {"required": 1, "table": {0: 0}}
    for name, method, member, names in steps:
        changed = values | {name: edited(values.get(name), method, member)}
        if method == "drop":
            del changed[name]
        expected = outcome(by_class, changed, names)
        assert outcome(by_reader, changed, names) == expected
        values = values if isinstance(expected, str) else changed


VARIED = View(Varied)


def test_a_long_list_is_still_converted_and_checked_at_every_step():
    seen = []

    def node(state):
        seen.append((state.items, state.numbers))
        return {"items": [Item(size=len(seen))]}

    given = {"items": [{"size": "0"}] + [Item()] * 20, "numbers": ["1"] * 20}
    chain(node, node, node, schema=Lists).compile(engine="direct").invoke(given)
    assert seen[2] == ([Item()] * 21 + [Item(size=1), Item(size=2)], [1] * 20)

    class Spoiled(GraphARCState):
        numbers: Annotated[list[int], lambda old, new: old + (new or ["x"])] = []

    with pytest.raises(ValidationError, match=r"numbers\.20"):
        chain(lambda state: {"numbers": []}, idle, schema=Spoiled).compile(engine="direct").invoke(
            {"numbers": [1] * 20}
        )


@pytest.mark.parametrize(
    ("kind", "reducer", "write"),
    [
        (list, operator.add, lambda n: [n]),
        (list, lambda old, new: [*old, *new], lambda n: [n]),
        (dict, operator.or_, lambda n: {n: n}),
    ],
)
def test_an_unread_member_is_validated_a_fixed_number_of_times(kind, reducer, write):
    member = Annotated[int, AfterValidator(lambda number: seen.append(number) or number)]

    class Log(GraphARCState):
        log: Annotated[list[member] if kind is list else dict[int, member], reducer] = kind()
        n: int = 1

    seen, graph = [], chain(lambda state: {"n": state.n + 1, "log": write(state.n)}, schema=Log)
    graph.add_conditional_edge("a", lambda state: state.n < 30, {True: "a", False: END})
    assert len(graph.compile(engine="direct").invoke({})["log"]) == 29
    assert seen.count(1) == seen.count(29) == 2


def test_a_validator_that_takes_info_runs_again_only_when_what_it_reads_changes():
    class Range(GraphARCState):
        low: int = 0
        high: int = 9
        n: int = 0

        @field_validator("high")
        @classmethod
        def is_above(cls, value, info):
            seen.append(info.data["low"])
            assert value > info.data["low"]
            return value

    seen, writes = [], [{"n": 1}, {"n": 2}, {"low": 1}, {"n": 3}, {"low": 5}, {}]
    graph = chain(*(lambda state, *, write=write: write for write in writes), schema=Range)
    with pytest.raises(ValidationError, match="high"):
        graph.compile(engine="direct").invoke({"high": 5})
    assert seen == [0, 1, 5, 5]


def test_a_workers_router_merges_only_what_it_reads():
    def reducer(old, new):
        merges.append(new)
        return old + new

    class Batch(GraphARCState):
        rows: Annotated[list[int], reducer] = []
        last: Annotated[list[int], operator.add] = []

    merges, seen = [], []
    graph = fan_out(lambda n: {"rows": [n], "last": [n]}, range(5), schema=Batch)
    graph.add_conditional_edge("w", lambda batch: seen.append(batch.last), {None: END})
    assert graph.compile(engine="direct").invoke({})["rows"] == [0, 1, 2, 3, 4]
    assert (len(merges), sorted(seen)) == (5, [[0], [1], [2], [3], [4]])
