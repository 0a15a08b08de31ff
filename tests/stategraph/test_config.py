"""What a `StateGraph`'s nodes are given beside their state is what plain LangGraph gives them."""

import operator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated
from uuid import UUID

import pytest
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import StreamWriter
from pydantic import BaseModel
from typing_extensions import TypedDict

import grapharc
from tests.support.oracle import agreed, chain, outcome
from tests.support.streams import RunRecorder, canonical

pytestmark = pytest.mark.usefixtures("engine")

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


@dataclass
class DataContext:
    user: str = "nobody"


class ModelContext(BaseModel):
    user: str


class DictContext(TypedDict):
    user: str


def shown(config):
    plain = {key: value for key, value in config.items() if key != "callbacks"}
    thread = config["configurable"].get("thread_id"), config["metadata"].get("thread_id")
    return canonical(plain | {"metadata": dict(config["metadata"])}), repr(thread)


def tell_config(state, config: RunnableConfig):
    return {"log": [shown(config), shown(get_config())]}


def tell_runtime(state, runtime: Runtime):
    info = runtime.execution_info
    seen = [
        runtime.context,
        runtime.previous,
        runtime.server_info,
        type(runtime.store),
        get_runtime().context,
    ]
    return {"log": [repr(seen), repr(info.thread_id), repr(info.run_id), info.node_attempt]}


CONFIGS = {
    "none": None,
    "named": {"tags": ["call"], "metadata": {"who": "me"}, "run_name": "mine", "run_id": UUID(int=1)},
    "keys": {"configurable": {"model": "m", "api_key": "k"}, "loose": 1},
    "limits": {"recursion_limit": 9, "max_concurrency": 2},
    "thread": THREAD,
    "int thread": {"configurable": {"thread_id": 7}},
    "zero thread": {"configurable": {"thread_id": 0}},
    "uuid thread": {"configurable": {"thread_id": UUID(int=7)}},
    "null thread": {"configurable": {"thread_id": None}},
    "loose thread": {"thread_id": "t"},
    "metadata thread": {**THREAD, "metadata": {"thread_id": "other", "run_id": "r"}},
    "empty namespace": {"configurable": {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": None}},
}


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_nodes_and_callbacks_see_the_config(config, is_stored):
    def program(compile):
        child = chain(State, tell_config, tell_runtime).compile()
        builder = chain(State, tell_config, tell_runtime, child, metadata={"kind": "node"})
        graph, runs = compile(builder, InMemorySaver() if is_stored else None), RunRecorder()
        watched = config and config | {"callbacks": [runs]}
        result = outcome(graph.invoke, {}, watched)
        history = outcome(lambda: [(one.config, one.metadata) for one in graph.get_state_history(config)])
        return result, runs.tree(), is_stored and isinstance(result, dict) and history

    agreed(program)


@pytest.mark.parametrize("thread_id", [7, UUID(int=7)])
def test_a_thread_id_that_is_no_string_keeps_its_thread(thread_id, saver):
    def program(compile):
        saver.delete_thread(str(thread_id))
        graph = compile(chain(State, lambda state: {"log": ["n"]}), saver)
        config = {"configurable": {"thread_id": thread_id}}
        graph.invoke({}, config)
        made = graph.update_state(config, {"log": ["edit"]})
        return (
            graph.invoke({}, config),
            repr(made["configurable"]["thread_id"]),
            graph.get_state(config).config,
        )

    assert agreed(program)[0] == {"log": ["n", "edit", "n"]}


def test_with_config_is_merged_with_the_call(either_driver):
    def program(compile):
        runs = RunRecorder()
        graph = compile(chain(State, tell_config), InMemorySaver(), name="agent")
        bound = graph.with_config(tags=["a"], metadata={"a": 1}, configurable={"thread_id": "t", "a": 1})
        bound = bound.with_config(run_name="bound", callbacks=[runs], recursion_limit=5)
        call = {"tags": ["b"], "metadata": {"b": 2}, "configurable": {"b": 2}}
        results = [either_driver.invoke(bound, {}, config=config) for config in (call, None)]
        return results, runs.tree(), graph.config, graph.get_state(THREAD).metadata

    assert agreed(program)[1][0]["path"] == ("bound",)


def test_a_graph_in_a_chain_inherits_its_config(either_driver):
    def program(compile):
        runs, graph = RunRecorder(), compile(chain(State, tell_config))
        config = {"tags": ["outer"], "configurable": {"a": 1}, "callbacks": [runs]}
        around = RunnableLambda(lambda given: graph.invoke(given), name="by hand") | graph
        return either_driver.invoke(around, {}, config=config), runs.tree()

    agreed(program)


@pytest.mark.parametrize("schema", [None, DataContext, ModelContext, DictContext])
@pytest.mark.parametrize("context", [None, {}, {"user": "u"}, {"wrong": 1}, DataContext("given")], ids=str)
def test_context_reaches_nodes_and_subgraphs(schema, context):
    def program(compile):
        child = compile(chain(State, tell_runtime, context_schema=DataContext))

        def by_hand(state):
            return child.invoke({}, context={"user": "own"})

        graph = compile(chain(State, tell_runtime, child, by_hand, context_schema=schema))
        return outcome(graph.invoke, {}, context=context)

    agreed(program)


def test_a_runtime_in_the_config_is_inherited():
    def program(compile):
        runtime = Runtime(context="given", store=InMemoryStore(), previous="before", server_info="server")
        return compile(chain(State, tell_runtime)).invoke({}, {"configurable": {"__pregel_runtime": runtime}})

    agreed(program)


def test_a_graph_in_an_entrypoint_sees_its_previous_value():
    def program(compile):
        graph = compile(chain(State, tell_runtime))

        @entrypoint(InMemorySaver())
        def workflow(given):
            return graph.invoke(given)["log"][:1]

        return workflow.invoke({}, THREAD), workflow.invoke({}, THREAD)

    agreed(program)


def test_every_parameter_is_injected_into_nodes_and_routers(either_driver):
    def program(compile):
        store = InMemoryStore()

        def node(state, config: RunnableConfig, *, writer: StreamWriter, store: BaseStore, runtime: Runtime):
            store.put(("seen",), config["metadata"]["langgraph_node"], {"by": runtime.context})
            writer([item.key for item in get_store().search(("seen",))])
            runtime.stream_writer(runtime.store is store)

        def router(state, config, writer, store, runtime, previous=1, other="default"):
            writer([shown(config), store.get(("seen",), "n0").value, runtime.context, previous, other])
            return END

        builder = chain(State, node, chain(State, node).compile()).add_conditional_edges("n1", router)
        options = {"stream_mode": "custom", "subgraphs": True, "context": "me"}
        return either_driver.stream(compile(builder, store=store), {}, **options)

    assert len(agreed(program)) == 5


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_a_subgraph_has_the_store_that_langgraph_gives_it(outer, inner):
    def program(compile):
        stores = {"outer": InMemoryStore() if outer else None, "inner": InMemoryStore() if inner else None}

        def node(state, store: BaseStore):
            return {"log": [name for name, one in stores.items() if one is store]}

        child = chain(State, node).compile(store=stores["inner"])
        return outcome(compile(chain(State, node, child), store=stores["outer"]).invoke, {})

    agreed(program)


def test_batch_gives_each_input_its_config(either_driver):
    def program(compile):
        graph = compile(
            chain(State, tell_config, lambda state: {"log": [1 / state["log"][0]]}), InMemorySaver()
        )
        configs = [{"configurable": {"thread_id": str(n)}} for n in range(3)]
        batch = getattr(graph, f"{either_driver.prefix}batch")
        return either_driver.finish(batch([{"log": [n]} for n in range(3)], configs, return_exceptions=True))

    assert isinstance(agreed(program)[0], ZeroDivisionError)


def test_a_hosts_own_object_in_place_of_the_runtime_is_left_to_langgraph():
    builder = StateGraph(MessagesState).add_node("a", lambda state: None).add_edge(START, "a")
    graph, foreign = grapharc.compile(builder), SimpleNamespace(context=None, store=None)
    config = {"configurable": {"__pregel_runtime": foreign}}
    assert graph.invoke({"messages": []}, config) == builder.compile().invoke({"messages": []}, config)
    assert graph.last_run.engine == "langgraph"
