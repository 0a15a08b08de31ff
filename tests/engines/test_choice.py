from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.context import collect_runs
from langgraph.callbacks import GraphCallbackHandler
from langgraph.channels import Topic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.managed.base import ManagedValue

from grapharc import GraphARCState
from grapharc._langgraph import version
from tests.support.graphs import chain, idle


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    monkeypatch.delenv("GRAPHARC_ENGINE", raising=False)


@pytest.mark.parametrize("mode", [None, "values", "custom", ["updates", "custom"], ("values", "updates")])
@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_the_direct_engine_is_the_default(driver, mode, saver):
    graph = chain(idle).compile(saver)
    graph.inner.get_graph()
    driver.invoke(graph, {})
    assert (graph.last_run.engine, graph.last_run.engine_reason) == ("direct", None)
    driver.stream(graph, {}, stream_mode=mode)
    assert graph.last_run.engine == "direct"


class OwnTopic(Topic):
    pass


class StepNumber(ManagedValue):
    @staticmethod
    def get(scratchpad):
        return scratchpad.step


class Topical(GraphARCState):
    news: Annotated[list[str], OwnTopic(str)] = []


class Managed(GraphARCState):
    left: Annotated[int, StepNumber] = 0


def with_a_handler(graph):
    RunnableLambda(graph.invoke).invoke({}, {"callbacks": [BaseCallbackHandler()]})


def with_a_tracer(graph):
    with collect_runs():
        graph.invoke({})


@pytest.mark.parametrize(
    "call",
    [
        with_a_handler,
        with_a_tracer,
        lambda graph: list(graph.stream({}, stream_mode=["messages", "tasks", "checkpoints", "debug"])),
        lambda graph: list(graph.stream({}, subgraphs=True, version="v2")),
    ],
)
def test_handlers_and_streams_are_served(call):
    call(graph := chain(idle).compile(InMemorySaver()))
    assert graph.last_run.engine == "direct"


def with_a_lifecycle_handler(graph):
    graph.invoke({}, config={"callbacks": [GraphCallbackHandler()]})


def with_a_saver_put_in_by_hand(graph):
    graph.inner.checkpointer = InMemorySaver()
    graph.invoke({})


@pytest.mark.parametrize(
    ("schema", "saver", "call", "reason"),
    [
        (Topical, None, lambda graph: graph.invoke({}), "'news' has a custom channel"),
        (Managed, None, lambda graph: graph.invoke({}), "manages the field 'left'"),
        (
            GraphARCState,
            None,
            lambda graph: list(graph.stream({}, print_mode="values")),
            "'print_mode' argument",
        ),
        (GraphARCState, None, with_a_lifecycle_handler, "GraphCallbackHandler"),
        (GraphARCState, None, with_a_saver_put_in_by_hand, "changed by hand"),
    ],
)
def test_what_it_cannot_serve_goes_to_langgraph_or_is_refused(trace, schema, saver, call, reason):
    builder = chain(idle, schema=schema, writes=(), trace=trace)
    forced = builder.compile(saver, engine="direct")
    with pytest.raises(ValueError, match=f"the direct engine cannot serve .*{reason}"):
        call(forced)
    assert (forced.last_run, trace.read_events()) == (None, [])
    call(graph := builder.compile(saver))
    assert graph.last_run.engine == "langgraph"
    assert reason in graph.last_run.engine_reason


def test_an_untested_langgraph_runs_its_own_graphs(monkeypatch):
    monkeypatch.setattr(version, "LANGGRAPH_VERSION", "9.0.1")
    with pytest.warns(UserWarning, match="this is 9.0.1") as warned:
        graphs = [chain(idle).compile() for _ in range(2)]
    (graph := graphs[1]).invoke({})
    assert (graph.last_run.engine, len(warned)) == ("langgraph", 1)


def test_compile_outranks_the_environment(monkeypatch):
    monkeypatch.setenv("GRAPHARC_ENGINE", "langgraph")
    for engine, expected in (("auto", "langgraph"), ("direct", "direct")):
        (graph := chain(idle).compile(engine=engine)).invoke({})
        assert graph.last_run.engine == expected


def test_an_unknown_engine(monkeypatch):
    with pytest.raises(ValueError, match=r"engine must be .* got 'fast'"):
        chain(idle).compile(engine="fast")
    monkeypatch.setenv("GRAPHARC_ENGINE", "Direct")
    with pytest.raises(ValueError, match="GRAPHARC_ENGINE must be"):
        chain(idle).compile().invoke({})
