"""What a resume runs again, and what it does not."""

import threading
from collections import Counter

import pytest
from langgraph.func import task

from grapharc import END, START, Command, GraphARC, Send, UnknownCheckpointError, interrupt
from tests.support.graphs import State, chain, fan_out, idle


def say(word, ran):
    def node(state):
        ran[word] += 1
        return {"log": [word]}

    return node


def failing_once(then):
    failures = [ConnectionError()]

    def call(state):
        if failures:
            raise failures.pop()
        return then

    return call


@pytest.mark.parametrize("first_engine", ["direct", "langgraph"])
@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("branch", ["router", "dispatcher"])
def test_after_a_failed_branch_only_the_routing_runs_again(driver, saver, branch, durability, first_engine):
    ran = Counter()
    builder = chain(say("read", ran), say("log", ran)).add_node("reply", say("reply", ran), writes={"log"})
    if branch == "router":
        builder.add_conditional_edge("a", failing_once("reply"), ["reply"])
    else:
        builder.add_fanout_edge("a", failing_once([("reply", None)]))
    graph = builder.compile(saver, engine="direct")
    with pytest.raises(ConnectionError):
        driver.invoke(builder.compile(saver, engine=first_engine), {}, thread_id="t", durability=durability)
    stopped = driver.state(graph, "t")
    assert (stopped.values["log"], stopped.next) == (["read"], ("a",) if first_engine == "direct" else ())
    assert driver.invoke(graph, None, thread_id="t")["log"] == ["read", "log", "reply"]
    assert set(ran.values()) == {1}


def test_langgraph_runs_a_node_again_whose_router_failed_here(saver):
    ran = Counter()
    builder = chain(say("read", ran)).add_node("reply", say("reply", ran), writes={"log"})
    builder.add_conditional_edge("a", failing_once("reply"), ["reply"])
    with pytest.raises(ConnectionError):
        builder.compile(saver, engine="direct").invoke({}, thread_id="t")
    assert builder.compile(saver, engine="langgraph").invoke(None, thread_id="t")["log"] == ["read", "reply"]


def test_a_goto_outlives_the_failure_of_its_nodes_router(driver, saver):
    builder = chain(lambda state: Command(goto=Send("w", "sent"))).add_conditional_edge(
        "a", failing_once(END), [END]
    )
    graph = builder.add_node("w", lambda word: {"log": [word]}, writes={"log"}).compile(saver)
    with pytest.raises(ConnectionError):
        driver.invoke(graph, {}, thread_id="t")
    assert driver.invoke(graph, None, thread_id="t")["log"] == ["sent"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_finished_siblings_do_not_run_again(driver, saver, durability):
    ran, finished, flaky = Counter(), threading.Semaphore(0), failing_once({"log": ["c"]})

    def worker(name):
        ran[name] += 1
        if name != "c":
            return {"log": [name]}
        assert ran[name] > 1 or all(finished.acquire(timeout=30) for _ in "ab")
        return flaky(None)

    graph = fan_out(worker, "abc").compile(saver, engine="direct")
    with pytest.raises(ConnectionError):
        driver.stream(
            graph, {}, lambda chunk: "w" in chunk and finished.release(), thread_id="t", durability=durability
        )
    assert driver.invoke(graph, None, thread_id="t")["log"] == ["a", "b", "c"]
    assert ran == {"a": 1, "b": 1, "c": 2}


@pytest.mark.parametrize("engines", [("direct", "direct"), ("direct", "langgraph"), ("langgraph", "direct")])
def test_a_task_that_finished_is_not_called_again(driver, saver, engines):
    calls = []

    @task
    def charge(amount):
        calls.append(amount)
        return amount if amount == 1 else charge(1).result() + 10

    builder = chain(lambda state: {"box": [charge(1).result(), charge(2).result(), interrupt("?")]})
    driver.invoke(builder.compile(saver, engine=engines[0]), {}, thread_id="t")
    result = driver.invoke(builder.compile(saver, engine=engines[1]), Command(resume="yes"), thread_id="t")
    assert (result["box"], calls) == ([1, 11, "yes"], [1, 2, 1])


@pytest.mark.parametrize("thread_id", ["t", "new", None])
def test_an_unknown_checkpoint_leaves_the_thread_alone(driver, saver, engine, trace, thread_id):
    graph = chain(say("a", Counter()), trace=trace).compile(saver)
    driver.invoke(graph, {}, thread_id="t")
    before = list(saver.list(None)), trace.read_events()
    by_config = {"config": {"configurable": {"checkpoint_id": "1f0"}}}
    for given in ({}, None, Command(resume=1)):
        for options in ({"checkpoint_id": "1f0"}, by_config):
            for entry in (driver.invoke, driver.stream):
                with pytest.raises(UnknownCheckpointError, match="no checkpoint '1f0'"):
                    entry(graph, given, thread_id=thread_id, **options)
    with pytest.raises(UnknownCheckpointError):
        driver.finish(
            getattr(graph, f"{driver.prefix}update_state")(thread_id or "t", {"n": 1}, checkpoint_id="1f0")
        )
    assert (list(saver.list(None)), trace.read_events()) == before


def test_a_command_that_starts_a_thread_is_applied_once(driver, saver, engine):
    builder = chain(idle).add_node("b", say("b", Counter()), writes={"log"})
    for graph in (builder.compile(saver), builder.compile()):
        assert driver.invoke(graph, Command(update={"log": ["told"]}, goto="b"))["log"] == ["told", "b"]
        assert graph.last_run.engine == engine


def test_pauses_can_be_set_for_one_call(driver, saver, engine):
    ran = Counter()
    graph = chain(*(say(word, ran) for word in "abc")).compile(saver, interrupt_before=["b"])
    assert driver.invoke(graph, {}, thread_id="t", interrupt_before="c")["log"] == ["a", "b"]
    with pytest.warns(UserWarning, match="unknown nodes: .'typo'"):
        assert driver.invoke(graph, {}, thread_id="u", interrupt_after=["typo"])["log"] == ["a"]
    assert graph.last_run.engine == engine


@pytest.mark.parametrize("nested", [False, True])
def test_a_checkpoint_that_only_langgraph_can_read(driver, saver, nested):
    builder = chain(lambda state: {"box": interrupt("?")})
    child = builder.compile()
    if nested:
        builder = (
            GraphARC(State, name="p").add_subgraph("child", child, writes={"box"}).add_edge(START, "child")
        )
    graph = builder.compile(saver)
    driver.invoke(graph, {}, thread_id="t")
    saved = next(
        one for one in list(saver.list(None)) if bool(one.config["configurable"]["checkpoint_ns"]) == nested
    )
    saver.put(saved.parent_config, saved.checkpoint | {"v": 3}, saved.metadata, {})
    assert driver.invoke(graph, Command(resume="yes"), thread_id="t")["box"] == "yes"
    assert "format version 3" in (child if nested else graph).last_run.engine_reason
