import enum
import functools

import pytest
from langgraph.types import Command, Send
from pydantic import BaseModel

from grapharc.runtime.graph import END, START, AsyncNodeError, GraphRoutingError
from tests.support.graphs import chain, endings, fail, idle, phases

pytestmark = pytest.mark.usefixtures("engine")


def with_leaves(graph):
    for name in "xy":
        graph.add_node(name, lambda given, *, name=name: {"log": [name]}, writes=["log"])
    return graph


@pytest.mark.parametrize(
    ("goto", "ran"),
    [
        (lambda: "x", ["b", "x"]),
        (lambda: END, ["b"]),
        (lambda: (), ["b"]),
        (lambda: {"y", "x"}, ["b", "x", "y"]),
        (lambda: iter([Send("x", 1), "y", "b"]), ["b", "y", "x"]),
        (lambda: enum.Enum("Name", {"X": "x"}, type=str).X, ["b", "x"]),
    ],
)
def test_goto_adds_to_the_declared_edges(driver, goto, ran):
    graph = with_leaves(chain(lambda state: Command(goto=goto()), lambda state: {"log": ["b"]}))
    assert driver.invoke(graph.compile(), {})["log"] == ran


@pytest.mark.parametrize(
    ("goto", "message"),
    [
        (None, "Omit goto"),
        (7, "goto=7"),
        (START, "'__start__'"),
        ("ghost", "'ghost'.*'a', END"),
        ([["a"]], "a list"),
    ],
)
def test_a_goto_that_leads_nowhere(driver, goto, message):
    with pytest.raises(GraphRoutingError, match=f"node 'a'.*{message}"):
        driver.invoke(chain(lambda state: Command(goto=goto)).compile(), {})


class Chooser:
    def __call__(self, state):
        return [state.n, 2]


@pytest.mark.parametrize(
    "router", [Chooser(), functools.partial(lambda state, also: (state.n, also), also=2)]
)
def test_any_callable_routes_on_its_sources_writes(driver, router):
    graph = with_leaves(chain(lambda state: {"n": 1})).add_conditional_edge("a", router, {1: "x", 2: "y"})
    assert driver.invoke(graph.compile(), {})["log"] == ["x", "y"]


def test_a_router_gets_the_class_and_the_extras_that_it_asks_for(driver):
    class Count(BaseModel):
        n: int

    def router(state: Count, config, writer):
        writer((type(state), config["configurable"]["thread_id"]))
        return "x"

    graph = with_leaves(chain()).add_conditional_edge(START, router, {"x": "x"}).compile()
    assert driver.stream(graph, {"n": 1}, thread_id="t", stream_mode="custom") == [(Count, "t")]


@pytest.mark.parametrize(
    ("router", "error", "message"),
    [
        (lambda state: "typo", GraphRoutingError, "'a' returned 'typo'; its keys are 'k', 2"),
        (lambda state: {}, GraphRoutingError, "returned {}"),
        (fail(KeyError("boom")), KeyError, "boom"),
    ],
)
def test_a_failed_router_is_an_error_of_its_source(driver, trace, router, error, message):
    graph = chain(idle, trace=trace).add_conditional_edge("a", driver.node(router), {"k": END, 2: END})
    with pytest.raises(error, match=message):
        driver.invoke(graph.compile(), {})
    assert [(event.node, event.phase, event.step) for event in endings(trace)] == [
        ("a", "end", 1),
        ("a", "error", 2),
    ]
    assert message in endings(trace)[1].error


def test_an_async_router_is_refused_before_anything_runs(trace):
    async def router(state):
        return 1

    with pytest.raises(AsyncNodeError, match=r"async routers on \['a'\]; use ainvoke"):
        chain(idle, trace=trace).add_conditional_edge("a", router, {1: END}).compile().invoke({})
    assert phases(trace) == []
