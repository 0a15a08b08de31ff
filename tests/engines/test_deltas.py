"""Fields in a `DeltaChannel`, on the direct engine."""

import asyncio
import operator
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel, EphemeralValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, RetryPolicy, Send, interrupt

import grapharc
from grapharc import GraphARC, GraphARCState
from grapharc._langgraph import deltas
from grapharc.testing import ScriptedChatModel

THREAD = {"configurable": {"thread_id": "t"}}


def extend(log, writes):
    for write in writes:
        log.extend(write)
    return log


class Log(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=4)]
    brief: Annotated[str, EphemeralValue(str)]


class Model(GraphARCState):
    log: Annotated[list[str], DeltaChannel(extend, snapshot_frequency=4)] = []


def says(*lines):
    return lambda state: {"log": list(lines)}


def chain(*nodes, schema=Log):
    return StateGraph(schema).add_sequence(list(zip("abc", nodes, strict=False))).add_edge(START, "a")


def logging_graph():
    return GraphARC(Model, name="log").add_node("a", says("a"), writes={"log"}).add_edge(START, "a")


def direct(builder, saver=None, **options):
    return grapharc.compile(builder, saver, engine="direct", **options)


@pytest.mark.parametrize("isolate", [False, True])
def test_the_chunks_are_langgraphs(isolate):
    def fan_out(state):
        return [Send("work", line) for line in state["log"]]

    builder = chain(says("a"), lambda state: {"log": Overwrite(["x", "y"]), "brief": "b"})
    builder.add_node("work", lambda line: {"log": [line * 2]}).add_conditional_edges("b", fan_out)

    def chunks(graph):
        return [repr(chunk) for chunk in graph.stream({"log": ["in"]}, stream_mode="values")]

    assert chunks(direct(builder, isolate=isolate)) == chunks(builder.compile())
    assert direct(builder, isolate=isolate).invoke({}) == {"log": ["x", "y", "xx", "yy"]}


def test_the_reducer_gets_a_steps_writes_at_once():
    batches = []

    class Batches(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: batches.append(writes) or log)]

    builder = StateGraph(Batches).add_node("a", says("a")).add_node("b", says("b"))
    direct(builder.add_edge(START, "b").add_edge(START, "a")).invoke({})
    assert batches == [[["a"], ["b"]]]


def test_two_overwrites_in_a_step_are_refused():
    builder = chain(*[lambda state: {"log": Overwrite([])}] * 2).add_edge(START, "b")
    with pytest.raises(InvalidUpdateError, match="only one Overwrite"):
        direct(builder).invoke({})


def test_a_message_has_its_id_before_the_reducer_sees_it():
    class ById(TypedDict):
        log: Annotated[dict, DeltaChannel(lambda old, writes: old | {m.id: m for w in writes for m in w})]

    builder = chain(lambda state: {"log": [AIMessage("a"), AIMessage("b")]}, schema=ById)
    builder.add_conditional_edges("a", lambda state: END)
    log = direct(builder).invoke({"log": [HumanMessage("in")]})["log"]
    assert [message.content for message in log.values()] == ["in", "a", "b"]


def test_a_message_keeps_its_id_at_each_reading(saver):
    builder = chain(says({"role": "ai", "content": "a"}))
    result = direct(builder, saver).invoke({"log": [{"role": "user", "content": "in"}]}, THREAD)
    assert len({message.id for message in result["log"]}) == 2
    assert builder.compile(saver).get_state(THREAD).values == result


def test_a_grapharc_graph_changes_its_engine_at_each_turn(saver):
    graph, expected = logging_graph(), []
    for turn, engine in enumerate(["direct", "langgraph", "direct"] * 2):
        compiled = graph.compile(saver, engine=engine)
        expected += [str(turn), "a"]
        assert compiled.invoke({"log": [str(turn)]}, thread_id="t") == {"log": expected}
        assert compiled.inner.get_state(THREAD).values == {"log": expected}


def test_a_thread_from_before_the_field_had_one_goes_on(saver):
    class Before(TypedDict):
        log: Annotated[list, operator.add]

    chain(says("old"), schema=Before).compile(saver).invoke({}, THREAD)
    builder = chain(says("new"))
    for turns in (1, 2):
        assert direct(builder, saver).invoke({}, THREAD) == {"log": ["old"] + ["new"] * turns}
    assert builder.compile(saver).get_state(THREAD).values == {"log": ["old", "new", "new"]}


@pytest.mark.parametrize("fails_on_langgraph", [False, True])
def test_the_write_of_a_node_whose_router_failed_counts_once(saver, fails_on_langgraph):
    routes = iter([None, "b"])
    builder = chain(says("a")).add_node("b", says("b"))
    builder.add_conditional_edges("a", lambda state: next(routes) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (builder.compile(saver) if fails_on_langgraph else direct(builder, saver)).invoke({}, THREAD)
    assert direct(builder, saver).invoke(None, THREAD) == {"log": ["a", "b"]}
    assert builder.compile(saver).get_state(THREAD).values == {"log": ["a", "b"]}


def test_retries_handlers_and_subgraphs_are_read_back_as_they_ran(saver):
    def fails(state):
        raise ConnectionError

    builder = StateGraph(Log).add_node("child", chain(says("child")).compile()).add_node("z", says("z"))
    retry = RetryPolicy(initial_interval=0, jitter=False, max_attempts=2)
    builder.add_node("fails", fails, retry_policy=retry, error_handler=says("handled"))
    for name in ("child", "fails", "z"):
        builder.add_edge(START, name)
    result = grapharc.compile(builder, saver).invoke({}, THREAD)
    assert sorted(result["log"]) == ["child", "handled", "z"]
    assert builder.compile(saver).get_state(THREAD).values == result


@pytest.mark.parametrize(
    "given", [{"log": ["new"]}, Command(goto=Send("b", None))], ids=["new input", "another Send"]
)
def test_the_stored_write_of_a_dropped_task_is_not_replayed(saver, given):
    builder = StateGraph(Log).add_node("a", says("dropped")).add_node("b", says("b"))
    builder.add_node("asks", lambda state: interrupt("Go on?"))
    builder.add_conditional_edges(
        START, lambda state: "b" if state["log"] else [Send("a", 0), Send("asks", 0)]
    )
    graph = direct(builder, saver)
    assert graph.invoke({}, THREAD)["log"] == ["dropped"]
    result = graph.invoke(given, THREAD)
    assert result == {"log": ["new", "b"] if isinstance(given, dict) else ["b"]}
    assert builder.compile(saver).get_state(THREAD).values == result


def test_a_fork_replays_nothing_of_the_other_branch(saver):
    lines = iter(["first", "second"])
    builder = chain(says("a"), lambda state: {"log": [next(lines)]})
    graph = direct(builder, saver)
    graph.invoke({}, THREAD)
    end, before_b, *_ = graph.get_state_history(THREAD)
    assert graph.invoke(Command(update={"log": ["edit"]}), before_b.config) == {
        "log": ["a", "edit", "second"]
    }
    plain = builder.compile(saver)
    assert plain.get_state(THREAD).values == {"log": ["a", "edit", "second"]}
    assert plain.get_state(end.config).values == {"log": ["a", "first"]}


def test_a_field_that_is_no_longer_written_gets_its_snapshot(monkeypatch):
    for module in ("_internal._config", "pregel._checkpoint"):
        monkeypatch.setattr(f"langgraph.{module}.DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT", 4)
    builder = chain(says("a"), lambda state: None, lambda state: None)

    def snapshots(graph):
        graph.invoke({}, THREAD, durability="sync")
        return [one.checkpoint["channel_values"].get("log") for one in graph.checkpointer.list(THREAD)]

    found = snapshots(direct(builder, InMemorySaver()))
    assert found == snapshots(builder.compile(InMemorySaver()))
    assert deltas.as_snapshot(["a"]) in found


def test_no_checkpoint_is_stored_past_a_lost_write():
    class Losing(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            if ("log", ["b"]) in writes:
                raise OSError("full")
            super().put_writes(config, writes, task_id, task_path)

    graph = direct(chain(says("a"), says("b"), says("c")), Losing())
    with pytest.raises(OSError, match="full"):
        graph.invoke({}, THREAD)
    state = graph.get_state(THREAD)
    assert (state.values, state.next) == ({"log": ["a"]}, ("b",))


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"durability": "exit"}, 'durability="exit"'),
        ({"config": {"configurable": {"run_id": str(uuid4())}}}, "`run_id`"),
    ],
)
def test_a_call_that_falls_back(keywords, reason):
    with pytest.raises(ValueError, match=reason):
        logging_graph().compile(InMemorySaver(), engine="direct").invoke({}, thread_id="t", **keywords)


def test_a_release_with_other_rules_falls_back(monkeypatch):
    monkeypatch.setattr(deltas, "has_known_format", lambda: False)
    with pytest.raises(ValueError, match="by other rules"):
        direct(chain(says("a"))).invoke({})


@pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")
def test_a_deep_agent_gives_langgraphs_results():
    def agent(saver):
        write = {"name": "write_file", "args": {"file_path": "/a.txt", "content": "42"}, "id": "1"}
        task = {
            "name": "task",
            "args": {"description": "Look.", "subagent_type": "general-purpose"},
            "id": "2",
        }
        responses = [
            AIMessage("", tool_calls=[write]),
            AIMessage("", tool_calls=[task]),
            "Seen.",
            "Done.",
            "Bye.",
        ]
        model = ScriptedChatModel(responses=responses)
        return create_deep_agent(model, checkpointer=saver, interrupt_on={"write_file": True})

    def told(values):
        files = {name: file["content"] for name, file in values["files"].items()}
        return [(message.type, message.content) for message in values["messages"]], files

    def talk(graph):
        approval = Command(resume={"decisions": [{"type": "approve"}]})
        results = [
            graph.invoke({"messages": [("user", "Write it.")]}, THREAD),
            graph.invoke(approval, THREAD),
        ]
        results.append(asyncio.run(graph.ainvoke({"messages": "Thanks."}, THREAD)))
        return [told(one) for one in results] + [
            told(state.values) for state in graph.get_state_history(THREAD)
        ]

    found = talk(direct(agent(InMemorySaver())))
    assert found == talk(agent(InMemorySaver()))
    assert found[2][0][-1] == ("ai", "Bye.")
    assert list(found[2][1]) == ["/a.txt"]
