import enum
import functools
import operator
from functools import partial
from typing import Annotated, Literal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field

from grapharc import GraphARC, GraphARCState, WritePermissionError
from grapharc.runtime.graph import END, START, GraphCycleError, GraphRoutingError, RunContext, topology_delta
from tests.support.graphs import State, chain, idle

pytestmark = pytest.mark.usefixtures("engine")


def test_writes_must_name_fields():
    with pytest.raises(WritePermissionError, match=r"node 'a' .*unknown state fields: \['x', 'y'\]"):
        chain(idle, writes=["y", "n", "x"])


@pytest.mark.parametrize("name", ["a", START, END, "x:y", "x|y"])
def test_illegal_node_names(name):
    with pytest.raises(ValueError, match=r"already present|reserved"):
        chain(idle).add_node(name, idle, writes=())


def test_a_refused_duplicate_leaves_the_first_nodes_writes():
    graph = chain(idle, writes=["n"])
    with pytest.raises(ValueError, match="already present"):
        graph.add_node("a", idle, writes=["box"])
    with pytest.raises(WritePermissionError, match="undeclared"):
        graph.compile(InMemorySaver()).update_state("t", {"box": 1}, as_node="a")


def test_a_node_may_be_named_like_a_field():
    graph = GraphARC(State, name="g").add_node("n", lambda state: {"n": 1}, writes=["n"]).add_edge(START, "n")
    assert graph.compile().invoke({})["n"] == 1


@pytest.mark.parametrize(
    ("fn", "gets_context"),
    [
        (lambda state, ctx: {"box": type(ctx).__name__}, True),
        (lambda state, ctx=None: {"box": type(ctx).__name__}, True),
        (lambda state, *, k=1: {"box": k}, False),
        (lambda state, **options: {"box": len(options)}, False),
        (functools.partial(lambda state, k: {"box": k}, k=2), False),
    ],
)
def test_only_a_second_positional_parameter_gets_the_context(fn, gets_context):
    assert (chain(fn).compile().invoke({})["box"] == RunContext.__name__) is gets_context


@pytest.mark.parametrize(("start", "end"), [(END, "a"), ("a", START), (["a", END], "a")])
def test_an_edge_the_wrong_way_round_fails_at_once(start, end):
    with pytest.raises(ValueError, match="cannot be"):
        chain(idle).add_edge(start, end)


@pytest.mark.parametrize(
    "graph",
    [
        GraphARC(State, name="g").add_node("a", idle, writes=()),
        chain(idle).add_edge("a", "ghost"),
        chain(idle).add_edge("ghost", "a"),
        chain(idle).add_fanout_edge("ghost", idle),
    ],
)
def test_compile_refuses_loose_ends(graph):
    with pytest.raises(ValueError, match=r"entrypoint|unknown node 'ghost'"):
        graph.compile()


def test_a_mapping_is_checked_when_it_is_added():
    with pytest.raises(GraphRoutingError, match=r"'a' has an empty mapping"):
        chain(idle).add_conditional_edge("a", idle, {})
    with pytest.raises(GraphRoutingError, match=r"'x' -> 'p', 'z' -> 'q'.*destinations are 'a', 'b', END"):
        chain(idle, idle).add_conditional_edge("a", idle, {"x": "p", "y": END, "z": "q"})


class Turn(enum.StrEnum):
    LEFT = "left"
    RIGHT = "right"


def by_literal(state: "Undefined") -> "Literal['left', 'right']": ...  # noqa: F821
def by_enum(state) -> Turn: ...


@pytest.mark.parametrize("router", [by_literal, by_enum])
def test_every_declared_key_must_be_mapped(router):
    with pytest.raises(GraphRoutingError, match=r"declaring it returns.*'right'>? is not a key"):
        chain(idle).add_conditional_edge("a", router, {"left": END})
    chain(idle).add_conditional_edge("a", router, {"left": END, "right": "a"})


def test_two_branches_of_one_name_on_one_source():
    graph = chain(idle).add_conditional_edge("a", lambda state: 1, {1: END}).add_fanout_edge("a", idle)
    with pytest.raises(ValueError, match="already exists"):
        graph.add_conditional_edge("a", lambda state: 2, {2: END})
    with pytest.raises(ValueError, match="already exists"):
        graph.add_fanout_edge("a", by_enum)


def test_a_dag_refuses_cycles_and_branches():
    with pytest.raises(GraphCycleError, match=r"graph 'g' has dag=True.*cycle: a -> b -> c -> b"):
        chain(idle, idle, idle, dag=True).add_edge("c", "b").compile()
    with pytest.raises(GraphCycleError, match="conditional edges"):
        chain(idle, dag=True).add_conditional_edge("a", idle, {})
    with pytest.raises(GraphCycleError, match="fan-out edges"):
        chain(idle, dag=True).add_fanout_edge("a", idle)


def test_a_long_dag_with_a_join_compiles():
    graph = GraphARC(State, name="g", dag=True).add_edge(START, "0")
    for number in range(3000):
        graph.add_node(str(number), idle, writes=()).add_edge(str(number), str(number + 1))
    graph.add_node("3000", idle, writes=()).add_edge(["0", "1"], "3000")
    assert graph.compile().arc is graph


def test_topology():
    graph = (
        chain(idle, idle).add_conditional_edge("b", idle, {1: "a", 2: END, 3: "a"}).add_edge(["a", "b"], END)
    )
    assert topology_delta(graph) == {
        "nodes": ["a", "b"],
        "edges": [
            [START, "a", "static"],
            ["a", "b", "static"],
            [["a", "b"], END, "static"],
            ["b", "a", "conditional"],
            ["b", END, "conditional"],
        ],
    }
    assert topology_delta(graph.add_fanout_edge("a", idle))["fanout_sources"] == ["a"]


def test_a_compiled_graph_does_not_follow_its_builder():
    graph = chain(lambda state: {"n": 1})
    compiled = graph.compile()
    graph.add_node("b", lambda state: {"n": 2}, writes=["n"]).add_edge("a", "b")
    assert (compiled.invoke({})["n"], graph.compile().invoke({})["n"]) == (1, 2)


def test_a_schema_that_langgraph_reads_otherwise_gets_a_warning():
    class Credit(GraphARCState):
        credit: Annotated[int, operator.add] = 100

    class Misplaced(GraphARCState):
        log: Annotated[list[str], operator.add, Field(max_length=3)] = []

    with pytest.warns(UserWarning, match=r"Credit.credit .*ignores its default and starts from 0"):
        graph = chain(lambda state: {"credit": -1}, schema=Credit)
    assert graph.compile().invoke({}) == {"credit": -1}
    with pytest.warns(UserWarning, match="must be last"):
        GraphARC(Misplaced, name="g")


def test_a_worker_class_may_not_change_a_reducer():
    class Other(BaseModel):
        log: Annotated[list[str], operator.or_] = []

    with pytest.raises(ValueError, match="'log'"):
        chain().add_node("w", idle, writes=(), input_schema=Other)


def test_a_partial_reducer_that_is_not_last_gives_a_warning():
    class Late(GraphARCState):
        n: Annotated[int, partial(lambda old, new, limit: min(old + new, limit), limit=9), Field(ge=0)] = 0

    with pytest.warns(UserWarning, match="reducer of Late.n is ignored"):
        GraphARC(Late, name="g")
