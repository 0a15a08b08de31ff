"""Questions and their answers on the trace."""

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from grapharc import Budget, BudgetExceeded, GraphARC
from grapharc.observe import TraceRecorder
from tests.support.audited import Payment, Thread, compiled, say


def ask(*questions):
    return lambda state: {"log": [interrupt(question) for question in questions]}


def test_each_answer_is_on_the_start_that_it_resumes(thread_of, trace):
    answers = [False, {"ok": [1]}, None]
    nodes, saver = {"review": ask("a?", {"sum": 5}, "c?"), "pay": say("paid")}, InMemorySaver()
    result, expected = thread_of(nodes, trace, saver).invoke({}), []
    for answer in answers:
        [question] = result["__interrupt__"]
        expected.append((question, answer))
        # Nothing but the saver and the file is shared, as with a new process.
        thread = thread_of(nodes, TraceRecorder(trace.path), saver)
        result = thread.invoke(Command(resume={question.id: None} if answer is None else answer), actor="ada")

    assert result["log"] == [*answers, "paid"]
    assert thread.questions() == [("review", question.id, question.value) for question, _ in expected]
    assert thread.answers() == [("review", question.id, answer) for question, answer in expected]
    assert [event.actor for event in thread.events("topology")] == [None, "ada", "ada", "ada"]
    assert [event.actor for event in thread.events("start")] == [None, "ada", "ada", "ada", None]
    assert {event.phase for event in trace.read_events()} == {"topology", "start", "interrupt", "end"}


def test_parallel_questions_get_their_own_answers(thread_of, trace):
    thread = thread_of({"a": ask("a?"), "b": ask("b?"), "c": ask("c?")}, trace, parallel=True)
    ids = {question.value: question.id for question in thread.invoke({})["__interrupt__"]}
    with pytest.raises(RuntimeError, match="multiple pending"):
        thread.invoke(Command(resume="all", update={"payee": "refused"}))
    assert "refused" not in trace.path.read_text()

    thread.invoke(Command(resume={ids["a?"]: 1, ids["c?"]: 3}))
    assert sorted(thread.answers()) == [("a", ids["a?"], 1), ("c", ids["c?"], 3)]
    thread.invoke(Command(resume=2))
    assert thread.answers()[2:] == [("b", ids["b?"], 2)]
    assert not thread.events("answer")


@task
def asking_task():
    return interrupt("task?")


@tool
def asking_tool(amount: int) -> str:
    """Asks."""
    return interrupt("tool?")


def test_the_question_of_a_task_or_a_tool_is_its_nodes(engine, kind, trace):
    graph = compiled(
        kind,
        {
            "a": lambda s: {"log": [asking_task().result()]},
            "b": lambda s: {"log": [asking_tool.invoke({"amount": 1})]},
        },
        trace,
        InMemorySaver(),
    )
    for given in ({}, Command(resume="one"), Command(resume="two")):
        graph.invoke(given, config={"configurable": {"thread_id": "t"}})
    events = trace.read_events()
    asked = [(one.node, *one.questions[0].values()) for one in events if one.questions]
    assert [(node, value) for node, _, value in asked] == [("a", "task?"), ("b", "tool?")]
    answered = [(one.node, *one.answers[0].values()) for one in events if one.answers]
    assert answered == [("a", asked[0][1], "one"), ("b", asked[1][1], "two")]


def test_a_subgraphs_question_and_answer_are_on_its_node_and_on_the_parents(thread_of, kind, trace):
    child = compiled(kind, {"first": say("x"), "review": ask("a?", "b?")})
    thread = thread_of({"sub": child}, trace)
    [first] = thread.invoke({})["__interrupt__"]
    [second] = thread.invoke(Command(resume="one"))["__interrupt__"]
    thread.invoke(Command(resume={second.id: "two"}))
    assert thread.questions() == [
        (node, one.id, one.value) for one in (first, second) for node in ("sub/review", "sub")
    ]
    assert thread.answers() == [
        (node, one.id, answer)
        for one, answer in ((first, "one"), (second, "two"))
        for node in ("sub", "sub/review")
    ]


def test_a_traced_child_of_a_plain_langgraph_parent_records_its_answer(engine, kind, trace):
    child = compiled(kind, {"review": ask("a?")}, trace)
    parent = StateGraph(Payment).add_node("sub", child.as_runnable() if kind == "GraphARC" else child)
    graph, config = (
        parent.add_edge(START, "sub").compile(InMemorySaver()),
        {"configurable": {"thread_id": "t"}},
    )
    [question] = graph.invoke({}, config)["__interrupt__"]
    graph.invoke(Command(resume="yes"), config)
    assert [one.answers for one in trace.read_events() if one.answers] == [
        [{"id": question.id, "value": "yes"}]
    ]


def test_an_answer_that_comes_before_its_question_has_no_id(thread_of, trace):
    thread = thread_of({"review": ask("a?")}, trace, interrupt_before=["review"])
    thread.invoke({})
    assert thread.invoke(Command(resume="early"))["log"] == ["early"]
    assert thread.answers() == [("review", None, "early")]


def test_an_answer_is_recorded_even_if_its_node_never_starts(thread_of, trace):
    thread = thread_of({"review": ask("a?")}, trace)
    [question] = thread.invoke({})["__interrupt__"]
    with pytest.raises(BudgetExceeded):
        thread.invoke(Command(resume="yes"), budget=Budget(max_iterations=0), actor="ada")
    [event] = thread.events("answer")
    assert (event.answers, event.actor) == ([{"id": question.id, "value": "yes"}], "ada")


def test_a_retry_does_not_repeat_the_answer_and_a_node_cannot_edit_it(engine, trace):
    failures = [ConnectionError()]

    def review(state):
        interrupt("a?").clear()
        if failures:
            raise failures.pop()

    retry = RetryPolicy(initial_interval=0, jitter=False)
    builder = GraphARC(Payment, name="g", trace=trace).add_node(
        "review", review, writes=(), retry_policy=retry
    )
    graph = builder.add_edge(START, "review").compile(InMemorySaver())
    graph.invoke({}, thread_id="t")
    graph.invoke(Command(resume=["yes"]), thread_id="t")
    starts = [event for event in trace.read_events() if event.phase == "start"]
    assert [one.answers and one.answers[0]["value"] for one in starts] == [None, ["yes"], None]


def test_the_actor_comes_through_every_entry_point_and_through_the_config(engine, kind, trace, either_driver):
    thread = Thread(kind, either_driver, {"a": say("a")}, trace)
    graph = thread.graph
    thread.invoke({}, actor="invoke")
    either_driver.stream(graph, {}, **thread.where, actor="stream")
    config = {"configurable": {"thread_id": "t", "actor": "config"}}
    either_driver.invoke(graph, {}, config=config)
    either_driver.invoke(
        graph.as_runnable() if kind == "GraphARC" else graph, {}, config=config, actor="wins"
    )
    either_driver.invoke(graph, {}, config={"configurable": {"thread_id": "t", "actor": object()}})

    async def events():
        return [event async for event in graph.astream_events({}, **thread.where, actor="events")]

    if either_driver.is_async:
        either_driver.finish(events())
    with pytest.raises(TypeError, match="actor must be a string"):
        thread.invoke({}, actor=7)
    expected = ["invoke", "stream", "config", "wins", None] + ["events"] * either_driver.is_async
    assert [event.actor for event in thread.events("topology")] == expected
