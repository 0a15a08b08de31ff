"""What a step validates, and what the user's code can reach while it does."""

import dataclasses
import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import add_messages
from langgraph.types import Command, Overwrite
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from grapharc import GraphARCState
from grapharc._state.validators import fields_read_by, takes_own_output
from grapharc.runtime.graph import END, StateTypeError
from tests.support.graphs import chain, fan_out, idle

pytestmark = pytest.mark.usefixtures("engine")
both_modes = pytest.mark.parametrize("strict", [False, True])


def writing(*updates, schema, strict=True):
    nodes = [lambda state, *, update=update: update for update in updates]
    return chain(*nodes, schema=schema, strict=strict)


def state_of(**fields):
    return create_model("State", __base__=GraphARCState, **fields)


def noting(calls):
    def note(value):
        calls.append(value)
        return value

    return AfterValidator(note)


def collect(old, new):
    old.extend(new if isinstance(new, list) else [new])
    return old


class Window(GraphARCState):
    start: int = 0
    end: int = 0

    @field_validator("end")
    @classmethod
    def doubled(cls, end, info):
        assert end >= info.data["start"]
        return 2 * end


def test_a_write_that_equals_the_input_is_validated():
    assert writing({"end": 6}, schema=Window).compile().invoke(Window(end=3))["end"] == 12


def test_an_instance_in_a_command_is_not_transformed_again():
    graph = writing(None, schema=Window).compile(InMemorySaver(), interrupt_before=["a"])
    graph.invoke({}, thread_id="t")
    assert graph.invoke(Command(update=Window(end=3)), thread_id="t")["end"] == 6


def test_a_field_is_checked_again_when_one_that_it_reads_is_written():
    assert writing({"start": 6}, schema=Window).compile().invoke({"end": 3}) == {"start": 6, "end": 6}
    with pytest.raises(StateTypeError, match=r"wrote \['start'\].*at end"):
        writing({"start": 7}, schema=Window).compile().invoke({"end": 3})


def test_what_the_class_assigns_is_checked_and_not_repeated_for_an_instance():
    class Fee(BaseModel):
        credit: int = Field(9, ge=0)

        @model_validator(mode="after")
        def charge(self):
            self.credit -= 5
            return self

    assert writing(None, schema=Fee).compile().invoke(Fee()) == {"credit": 4}
    with pytest.raises(StateTypeError, match="greater than or equal to 0"):
        writing({"credit": 1}, schema=Fee).compile().invoke({})


class Line(BaseModel):
    price: int = Field(ge=0)


def discounted(line):
    line.price -= 5
    return line


class ByField(GraphARCState):
    line: Annotated[Line, AfterValidator(discounted)]


class ByModel(GraphARCState):
    line: Line

    def model_post_init(self, context):
        discounted(self.line)


@pytest.mark.parametrize("schema", [ByField, ByModel])
def test_an_instance_that_a_validator_edits_is_checked(schema):
    given = {"line": {"price": 9}}
    assert writing({"line": Line(price=6)}, schema=schema).compile().invoke(given) == {"line": Line(price=1)}
    with pytest.raises(StateTypeError, match=r"at line\.price"):
        writing({"line": Line(price=1)}, schema=schema).compile().invoke(given)


def test_a_model_validator_edits_each_item_of_a_reduced_list_once():
    class Order(GraphARCState):
        n: int = 0
        lines: Annotated[list[dict[str, int]], operator.add] = []

        @model_validator(mode="after")
        def add_postage(self):
            for line in self.lines:
                line["price"] += 5
            return self

    graph = writing({"lines": [{"price": 2}]}, {"n": 1}, schema=Order).compile()
    assert graph.invoke({"lines": [{"price": 1}]})["lines"] == [{"price": 6}, {"price": 7}]


def test_a_default_factory_cannot_edit_the_state():
    def drain(data):
        data["todo"].clear()
        return 0

    before, saver = state_of(todo=(list[int], [])), InMemorySaver()
    after = create_model("State", __base__=before, done=(int, Field(default_factory=drain)))
    writing(None, schema=before).compile(saver).invoke({"todo": [1]}, thread_id="old")
    graph = writing(None, schema=after).compile(saver)
    assert graph.invoke({}, thread_id="old") == {"todo": [1], "done": 0}
    assert graph.invoke({"todo": [1]}, thread_id="new") == {"todo": [1], "done": 0}


@both_modes
def test_a_validator_cannot_edit_the_callers_values(strict):
    def grow(rows):
        rows[0].append(0)
        return rows

    schema, given = state_of(rows=(Annotated[list, AfterValidator(grow)], [])), {"rows": [[]]}
    graph = writing(None, schema=schema, strict=strict).compile(InMemorySaver(), interrupt_before=["a"])
    graph.invoke(given, thread_id="t")
    graph.update_state("t", given)
    assert given == {"rows": [[]]}


def test_an_iterator_is_not_used_up_by_a_router():
    graph = writing({"ns": iter([1, 2])}, schema=state_of(ns=(list[int], [])))
    assert graph.add_conditional_edge("a", idle, {None: END}).compile().invoke({}) == {"ns": [1, 2]}


@pytest.mark.parametrize("reducer", [operator.add, collect])
def test_a_step_validates_only_what_it_wrote(reducer):
    calls = []

    def reads_low(high, info):
        calls.append(info.data["low"])
        return high

    schema = state_of(
        items=(Annotated[list[Annotated[int, noting(calls)]], reducer], []),
        low=(Annotated[int, noting(calls)], 0),
        high=(Annotated[int, AfterValidator(reads_low)], 0),
    )
    graph = chain(lambda state: calls.clear(), lambda state: {"items": [7]}, schema=schema, strict=True)
    assert graph.compile().invoke({"items": [1, 2], "low": 3, "high": 4})["items"] == [1, 2, 7]
    assert calls == [7]


def test_only_new_messages_are_checked():
    calls = []
    items = list[Annotated[AnyMessage, noting(calls)]]
    update = {"messages": [AIMessage("b", id="0"), AIMessage("c", id="9")]}
    schema = state_of(messages=(Annotated[items, add_messages], []))
    graph = chain(lambda state: calls.clear(), lambda state: update, schema=schema, strict=True).compile()
    result = graph.invoke({"messages": [AIMessage("a", id=str(n)) for n in range(3)]})
    assert [message.content for message in result["messages"]] == ["b", "a", "a", "c"]
    assert calls == update["messages"]


@pytest.mark.parametrize(
    ("validator", "expected"),
    [
        (lambda ns: sorted(ns)[-2:], [2, 3]),
        (lambda ns: [10 * n for n in ns], [30, 10, 20]),
    ],
)
def test_a_validator_of_a_whole_reduced_field(validator, expected):
    schema = state_of(ns=(Annotated[list[int], Field(max_length=3), AfterValidator(validator), collect], []))
    assert writing({"ns": [1]}, {"ns": 2}, schema=schema).compile().invoke({"ns": [3]})["ns"] == expected
    with pytest.raises(StateTypeError, match="at most 3"):
        writing({"ns": [1, 2, 3]}, schema=schema).compile().invoke({"ns": [3]})


def test_an_items_validator_runs_once_under_a_reducer_that_moves_items():
    items = list[Annotated[int, AfterValidator(lambda n: 10 * n)]]
    schema = state_of(ns=(Annotated[items, lambda old, new: [*new, *old][:2]], []))
    assert writing({"ns": [2]}, {"ns": [3]}, schema=schema).compile().invoke({"ns": [1]})["ns"] == [30, 20]


class Odd(BaseModel):
    cls: str
    self: tuple[int, ...] = ()
    values: int = Field(0, alias="cls_")


@both_modes
def test_fields_with_the_names_of_parameters(saver, strict):
    schema = state_of(cls=(str, ""), self=(int, 0), odd=(Odd | None, None))
    update = {"cls": "a", "self": 1, "odd": Odd(cls="b", self=(1,))}
    graph = writing(update, None, schema=schema, strict=strict).compile(saver, interrupt_before=["b"])
    graph.invoke({}, thread_id="t")
    assert graph.invoke(None, thread_id="t") == update


@pytest.mark.parametrize("alias", ["b", AliasChoices("z", "b")])
def test_an_alias_that_is_another_fields_name(alias):
    schema = state_of(a=(int, Field(1, validation_alias=alias)), b=(int, Field(2, alias="c")))
    assert writing({"b": 5}, schema=schema).compile().invoke({"b": 3}) == {"a": 1, "b": 5}


Name = Annotated[str, Field(pattern="^(?!main$)")]


@dataclasses.dataclass
class Branch:
    name: Name


@both_modes
def test_the_classes_regex_engine(strict):
    class Repository(GraphARCState):
        model_config = ConfigDict(regex_engine="python-re")
        name: Name = "work"
        branch: Branch = Branch("work")

    update = {"name": "fix", "branch": {"name": "fix"}}
    graph = writing(update, None, schema=Repository, strict=strict).compile(InMemorySaver())
    assert graph.invoke({}, thread_id="t") == {"name": "fix", "branch": Branch("fix")}
    for bad in ({"name": "main"}, {"branch": {"name": "main"}}):
        with pytest.raises(StateTypeError, match="pattern"):
            writing(bad, schema=Repository, strict=strict).compile().invoke({})


def append_each(lines, writes):
    lines.extend(writes)
    return lines


class Log(GraphARCState):
    lines: Annotated[list[str], DeltaChannel(append_each, snapshot_frequency=2)] = []


@both_modes
class TestDeltaChannel:
    def test_takes_what_its_reducer_takes(self, strict):
        graph = writing({"lines": "b"}, {"lines": "c"}, schema=Log, strict=strict)
        graph = graph.add_conditional_edge("a", idle, {None: END}).compile(InMemorySaver())
        assert graph.invoke({"lines": "a"}, thread_id="t") == {"lines": ["a", "b", "c"]}
        graph.update_state("t", {"lines": "d"})
        assert graph.get_state("t").values == {"lines": ["a", "b", "c", "d"]}
        graph.update_state("t", {"lines": Overwrite(["z"])})
        assert graph.invoke({}, thread_id="t") == {"lines": ["z", "b", "c"]}
        assert graph.invoke({"lines": Overwrite(None)}, thread_id="t") == {"lines": ["b", "c"]}

    @pytest.mark.parametrize("write", [7, ["a"], Overwrite("a")])
    def test_keeps_its_type(self, strict, write):
        with pytest.raises(StateTypeError, match="node 'a' wrote"):
            writing({"lines": write}, schema=Log, strict=strict).compile().invoke({})

    def test_its_history_opens_under_strict(self, strict):
        saver = InMemorySaver()
        for thread, updates in (("odd", "a"), ("even", "ab")):
            earlier = writing(*({"lines": line} for line in updates), schema=Log, strict=strict)
            earlier.compile(saver).invoke({}, thread_id=thread)
            later = writing({"lines": "z"}, schema=Log).compile(saver)
            assert later.invoke({}, thread_id=thread) == {"lines": [*updates, "z"]}


class Row(BaseModel):
    id: int
    text: str = ""


def upsert(rows, row):
    if isinstance(row, list):
        return rows + row
    if isinstance(row, dict) and any(old.id == row["id"] for old in rows):
        return [old.model_copy(update=row) if old.id == row["id"] else old for old in rows]
    return [*rows, row]


class TestOneItemAtATime:
    @pytest.mark.parametrize("item", [Row(id=1), {"id": "1"}])
    def test_takes_linear_time(self, item):
        calls = []
        schema = state_of(rows=(Annotated[list[Annotated[Row, noting(calls)]], collect], []))
        graph = fan_out(lambda n: {"rows": item}, range(100), schema=schema).compile()
        assert graph.invoke({"rows": [Row(id=1)] * 100})["rows"] == [Row(id=1)] * 200
        assert len(calls) < 1000

    def test_a_wrong_item_is_refused_at_its_node(self):
        schema = state_of(ns=(Annotated[list[int], Field(max_length=21), collect], []))
        for item, length in (("many", 20), (1, 21)):
            with pytest.raises(StateTypeError, match="node 'a'"):
                writing({"ns": item}, schema=schema, strict=False).compile().invoke({"ns": [0] * length})

    def test_a_reducer_that_loses_the_type_of_a_long_field_only(self):
        def overflowing(old, new):
            return collect(old, new) if len(old) < 20 or isinstance(new, list) else [*old, "full"]

        schema = state_of(ns=(Annotated[list[int], overflowing], []))
        graph = writing({"ns": 1}, schema=schema, strict=False).compile(InMemorySaver())
        with pytest.raises(StateTypeError, match=r"at ns\.20"):
            graph.invoke({"ns": [0] * 20}, thread_id="t")
        assert graph.get_state("t").values["ns"][:20] == [0] * 20

        graph = writing(None, schema=schema, strict=False).compile(InMemorySaver())
        graph.invoke({"ns": [0] * 20}, thread_id="t")
        with pytest.raises(StateTypeError, match="update_state"):
            graph.update_state("t", {"ns": 1})
        with pytest.raises(ValidationError):
            graph.invoke({"ns": 1}, thread_id="t")

    def test_a_reducer_that_reads_the_stored_items_gets_the_write_as_it_is(self):
        schema = state_of(rows=(Annotated[list[Row], upsert], []))
        rows = [Row(id=n, text="kept") for n in range(20)]
        graph = writing({"rows": {"id": 0}}, {"rows": {"id": 20}}, schema=schema, strict=False).compile()
        assert graph.invoke({"rows": rows})["rows"] == [*rows, Row(id=20)]


def reassigned(value):
    value += 1
    return value


def optional(value):
    if value is None:
        return None
    assert value
    return value


@pytest.mark.parametrize(
    ("validator", "expected"),
    [
        (lambda value: value, True),
        (lambda value: value.strip("/").lower(), True),
        (lambda value: sorted(set(value)), True),
        (lambda value: round(value, 2), True),
        (str.lower, True),
        (lambda value: value.strip() if value else value, True),
        (optional, True),
        (lambda value: value.size or value, False),
        (lambda value: value.zfill(3), False),
        (lambda value: f"#{value}".lower(), False),
        (lambda value: 1 if value else value, False),
        (lambda value: None, False),
        (lambda value: sorted(value, key=abs)[1:], False),
        (reassigned, False),
        (len, False),
    ],
)
def test_which_validators_take_their_own_output(validator, expected):
    assert takes_own_output(validator) is expected


@pytest.mark.parametrize(
    ("validator", "expected"),
    [
        (lambda value, info: info.field_name, ""),
        (lambda value, info: value > info.data["a"], "a"),
        (lambda value, info: "a" in info.data and info.data.get("b", 0), "b"),
        (lambda value, info: info.data["a" + value], "abc"),
        (lambda value, info: info.data.get("a" + "b" * value), "abc"),
        (lambda value, info: info.data[value], "abc"),
        (lambda value, info: print(value, info), "abc"),
        (lambda value, info: lambda: info.data["a"], "abc"),
        (print, "abc"),
    ],
)
def test_which_fields_a_validator_reads(validator, expected):
    assert set(fields_read_by(validator, list("abc"))) == set(expected)
