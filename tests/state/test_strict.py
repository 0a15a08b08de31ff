import operator
from typing import Annotated

import pytest
from langchain_core.messages import AnyMessage
from langgraph.channels import Topic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph.message import add_messages
from langgraph.types import Command, Overwrite, interrupt
from pydantic import AfterValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from grapharc import GraphARC, GraphARCState
from grapharc.runtime.graph import END, START, StateTypeError
from tests.support.graphs import chain, endings, fan_out, idle


@pytest.fixture(params=["direct", "langgraph", "checkpointed"])
def compiled(request):
    if request.param == "checkpointed":
        return lambda graph: graph.compile(InMemorySaver())
    return lambda graph: graph.compile(engine=request.param)


class Account(GraphARCState):
    credit: Annotated[int, operator.add, Field(ge=0)] = 100
    log: Annotated[list[str], operator.add] = ["opened"]
    name: str = "nobody"
    tag: Annotated[str, AfterValidator(lambda tag: f"#{tag}")] = Field("", alias="Tag")
    low: int = 0
    high: int = 1

    @field_validator("name")
    @classmethod
    def exclaim(cls, name):
        return f"{name}!"

    @model_validator(mode="after")
    def ordered(self):
        assert self.low <= self.high, "low is above high"
        return self


DEFAULTS = Account().model_dump()


def strict(*updates, schema=Account, **options):
    nodes = [update if callable(update) else lambda state, *, update=update: update for update in updates]
    return chain(*nodes, schema=schema, strict=True, **options)


def test_the_result_has_every_field(driver, compiled):
    assert driver.invoke(compiled(strict(None)), {}) == DEFAULTS


def test_a_reduced_field_starts_from_its_default_which_input_replaces(driver, compiled):
    graph = compiled(strict({"credit": -1, "log": ("a",)}, {"credit": "-1"}))
    assert driver.invoke(graph, {}) == DEFAULTS | {"credit": 98, "log": ["opened", "a"]}
    assert driver.invoke(graph, Account()) == DEFAULTS | {"credit": 98, "log": ["opened", "a"]}
    assert driver.invoke(graph, {"credit": 5, "log": []}) == DEFAULTS | {"credit": 3, "log": ["a"]}


def test_what_a_validator_returns_is_stored_and_not_transformed_again(driver, compiled):
    seen = []
    graph = strict({"tag": "x"}, {"low": 1}, seen.append).add_conditional_edge("a", seen.append, {None: END})
    for given in ({"name": "ada"}, Account(name="ada")):
        assert driver.invoke(compiled(graph), given) == DEFAULTS | {"name": "ada!", "tag": "#x", "low": 1}
    assert {(type(state), state.name, state.tag) for state in seen} == {(Account, "ada!", "#x")}


@pytest.mark.parametrize("given", [{"credit": -1}, {"low": 9}, {"name": 1}])
def test_bad_input_is_refused_before_anything_happens(compiled, trace, given):
    with pytest.raises(ValidationError):
        compiled(strict(None, trace=trace)).invoke(given)
    assert trace.read_events() == []


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"credit": -101, "name": "ok"}, r"\['credit'\].*greater than or equal to 0"),
        ({"low": 9}, r"\['low'\].*low is above high"),
        ({"log": 7}, r"\['log'\]"),
        ({"log": Overwrite([1])}, r"at log.0"),
    ],
)
def test_the_last_step_is_checked_too(driver, compiled, trace, update, message):
    with pytest.raises(StateTypeError, match=f"node 'b' wrote .*{message}") as caught:
        driver.invoke(compiled(strict({"name": "a"}, update, trace=trace)), {})
    assert [(event.node, event.error) for event in endings(trace) if event.error] == [
        ("b", str(caught.value))
    ]


def test_a_write_that_the_reducer_refuses_is_reported_past_a_router(driver, compiled):
    graph = strict({"credit": "many"}).add_conditional_edge("a", idle, {None: END})
    with pytest.raises(StateTypeError, match=r"node 'a' wrote \['credit'\].*its reducer raised"):
        driver.invoke(compiled(graph), {})


def test_a_constraint_holds_for_the_merged_value(driver, compiled):
    graph = fan_out(lambda amount: {"credit": amount}, [-60, -60], schema=Account, strict=True)
    graph.add_node("x", lambda state: {"credit": 1}, writes=["credit"]).add_edge("s", "x")
    with pytest.raises(StateTypeError, match=r"nodes 'w', 'x' wrote \['credit'\]"):
        driver.stream(compiled(graph), {})


def test_writes_of_one_step_may_be_valid_only_together(driver, compiled):
    graph = GraphARC(Account, name="g", strict=True)
    for field in ("low", "high"):
        graph.add_node(field, lambda state, *, field=field: {field: 9}, writes=[field]).add_edge(START, field)
    graph.add_conditional_edge("low", lambda state: state.low, {9: END})
    assert driver.invoke(compiled(graph), {}) == DEFAULTS | {"low": 9, "high": 9}


def test_the_classes_config_holds(compiled):
    class Exact(GraphARCState):
        model_config = ConfigDict(strict=True, str_strip_whitespace=True)
        n: int = 0
        text: str = ""

    assert compiled(strict({"text": " a "}, schema=Exact)).invoke({})["text"] == "a"
    with pytest.raises(StateTypeError, match="valid integer"):
        compiled(strict({"n": "1"}, schema=Exact)).invoke({})


def test_messages(compiled):
    class Chat(GraphARCState):
        messages: Annotated[list[AnyMessage], add_messages] = []

    result = compiled(strict({"messages": "b"}, schema=Chat)).invoke({"messages": [("user", "a")]})
    assert [message.content for message in result["messages"]] == ["a", "b"]


def test_what_a_model_validator_sets_is_stored(saver):
    class Sized(GraphARCState):
        model_config = ConfigDict(validate_assignment=False)
        text: str = ""
        size: int = 0

        @model_validator(mode="after")
        def measure(self):
            self.size = len(self.text)
            return self

    graph = strict({"text": "abc"}, schema=Sized).compile(saver)
    assert graph.invoke({}, thread_id="t") == graph.get_state("t").values == {"text": "abc", "size": 3}


def test_a_thread_goes_on_across_pauses_edits_and_new_input(saver):
    graph = strict({"name": "ada", "credit": -1}, lambda state: {"credit": interrupt("?")}).compile(saver)
    graph.invoke({}, thread_id="t")
    graph.update_state("t", {"tag": "edit"})
    with pytest.raises(StateTypeError, match=r"update_state wrote \['credit'\]"):
        graph.update_state("t", {"credit": -500})
    result = graph.invoke(Command(resume=-9, update={"log": ["resumed"]}), thread_id="t")
    assert result == DEFAULTS | {"name": "ada!", "tag": "#edit", "credit": 90, "log": ["opened", "resumed"]}
    assert graph.invoke({"credit": 10}, thread_id="t")["credit"] == 99


def test_a_refused_step_leaves_the_thread_readable_and_repairable(saver):
    graph = strict({"credit": -1}, {"credit": -500}).compile(saver)
    with pytest.raises(StateTypeError):
        graph.invoke({}, thread_id="t")
    assert [snapshot.values.get("credit") for snapshot in graph.get_state_history("t")] == [99, 100, None]
    assert graph.get_state("t").values["credit"] == 99
    with pytest.raises(StateTypeError, match=r"node .b. wrote|the step being resumed"):
        graph.invoke(None, thread_id="t")
    graph.update_state("t", {"credit": -2}, as_node="b")
    assert graph.invoke(None, thread_id="t")["credit"] == 97


def test_a_thread_that_was_stored_without_strict_state_gets_its_defaults(saver):
    class Simple(GraphARCState):
        n: int = 0
        name: str = "nobody"

    chain(lambda state: {"n": 1}, schema=Simple).compile(saver).invoke({}, thread_id="t")
    assert strict(idle, schema=Simple).compile(saver).invoke({}, thread_id="t") == {"n": 1, "name": "nobody"}


def test_a_custom_channel_is_refused():
    class Topical(GraphARCState):
        news: Annotated[list[str], Topic(str)] = []

    with pytest.raises(ValueError, match="'news'"):
        strict(None, schema=Topical)


def test_a_step_that_writes_every_field_fails_at_its_own_end(compiled):
    class Single(GraphARCState):
        n: int = 0

    graph = fan_out(lambda n: {"n": n}, [1, 2], schema=Single, strict=True)
    with pytest.raises(InvalidUpdateError) as raised:
        list(compiled(graph.add_node("next", idle, writes=()).add_edge("w", "next")).stream({}))
    assert not hasattr(raised.value, "__notes__")


def test_a_write_that_its_reducer_refuses_is_not_dropped_between_two_routers(driver):
    class Sum(GraphARCState):
        total: Annotated[int, operator.add] = 0

    graph = GraphARC(Sum, name="g", strict=True)
    graph.add_node("a", lambda state: {"total": "many"}, writes={"total"})
    graph.add_conditional_edge(START, lambda state: "a", ["a"])
    graph.add_conditional_edge("a", lambda state: END, [END])
    with pytest.raises(StateTypeError, match="total"):
        driver.invoke(graph.compile(), {})
