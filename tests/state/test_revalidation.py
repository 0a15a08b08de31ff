import operator
from typing import Annotated

import pytest
from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator, model_validator

from grapharc import GraphARCState
from grapharc._state.revalidation import _independent_lists
from tests.support.graphs import chain, idle


class Item(BaseModel):
    size: int = 0


class Watched(BaseModel):
    @model_validator(mode="after")
    def look(self):
        return self


class Lists(GraphARCState):
    items: Annotated[list[Item], operator.add] = []
    messages: Annotated[list[AnyMessage], add_messages] = []
    numbers: list[int] = []
    capped: list[int] = Field([], max_length=99)
    checked: list[Annotated[int, AfterValidator(abs)]] = []
    watched: list[Watched] = []


def test_only_lists_that_no_validator_watches_are_validated_by_their_ends():
    class Whole(Lists):
        @model_validator(mode="after")
        def look(self):
            return self

    class Sideways(Lists):
        @field_validator("capped")
        @classmethod
        def look(cls, value, info):
            return value

    assert list(_independent_lists(Lists)) == ["items", "messages", "numbers"]
    assert _independent_lists(Whole) == _independent_lists(Sideways) == {}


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
