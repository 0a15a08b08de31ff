"""What a child's writes become in its parent."""

import operator
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Command, Overwrite, interrupt
from pydantic import AfterValidator, Field, field_validator

from grapharc import START, GraphARC, GraphARCState, StateTypeError
from grapharc.observe import replay
from grapharc.runtime import isolated
from tests.support.graphs import chain
from tests.support.random_subgraphs import REDUCERS, Inner, Outer, given

pytestmark = pytest.mark.usefixtures("engine")


def writing(*updates):
    return [update if callable(update) else lambda state, *, update=update: update for update in updates]


def ours(*updates, schema=Inner, **options):
    return chain(*writing(*updates), schema=schema, **options).compile()


def foreign(*updates, schema=Inner):
    graph = StateGraph(schema).add_sequence(list(zip("abcd", writing(*updates), strict=False)))
    return graph.add_edge(START, "a").compile()


@pytest.fixture(params=[ours, foreign])
def child_of(request):
    return request.param


def host(child, *, schema=Outer, sibling=None, payload=None, graph=None, saver=None, **options):
    """The sibling's writes land before the child's."""
    parent = GraphARC(schema, name="parent", **(graph or {}))
    parent.add_subgraph("sub", child, writes=schema.model_fields, **options)
    if sibling is not None:
        parent.add_node("a", lambda state: sibling, writes=schema.model_fields).add_edge(START, "a")
    if payload is None:
        return parent.add_edge(START, "sub").compile(saver)
    return parent.add_fanout_edge(START, lambda state: [("sub", payload)]).compile(saver)


def said(state):
    return [message.content for message in state["messages"]]


@pytest.mark.parametrize("apart", [lambda child: child, isolated])
def test_a_write_that_equals_the_input_arrives_and_an_unwritten_field_does_not(apart):
    mapped = {"input": lambda state: {"text": "new"}}
    assert host(apart(ours({"text": "new"})), **mapped).invoke({"text": "old"})["text"] == "new"
    assert host(apart(ours({"log": ["x"]})), **mapped).invoke({"text": "old"})["text"] == "old"


def test_a_rewritten_history_keeps_its_order(child_of):
    def summarise(state):
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), SystemMessage("sum"), state.messages[-1]]}

    assert said(host(child_of(summarise)).invoke(given())) == ["sum", "question"]


def test_a_message_that_moves_to_the_end_spares_a_siblings(child_of):
    child = child_of({"messages": [RemoveMessage(id="old")]}, {"messages": [HumanMessage("old", id="old")]})
    graph = host(child, sibling={"messages": [AIMessage("beside")]})
    assert said(graph.invoke(given())) == ["question", "beside", "old"]


def test_a_message_that_only_the_childs_input_had_may_be_removed(child_of):
    child = child_of({"messages": [RemoveMessage(id="brief"), AIMessage("done")]})
    graph = host(child, input=lambda state: {"messages": [SystemMessage("brief", id="brief")]})
    assert said(graph.invoke(given())) == ["old", "question", "done"]


def test_what_an_input_made_up_stays_in_the_child(child_of):
    graph = host(
        child_of({"messages": [AIMessage("done")]}, schema=Loose), input=lambda state: {"messages": ["brief"]}
    )
    assert said(graph.invoke(given())) == ["old", "question", "done"]


def test_an_update_that_comes_with_the_answer_is_not_undone(driver, child_of, saver):
    graph = host(child_of({"log": ["a"]}, lambda state: {"log": [interrupt("?")]}), saver=saver)
    driver.invoke(graph, given(), thread_id="t")
    update = {"text": "told", "log": ["told"], "messages": [HumanMessage("told")]}
    result = driver.invoke(graph, Command(resume="yes", update=update), thread_id="t")
    assert (result["text"], result["log"]) == ("told", ["in", "told", "a", "yes"])
    assert said(result) == ["old", "question", "told"]


def test_an_entrypoint_has_no_channels_for_its_fields():
    child = entrypoint()(lambda state: {"log": [*state["log"], "x"], "text": "new"})
    result = host(child, input=lambda state: {"log": state.log}).invoke(given())
    assert (result["log"], result["text"]) == (["in", "x"], "new")


def test_a_siblings_change_to_another_item_stays(child_of):
    graph = host(
        child_of({"tickets": [{"id": "y", "by": "sub"}]}), sibling={"tickets": [{"id": "x", "by": "a"}]}
    )
    assert [ticket["by"] for ticket in graph.invoke(given())["tickets"]] == ["a", "sub", "in"]


class Finding:
    def __init__(self, text):
        self.text = text


class Review(GraphARCState):
    findings: Annotated[list[Any], operator.add] = []


@pytest.mark.parametrize("added", [[], ["gap"]])
def test_a_list_needs_no_equality(child_of, added):
    child = child_of({"findings": list(map(Finding, added))} if added else {}, schema=Review)
    findings = host(child, schema=Review).invoke({"findings": [Finding("typo"), float("nan")]})["findings"]
    assert [getattr(finding, "text", None) for finding in findings] == ["typo", None, *added]


@pytest.mark.parametrize("strict", [False, True])
def test_an_overwrite_takes_in_the_writes_after_it(strict):
    updates = [{"digest": write} for write in (1, Overwrite(2), 3, Overwrite(4), 5, 6)]
    graph = host(ours(*updates, strict=strict), sibling={"digest": 9}, graph={"strict": strict})
    assert graph.invoke(given())["digest"] == 2 * (2 * 4 + 5) + 6


class Loose(GraphARCState):
    messages: Annotated[list, add_messages] = []


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "write", [[("ai", "hi")], [{"role": "ai", "content": "hi"}], "hi", [AIMessage("hi")]]
)
def test_a_message_has_one_id_in_both_graphs(strict, write):
    seen = []
    child = ours({"messages": write}, lambda state: seen.extend(state.messages), schema=Loose, strict=strict)
    [message] = host(child, schema=Loose, graph={"strict": strict}).invoke({})["messages"]
    assert [message.id] == [one.id for one in seen]


@pytest.mark.parametrize(
    ("write", "notes"),
    [
        (["in", "x"], ["in", "x"]),
        (["x", "in"], ["in", "x"]),
        (["x"], ["in", "x"]),
        (["in", "in"], ["in", "in"]),
    ],
)
def test_where_only_the_parent_reduces_its_own_items_are_taken_off(child_of, write, notes):
    assert host(child_of({"notes": ["draft"]}, {"notes": write})).invoke(given())["notes"] == notes


def test_a_payload_is_not_taken_off(child_of):
    graph = host(child_of(lambda state: {"notes": [*state.notes, "x"]}), payload={"notes": ["in"]})
    assert graph.invoke(given())["notes"] == ["in", "in", "x"]


class Counts(GraphARCState):
    total: int = 0
    best: int = 0
    messages: list[AnyMessage] = []


class Totals(GraphARCState):
    total: Annotated[int, operator.add] = 0
    best: Annotated[int, lambda old, new: max(old, new)] = 0
    messages: Annotated[list[AnyMessage], add_messages] = []


def test_other_reducers_that_only_the_parent_has(child_of):
    child = child_of({"total": 7, "best": 3, "messages": [AIMessage("answer")]}, schema=Counts)
    result = host(child, schema=Totals, sibling={"total": 10}).invoke(
        {"total": 5, "best": 9, "messages": ["ask"]}
    )
    assert (result["total"], result["best"], said(result)) == (17, 9, ["ask", "answer"])


def test_a_plain_field_gets_the_final_value_once(child_of):
    assert host(child_of({"steps": ["a"]}, {"steps": ["b"]})).invoke(given())["steps"] == ["in", "a", "b"]


class Batched(GraphARCState):
    log: Annotated[list[str], DeltaChannel(lambda old, writes: sum(writes, old))] = []


def test_a_custom_channel_that_accumulates_counts_as_a_reducer(child_of):
    graph = host(child_of({"log": ["a"]}, {"log": ["b"]}, schema=Batched), schema=Batched)
    assert graph.invoke({"log": ["in"]})["log"] == ["in", "a", "b"]


def test_each_write_is_checked_by_itself_and_converted_once_by_each_graph():
    class Child(GraphARCState):
        log: Annotated[list[Annotated[str, AfterValidator(lambda text: text + "c")]], operator.add] = []

    class Parent(GraphARCState):
        log: Annotated[
            list[Annotated[str, AfterValidator(lambda text: text + "p")]],
            Field(max_length=1),
            lambda old, new: old + new,
        ] = []

    child = ours({"log": ["1"]}, {"log": ["2"]}, schema=Child)
    assert host(child, schema=Parent).invoke({})["log"] == ["1cp", "2cp"]
    with pytest.raises(StateTypeError, match="node 'sub' wrote 'log'"):
        host(ours({"log": ["1", "2"]}, {"log": ["3"]}, schema=Child), schema=Parent).invoke({})


def test_strict_validators_see_a_write_once_in_each_graph():
    class Marked(GraphARCState):
        text: str = ""

        @field_validator("text")
        @classmethod
        def mark(cls, text):
            return text + "!"

    child = ours({"text": "a"}, {}, schema=Marked, strict=True)
    assert host(child, schema=Marked, graph={"strict": True}).invoke({})["text"] == "a!!"


@pytest.mark.parametrize("strict", [False, True])
def test_a_generator_is_not_used_up_in_the_child(strict):
    child = ours(lambda state: {"log": (letter for letter in "ab")}, strict=strict)
    assert host(child).invoke(given())["log"] == ["in", "a", "b"]


def test_a_write_is_checked_against_the_state_after_the_earlier_ones():
    def edit(old, write):
        if isinstance(write, list):
            return old + write
        old.remove(write)
        return old

    class Basket(GraphARCState):
        items: Annotated[list[str], edit] = []

    child = ours({"items": ["a", "b"]}, {"items": "a"}, schema=Basket)
    assert host(child, schema=Basket).invoke({})["items"] == ["b"]


def test_a_refused_write_leaves_none_of_the_earlier_ones():
    class Short(GraphARCState):
        recent: Annotated[list[Annotated[str, Field(max_length=1)]], lambda old, new: old + new] = []

    graph = GraphARC(Short, name="parent").add_edge(START, "sub")
    graph.add_subgraph("sub", ours({"recent": ["a"]}, {"recent": ["long"]}), writes={"recent"})
    with pytest.raises(StateTypeError):
        (graph := graph.compile(InMemorySaver())).invoke({}, thread_id="t")
    assert graph.get_state("t").values == {"recent": []}


def test_a_command_from_a_foreign_grandchild_is_a_write_of_the_child():
    grandchild = foreign(Command(graph=Command.PARENT, update={"log": ["up"]}))
    assert host(host(grandchild, schema=Inner)).invoke(given())["log"] == ["in", "up"]


def test_the_trace_and_the_chunk_show_every_write(driver, trace):
    child = ours(
        {"digest": 1, "log": ["a"], "recent": Overwrite(["r"])}, {"digest": 2, "log": ["b"], "recent": ["s"]}
    )
    graph = GraphARC(Inner, name="parent", trace=trace).add_edge(START, "seed").add_edge("seed", "sub")
    graph.add_node("seed", lambda state: {"digest": 5, "recent": ["q"]}, writes=Inner.model_fields)
    graph = graph.add_subgraph("sub", child, writes=Inner.model_fields).compile()
    assert driver.stream(graph, {}, run_id="r")[-1]["sub"] == [
        {"digest": 1},
        {"log": ["a", "b"]},
        {"recent": Overwrite(["r", "s"])},
        {"digest": 2},
    ]
    final = {"digest": 24, "log": ["a", "b"], "recent": ["r", "s"]}
    assert replay(trace, "r").replay_state(reducers=REDUCERS) == final
    assert final.items() <= driver.invoke(graph, {}).items()
