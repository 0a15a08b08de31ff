"""An answer reaches the question that it was given for, and no other."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import count
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.errors import EmptyInputError
from langgraph.func import task
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode
from pydantic import ValidationError

from grapharc import START, Command, GraphARC, GraphARCState, RetryPolicy, interrupt
from tests.support.graphs import State, chain, fan_out


def ask(*questions):
    return lambda state: {"box": [interrupt(question) for question in questions]}


def hosting(child, **options):
    return (
        GraphARC(State, name="parent")
        .add_subgraph("child", child, writes={"box"}, **options)
        .add_edge(START, "child")
    )


def langgraph_of(node, **options):
    return StateGraph(State).add_node("a", node).add_edge(START, "a").compile(**options)


PLACES = {
    "node": chain,
    "subgraph": lambda node: hosting(chain(node).compile()),
    "subgraph of a subgraph": lambda node: hosting(hosting(chain(node).compile()).compile()),
    "task": lambda node: chain(lambda state: task(node)(state).result()),
}
ours = pytest.mark.parametrize("place", PLACES)
anywhere = pytest.mark.parametrize("place", [*PLACES, "LangGraph subgraph"])


@pytest.fixture
def thread(driver, saver):
    """Builds a graph with `node` in some place, and gives a function that calls its thread."""

    def thread(node, place="node"):
        if isinstance(node, GraphARC):
            builder = node
        else:
            builder = PLACES.get(place, lambda node: hosting(langgraph_of(node)))(node)

        def call(given, **options):
            return driver.invoke(call.graph, given, thread_id="t", **options)

        call.graph = builder.compile(saver, engine="direct")
        return call

    return thread


def asked(result):
    return [question.value for question in result.get("__interrupt__", ())]


def id_in(result):
    [question] = result["__interrupt__"]
    return question.id


@anywhere
@pytest.mark.parametrize("answer", [False, 0, "", [], {12: "keep"}, {"reason": None}], ids=repr)
def test_a_falsy_answer_or_a_dict(thread, place, answer):
    call = thread(ask("?"), place)
    call({})
    assert repr(call(Command(resume=answer))["box"]) == repr([answer])


@anywhere
def test_none_is_an_answer_only_by_id(thread, place):
    call = thread(ask("?"), place)
    question = id_in(call({}))
    with pytest.raises(EmptyInputError, match=r"resume=\{question.id: None\}"):
        call(Command(resume=None))
    assert asked(call(Command(resume={}))) == ["?"]
    assert call(Command(resume={question: None}))["box"] == [None]


@anywhere
def test_an_answer_that_is_sent_twice_answers_once(thread, place):
    call = thread(ask("ship?", "waive?"), place)
    first = id_in(call({}))
    second = id_in(call(Command(resume={first: "yes"})))
    with pytest.warns(UserWarning, match=f"{first}.*no open question"):
        assert id_in(call(Command(resume={first: "again"}))) == second
    assert call(Command(resume={second: "no"}))["box"] == ["yes", "no"]


@anywhere
@pytest.mark.parametrize("damage", [lambda id: id[:-1], str.upper, " {}\n".format, lambda id: id[:-1] + "g"])
def test_an_id_with_a_slip_in_it_is_not_taken_for_a_dict_that_answers(thread, place, damage):
    call = thread(ask("pay?"), place)
    question = id_in(call({}))
    with pytest.raises(ValueError, match=f"is no question's id, but is close to '{question}'"):
        call(Command(resume={damage(question): "no"}))
    keyed_by_a_digest = {"a94a8fe5ccb19ba61c4c0873d391e987982fbbd3": "no"}
    assert call(Command(resume=keyed_by_a_digest))["box"] == [keyed_by_a_digest]


@anywhere
def test_a_resume_without_an_answer_leaves_the_next_question_open(thread, place):
    call = thread(ask("archive?", "drop?"), place)
    call({})
    assert asked(call(Command(resume="yes"))) == asked(call(None)) == ["drop?"]
    assert call(Command(resume="no"))["box"] == ["yes", "no"]


@ours
@pytest.mark.parametrize("fails", ["before", "after"])
@pytest.mark.parametrize(("then", "expected"), [(None, "first"), (Command(resume="second"), "second")])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_answer_outlives_a_failure_until_it_is_replaced(thread, place, fails, then, expected, durability):
    runs = count()

    def node(state):
        run = next(runs)
        if run == 1 and fails == "before":
            raise ConnectionError
        answer = interrupt("?")
        if run == 1:
            raise ConnectionError
        return {"box": answer}

    call = thread(node, place)
    call({}, durability=durability)
    with pytest.raises(ConnectionError):
        call(Command(resume="first"), durability=durability)
    assert call(then, durability=durability)["box"] == expected


def test_an_answer_for_a_subgraph_outlives_a_failure_on_the_way_to_it(thread):
    runs = count()
    call = thread(hosting(chain(ask("?")).compile(), input=lambda state: {"n": 1 // (next(runs) - 1)}))
    call({})
    with pytest.raises(ZeroDivisionError):
        call(Command(resume="yes"))
    assert call(None)["box"] == ["yes"]


@ours
def test_going_back_to_a_pause_gives_it_another_answer(thread, place):
    call = thread(ask("first?", "second?"), place)
    call({})
    call(Command(resume="kept"))
    pause = call.graph.get_state("t").config["configurable"]["checkpoint_id"]
    for answer in ("granted", "refused"):
        assert call(Command(resume=answer), checkpoint_id=pause)["box"] == ["kept", answer]
    assert call.graph.get_state("t").values["box"] == ["kept", "refused"]


@anywhere
def test_a_question_may_be_worded_anew_each_time(thread, place):
    drafts = count()
    call = thread(lambda state: {"box": RunnableLambda(interrupt).invoke(f"draft {next(drafts)}?")}, place)
    call({})
    assert call(Command(resume="yes"))["box"] == "yes"


@pytest.mark.parametrize(
    "child", [chain(ask("?")).compile(False), langgraph_of(ask("?"), checkpointer=False)]
)
def test_a_subgraph_that_is_not_stored_gets_its_answer(thread, child):
    call = thread(hosting(child))
    call({})
    assert call(Command(resume="yes"))["box"] == ["yes"]


def test_an_answer_that_comes_before_its_question(thread):
    call = thread(ask("one?", "two?"))
    call({}, interrupt_before=["a"])
    assert asked(call(Command(resume="early"))) == ["two?"]
    assert call(Command(resume="late"))["box"] == ["early", "late"]


def test_two_open_questions_need_ids(thread):
    call = thread(fan_out(lambda name: {"log": [name + interrupt(name)]}, "ab"))
    ids = {question.value: question.id for question in call({})["__interrupt__"]}
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        call(Command(resume="?"))
    assert asked(call(Command(resume={ids["b"]: "2"}))) == ["a"]
    assert call(Command(resume="1"))["log"] == ["a1", "b2"]


def test_an_answer_that_does_not_fit_its_schema_is_asked_for_again(thread):
    call = thread(lambda state: {"n": interrupt("how many?", response_schema=int)})
    assert call({})["__interrupt__"][0].response_schema == {"type": "integer"}
    with pytest.raises(ValidationError):
        call(Command(resume="many"))
    assert asked(call(None)) == ["how many?"]
    assert call(Command(resume="3"))["n"] == 3


def test_each_attempt_gets_the_answer_as_it_was_given(thread):
    seen = []

    def node(state):
        seen.append(list(answer := interrupt("?")))
        answer.append("edit")
        if len(seen) == 1:
            raise ConnectionError

    retry = RetryPolicy(initial_interval=0, jitter=False)
    call = thread(
        GraphARC(State, name="g").add_node("a", node, writes=(), retry_policy=retry).add_edge(START, "a")
    )
    call({})
    call(Command(resume=(given := ["yes"])))
    assert [*seen, given] == [["yes"]] * 3


class Turns:
    """Lets two parties ask in an order that the test sets."""

    def start(self, first):
        self.first, self._has_asked = first, threading.Event()

    def take(self, party, ask):
        if party != self.first:
            assert self._has_asked.wait(30)
        try:
            return ask()
        finally:
            self._has_asked.set()


def answer_all(call, given, turns, order, verdict):
    """Another party asks first each time."""
    turns.start(order[0])
    result = call(given)
    for round_ in range(1, 6):
        if "__interrupt__" not in result:
            break
        turns.start(order[round_ % 2])
        result = call(Command(resume={one.id: verdict(one.value) for one in result["__interrupt__"]}))
    return result


class Chat(GraphARCState):
    messages: Annotated[list, add_messages] = []


@pytest.mark.parametrize("order", [("small", "huge"), ("huge", "small")])
@pytest.mark.parametrize("way", ["interrupt", "reworded", "subgraph", "task"])
def test_parallel_tool_calls(thread, order, way):
    turns, drafts = Turns(), count()
    child = langgraph_of(lambda state: {"box": interrupt(state.box)})
    ways = {
        "interrupt": interrupt,
        "reworded": lambda order: interrupt(f"{order} {next(drafts)}"),
        "subgraph": lambda order: child.invoke({"box": order})["box"],
        "task": lambda order: task(interrupt)(order).result(),
    }

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        return turns.take(order, lambda: ways[way](order))

    builder = GraphARC(Chat, name="desk").add_node("tools", ToolNode([refund]), writes={"messages"})
    calls = [{"name": "refund", "args": {"order": name}, "id": name} for name in ("small", "huge")]
    given = {"messages": [AIMessage("", tool_calls=calls)]}
    result = answer_all(
        thread(builder.add_edge(START, "tools")), given, turns, order, lambda text: text.split()[0]
    )
    replies = {one.tool_call_id: one.content for one in result["messages"] if isinstance(one, ToolMessage)}
    assert replies == {"small": "small", "huge": "huge"}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_threads_that_a_node_starts(thread, order):
    turns = Turns()

    def node(state):
        with ThreadPoolExecutor(2) as pool:
            asks = [
                pool.submit(copy_context().run, turns.take, name, lambda name=name: interrupt((name,)))
                for name in "ab"
            ]
            return {"log": [one.result() for one in asks]}

    assert answer_all(thread(node), {}, turns, order, lambda value: value[0])["log"] == ["a", "b"]


@pytest.mark.parametrize("driver", ["asyncio"], indirect=True)
def test_coroutines_of_which_one_asks_too_late(thread):
    runs = count()

    async def one(name, is_slow):
        await asyncio.sleep(0.01 * is_slow)
        return interrupt(name)

    async def node(state):
        run = next(runs)
        return {"log": await asyncio.gather(one("a", run % 2), one("b", 1 - run % 2))}

    assert answer_all(thread(node), {}, Turns(), "ab", str.upper)["log"] == ["A", "B"]


def test_a_tool_call_that_the_node_makes_up_anew_keeps_its_answer(thread):
    ids = count()

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        return interrupt(order)

    def node(state):
        return {
            "box": refund.invoke(
                {"type": "tool_call", "name": "refund", "args": {"order": "A"}, "id": f"c{next(ids)}"}
            ).content
        }

    call = thread(node)
    call({})
    assert call(Command(resume="yes"))["box"] == "yes"


def test_a_question_that_an_older_langgraph_stored_under_its_first_id(thread, saver):
    call = thread(ask("one?", "two?"))
    first = id_in(call({}))
    [second] = call(Command(resume="1"))["__interrupt__"]
    second.id, paused = first, call.graph.get_state("t")
    saver.put_writes(paused.config, [("__interrupt__", [second])], paused.tasks[0].id)
    assert call(Command(resume={first: "2"}))["box"] == ["1", "2"]


@pytest.mark.parametrize("place", ["subgraph", "subgraph of a subgraph"])
def test_an_answer_after_an_edit_reaches_a_subgraph(thread, place):
    call = thread(ask("ok?"), place)
    call({})
    call.graph.update_state("t", {"n": 1}, as_node=START)
    assert call(Command(resume="yes"))["box"] == ["yes"]


def on_a_thread(question):
    def node(state):
        with ThreadPoolExecutor() as executor:
            return {"box": [executor.submit(copy_context().run, interrupt, question()).result()]}

    return node


def test_a_question_need_not_equal_itself(thread):
    call = thread(on_a_thread(lambda: {"score": float("nan")}))
    call({})
    assert call(Command(resume="yes"))["box"] == ["yes"]


def test_a_question_that_keeps_changing_on_a_thread_is_warned_of(thread):
    call = thread(on_a_thread(count().__next__))
    call({})
    call(Command(resume="yes"))
    with pytest.warns(UserWarning, match="told apart by its value"):
        call(Command(resume="yes"))


def test_state_that_only_looks_like_a_tool_call(thread):
    @tool
    def confirm():
        """Ask."""
        return interrupt("ok?")

    request = {"type": "tool_call", "id": "1", "name": "confirm", "args": {}}
    call = thread(lambda state: {"box": [confirm.invoke(request).content]})
    assert asked(call({"box": [{"type": "tool_call"}, {"type": "tool_call", "id": []}]})) == ["ok?"]


def test_a_task_has_its_own_result_after_a_retry_and_a_pause(thread):
    failures, echo = [ConnectionError()], task(lambda word: word)

    def node(state):
        first = echo("a").result()
        if failures:
            raise failures.pop()
        return {"box": [first, echo("b").result(), interrupt("?")]}

    retry = RetryPolicy(initial_interval=0, jitter=False)
    call = thread(
        GraphARC(State, name="g").add_node("a", node, writes={"box"}, retry_policy=retry).add_edge(START, "a")
    )
    call({})
    assert call(Command(resume="c"))["box"] == ["a", "b", "c"]
