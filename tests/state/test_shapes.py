"""The core's shortcut gives just what pydantic gives."""

from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, AnyMessage, HumanMessage, RemoveMessage
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from grapharc._core import validate_writes
from grapharc._state.shapes import NO_SHAPE, shape_of, with_shortcut
from tests.support.object_graphs import shape


class Item(BaseModel):
    size: int = 0


class Larger(Item):
    pass


class Revalidated(Item, revalidate_instances="always"):
    pass


class Watched(Item):
    @model_validator(mode="after")
    def look(self):
        return self


LEAVES = [
    *(None, True, 1, 2**70, 1.5, "1", "\ud800", b"1", (1,), type("Text", (str,), {})("1")),
    *(Item(), Larger(), AIMessage("a"), AIMessageChunk("a"), RemoveMessage(id="a")),
    HumanMessage("a").model_copy(update={"type": "ai"}),
]
values = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", 1]), inner, max_size=2),
    max_leaves=3,
)
TYPES = [
    int,
    float,
    bool,
    str | None,
    Item,
    list[Item | None],
    list[AnyMessage],
    dict[str, list[float]],
    list[dict[str, Any]],
]


def outcome(validate, value):
    try:
        return repr(shape(value, validate(value)))
    except (AttributeError, TypeError, ValueError) as error:
        return type(error)


ADAPTERS = [TypeAdapter(annotation) for annotation in TYPES]


@settings(max_examples=400)
@given(values)
def test_the_shortcut_agrees_with_pydantic(value):
    for adapter in ADAPTERS:
        form = shape_of(adapter.core_schema, None)
        assert form is not NO_SHAPE
        shortcut = with_shortcut(adapter.validate_python, form)
        assert outcome(shortcut, value) == outcome(adapter.validate_python, value)


@pytest.mark.parametrize(
    "annotation",
    [
        list[Annotated[int, Field(gt=0)]],
        Annotated[list[int], Field(max_length=1)],
        dict[Annotated[str, AfterValidator(str.lower)], int],
        *(Revalidated, Watched, int | str, set[int]),
    ],
)
def test_a_type_with_any_rule_of_its_own_has_no_shape(annotation):
    assert shape_of(TypeAdapter(annotation).core_schema, None) is NO_SHAPE


def test_nor_has_one_under_a_config_that_concerns_it():
    assert shape_of({"type": "str"}, ConfigDict(str_to_lower=True)) is NO_SHAPE


def test_an_update_passes_only_as_a_whole():
    shapes, log = {"n": int, "log": (list, str)}, ["a"]
    valid = validate_writes({"log": log, "n": 1}, shapes)
    assert (valid, valid["log"] is log) == ({"log": ["a"], "n": 1}, False)
    assert [validate_writes(update, shapes) for update in ({"n": True}, {"other": 1}, {1: 1}, None)] == [
        None
    ] * 4
