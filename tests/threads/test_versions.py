"""A thread outlives the deployment that wrote it."""

import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langgraph.channels import DeltaChannel
from langgraph.func import task

from grapharc import START, Command, GraphARC, GraphARCState, StateTypeError, ThreadVersionError, interrupt
from tests.checkpoint.test_pruning import extend
from tests.support.graphs import State, chain, idle

pytestmark = pytest.mark.usefixtures("engine")


class Before(GraphARCState):
    dollars: int = 0
    log: Annotated[list[str], operator.add] = []


class After(GraphARCState):
    cents: int = 0
    log: Annotated[list[str], operator.add] = []


def to_cents(values, from_version):
    return {"cents": values.pop("dollars") * 100, "log": [*values["log"], f"from {from_version}"]}


def shop(schema, ran=None, **options):
    """One node sets the price, while another asks."""
    [price] = schema.model_fields.keys() - {"log"}

    def set_price(state):
        ran is None or ran.append("price")
        return {price: 5, "log": ["priced"]}

    graph = GraphARC(schema, name="shop", **options).add_node("price", set_price, writes={price, "log"})
    graph.add_node("ask", lambda state: {"log": [interrupt("?")]}, writes={"log"})
    return graph.add_edge(START, "price").add_edge(START, "ask")


def versions(graph):
    return [one.metadata.get("grapharc_version") for one in graph.get_state_history("t")][::-1]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("old", [None, 1])
def test_a_paused_thread_is_migrated_once_and_keeps_its_question(saver, driver, strict, old):
    ran, calls = [], []
    older = shop(Before, ran, version=old, strict=strict).compile(saver)
    [question] = driver.invoke(older, {}, thread_id="t")["__interrupt__"]

    def migrate(values, from_version):
        calls.append(from_version)
        return to_cents(values, from_version)

    graph = shop(After, ran, version=2, strict=strict).compile(saver, migrate=migrate)
    assert driver.invoke(graph, None, thread_id="t")["__interrupt__"] == [question]
    result = driver.invoke(graph, Command(resume={question.id: "yes"}), thread_id="t")
    assert result == {"cents": 500, "log": ["priced", f"from {old or 0}", "yes"]}
    assert (ran, calls) == (["price"], [old or 0])
    assert [one.metadata.get("grapharc_version") for one in saver.list(None)] == [2, 2, old, old]


def test_racing_calls_migrate_once(saver):
    calls = []
    chain(lambda state: None).compile(saver).invoke({}, thread_id="t")
    graph = chain(lambda state: {"n": state.n + 1}, version=1)
    graph = graph.compile(saver, migrate=lambda values, version: calls.append(version) or values)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: graph.invoke({}, thread_id="t")["n"], range(4)))
    assert (calls, sorted(results)) == ([0], [1, 2, 3, 4])


def test_an_edit_migrates_first_and_one_through_inner_keeps_the_version(saver):
    shop(Before).compile(saver).invoke({}, thread_id="t")
    graph = shop(After, version=1).compile(saver, migrate=to_cents)
    graph.update_state("t", {"log": ["edit"]}, as_node="ask")
    graph.inner.update_state({"configurable": {"thread_id": "t"}}, {"log": ["inner"]}, as_node="ask")
    assert graph.invoke(None, thread_id="t") == {"cents": 500, "log": ["priced", "from 0", "edit", "inner"]}


def test_a_replay_from_an_older_checkpoint_migrates_that(saver):
    older = chain(lambda state: {"dollars": 1}, lambda state: None, schema=Before).compile(saver)
    older.invoke({}, thread_id="t")
    past = list(older.get_state_history("t"))[1].config["configurable"]["checkpoint_id"]
    graph = chain(lambda state: None, lambda state: {"cents": state.cents + 1}, schema=After, version=1)
    graph = graph.compile(saver, migrate=to_cents)
    for _ in range(2):
        assert graph.invoke(None, thread_id="t", checkpoint_id=past) == {"cents": 101, "log": ["from 0"]}


@pytest.mark.parametrize(
    ("migrate", "error"),
    [
        (lambda values, version: {"cents": "many"}, StateTypeError),
        (lambda values, version: None, TypeError),
        (lambda values, version: values["log"].clear() or values["gone"], KeyError),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_a_failed_migration_leaves_the_thread_alone(saver, migrate, error, strict):
    shop(Before).compile(saver).invoke({}, thread_id="t")
    stored = list(saver.list(None))
    with pytest.raises(error):
        shop(After, version=1, strict=strict).compile(saver, migrate=migrate).invoke(None, thread_id="t")
    assert list(saver.list(None)) == stored


@pytest.mark.parametrize("version", [None, 1])
def test_a_thread_from_a_newer_version_is_refused(saver, driver, version):
    older = shop(Before, version=version).compile(saver)
    first = older.update_state("t", {"dollars": 1}, as_node="price")["configurable"]["checkpoint_id"]
    shop(Before, version=2).compile(saver).invoke({}, thread_id="t")
    stored = list(saver.list(None))
    for call in (
        lambda: driver.invoke(older, {}, thread_id="t"),
        lambda: driver.stream(older, Command(resume="yes"), thread_id="t"),
        lambda: driver.invoke(older, None, thread_id="t", checkpoint_id=first),
        lambda: older.update_state("t", {"dollars": 2}),
    ):
        with pytest.raises(ThreadVersionError, match="'t' was written by version 2"):
            call()
    assert list(saver.list(None)) == stored
    assert versions(older) == [version, 2, 2]


def test_a_field_that_is_gone_is_carried_forward_with_a_warning(saver, driver):
    older = chain(lambda state: {"dollars": 5}, schema=Before).compile(saver)
    older.invoke({}, thread_id="t")
    graph = chain(lambda state: {"cents": 1}, schema=After).compile(saver)
    with pytest.warns(
        UserWarning, match=r"\['dollars'\], which After no longer has.*higher version=.*migrate"
    ):
        assert driver.invoke(graph, {}, thread_id="t") == {"cents": 1, "log": []}
    with pytest.warns(UserWarning, match="dollars"):
        graph.update_state("t", {"cents": 2})
    assert older.get_state("t").values["dollars"] == 5


class WithDeltas(GraphARCState):
    log: Annotated[list[str], DeltaChannel(extend)] = []


def test_migrate_sees_the_whole_of_a_delta_channel(saver):
    def build(**options):
        return chain(
            lambda state: {"log": ["a"]},
            lambda state: {"log": [interrupt("?")]},
            schema=WithDeltas,
            **options,
        )

    build().compile(saver).invoke({"log": ["in"]}, thread_id="t")
    graph = build(version=1).compile(
        saver, migrate=lambda values, _: {"log": [s.upper() for s in values["log"]]}
    )
    assert (
        graph.invoke(Command(resume="yes"), thread_id="t")
        == graph.get_state("t").values
        == {"log": ["IN", "A", "yes"]}
    )


def pipeline(names, kind, ran):
    """`early` has finished and `ask` is paused. Both lead to `last`."""
    early, ask, last = names

    def once(state=None):
        ran.append("once")

    def asks(state):
        if kind == "task":
            task(once)().result()
        return {"log": [interrupt("first?") + interrupt("second?")]}

    graph = GraphARC(State, name="g").add_node(early, lambda state: ran.append("early"), writes=())
    if kind == "subgraph":
        graph.add_subgraph(ask, chain(once, asks).compile(), writes={"log"})
    else:
        graph.add_node(ask, asks, writes={"log"})
    graph.add_node(last, lambda state: {"log": ["last"]}, writes={"log"}).add_edge(START, early)
    if kind == "worker":
        graph.add_fanout_edge(START, lambda state: [(ask, "payload")])
    else:
        graph.add_edge(START, ask)
    return graph.add_edge([early, ask], last)


@pytest.mark.parametrize("kind", ["node", "worker", "task", "subgraph"])
def test_a_renamed_node_goes_on_where_it_was(saver, engine, kind):
    ran, old, new = [], ["a", "b", "c"], ["x", "y", "z"]
    older = pipeline(old, kind, ran).compile(saver)
    older.invoke({}, thread_id="t")
    [question] = older.invoke(Command(resume="1"), thread_id="t")["__interrupt__"]
    answer, stored = Command(resume={question.id: "2"}), list(saver.list(None))

    with pytest.raises(ThreadVersionError, match=r"waits at the nodes \['a', 'b', 'c'\]"):
        pipeline(new, kind, ran).compile(saver).invoke(answer, thread_id="t")
    assert list(saver.list(None)) == stored

    graph = pipeline(new, kind, ran).compile(saver, renamed_nodes=dict(zip(old, new, strict=True)))
    if (engine, kind) == ("langgraph", "subgraph"):
        with pytest.raises(ThreadVersionError, match="only the direct engine"):
            graph.invoke(answer, thread_id="t")
        return
    assert graph.invoke(answer, thread_id="t")["log"] == ["12", "last"]
    repeats = (engine, kind) == ("langgraph", "task")
    assert sorted(ran) == ["early", *["once"] * ((kind in ("task", "subgraph")) + repeats)]


def test_two_nodes_may_swap_names_with_a_new_version(saver):
    def build(first, second, version):
        graph = GraphARC(State, name="g", version=version).add_edge(START, first).add_edge(first, second)
        graph.add_node(first, lambda state: {"log": ["first"]}, writes={"log"})
        return graph.add_node(second, lambda state: {"log": [interrupt("?")]}, writes={"log"})

    build("a", "b", 1).compile(saver).invoke({}, thread_id="t")
    graph = build("b", "a", 2).compile(saver, renamed_nodes={"a": "b", "b": "a"})
    graph.invoke(None, thread_id="t")
    assert graph.invoke(Command(resume="yes"), thread_id="t")["log"] == ["first", "yes"]


@pytest.mark.parametrize("kind", ["node", "worker"])
def test_new_input_drops_the_tasks_of_nodes_that_are_gone(saver, kind):
    pipeline("abc", kind, []).compile(saver).invoke({}, thread_id="t")
    graph = (
        GraphARC(State, name="g").add_node("new", lambda state: {"n": 1}, writes={"n"}).add_edge(START, "new")
    )
    assert graph.compile(saver).invoke({}, thread_id="t")["n"] == 1


def joining(early="early", last="last"):
    """`early` has arrived at the join a step before `ask` pauses."""
    graph = chain(idle, lambda state: {"log": [interrupt("?")]}).add_node(early, idle, writes=())
    graph.add_node(last, lambda state: {"log": ["last"]}, writes={"log"})
    return graph.add_edge(START, early).add_edge([early, "b"], last)


@pytest.mark.parametrize("gone", ["early", "last"])
def test_a_join_that_has_lost_a_node_is_refused_until_new_input(saver, driver, gone):
    joining().compile(saver).invoke({}, thread_id="t")
    graph, stored = joining(**{gone: "new"}).compile(saver), list(saver.list(None))
    with pytest.raises(ThreadVersionError, match=rf"nodes \['{gone}'\].*renamed_nodes"):
        driver.invoke(graph, Command(resume="yes"), thread_id="t")
    assert list(saver.list(None)) == stored
    graph.update_state("t", {"n": 1}, as_node="a")
    with pytest.raises(ThreadVersionError, match=gone):
        driver.invoke(graph, None, thread_id="t")
    driver.invoke(graph, {}, thread_id="t")
    assert driver.invoke(graph, Command(resume="yes"), thread_id="t")["log"] == ["yes", "last"]


def test_a_plus_in_a_name_is_not_taken_for_two_sources_of_a_join(saver):
    graph = joining("x+y").compile(saver)
    graph.invoke({}, thread_id="t")
    assert graph.invoke(Command(resume="yes"), thread_id="t")["log"] == ["yes", "last"]


def test_a_finished_thread_waits_at_no_join(saver):
    older = chain(idle).add_node("never", idle, writes=()).add_node("last", idle, writes=())
    older.add_edge(["a", "never"], "last").compile(saver).invoke({"n": 1}, thread_id="t")
    assert chain(idle).compile(saver).invoke(None, thread_id="t")["n"] == 1


@pytest.mark.filterwarnings("ignore:a stored thread has the fields")
@pytest.mark.parametrize("migrate", [None, lambda values, version: values], ids=["as is", "migrated"])
@pytest.mark.parametrize("change", ["renamed node", "gone node", "gone field", "gone field in a subgraph"])
def test_a_resume_goes_past_a_static_pause_after_a_change(saver, driver, change, migrate):
    def build(schema, first, second, **options):
        graph = GraphARC(schema, name="g", version=1 if options else None)
        graph.add_node(
            first, lambda state: {"dollars": 1} if schema is Before else None, writes=set(schema.model_fields)
        )
        graph.add_node(second, lambda state: {"log": ["ran"]}, writes={"log"})
        graph.add_edge(START, first).add_edge(first, second)
        if "subgraph" not in change:
            return graph.compile(saver, interrupt_before=[second], **options)
        parent = GraphARC(State, name="parent", version=1 if options else None).add_edge(START, "sub")
        parent.add_subgraph("sub", graph.compile(interrupt_before=[second]), writes={"log"})
        return parent.compile(saver, **options)

    build(Before, "a", "b").invoke({}, thread_id="t")
    if change == "renamed node":
        graph = build(Before, "a", "c", migrate=migrate, renamed_nodes={"b": "c"})
    else:
        graph = build(*((Before, "z") if change == "gone node" else (After, "a")), "b", migrate=migrate)
    assert driver.invoke(graph, None, thread_id="t")["log"] == ["ran"]


@pytest.mark.parametrize("remembers", [None, True])
def test_a_node_that_is_gone_from_a_paused_subgraph_is_named(saver, driver, remembers):
    def build(name):
        child = GraphARC(State, name="child").add_edge(START, name)
        child.add_node(name, lambda state: {"log": [interrupt("?")]}, writes={"log"})
        parent = GraphARC(State, name="parent").add_edge(START, "sub")
        ends = {"input": lambda state: {}, "output": lambda result: {"log": ["done"]}}
        return parent.add_subgraph("sub", child.compile(remembers), writes={"log"}, **ends).compile(saver)

    build("old").invoke({}, thread_id="t")
    with pytest.raises(ThreadVersionError, match=r"\['old'\] of the subgraph 'sub'") as caught:
        driver.invoke(build("new"), Command(resume="yes"), thread_id="t")
    assert "renamed_nodes" not in str(caught.value)
    assert driver.invoke(build("old"), Command(resume="yes"), thread_id="t")["log"] == ["done"]


def test_an_async_migrate_is_refused():
    async def migrate(values, version):
        return values

    with pytest.raises(TypeError, match="migrate cannot be async"):
        chain(idle, version=1).compile(migrate=migrate)


def test_mistakes_are_refused_when_the_graph_is_built():
    with pytest.raises(ValueError, match="whole number"):
        chain(version="2")
    for options, message in [
        ({"migrate": to_cents}, "needs a graph with a version"),
        ({"renamed_nodes": {"a": "z"}}, "'z'"),
    ]:
        with pytest.raises(ValueError, match=message):
            chain(lambda state: None).compile(**options)
