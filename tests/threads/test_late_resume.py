"""A resume that had to wait answers what was open when it was called, and nothing else."""

import asyncio
from contextvars import copy_context

import pytest

from grapharc import START, Command, GraphARC, StaleResumeError, ThreadLostError, interrupt
from tests.support.graphs import State, chain, fan_out

pytestmark = pytest.mark.usefixtures("engine")


def clicks(graph, *given, **options):
    """The outcomes of calls that are made at once, on a thread that has been run to its first pause."""

    async def main():
        paused = await graph.ainvoke({"n": 0}, thread_id="t")
        ids = [question.id for question in sorted(paused.get("__interrupt__", ()), key=lambda one: one.value)]
        calls = [graph.ainvoke(one(ids) if callable(one) else one, thread_id="t", **options) for one in given]
        return await asyncio.gather(*calls, return_exceptions=True)

    return [type(outcome) for outcome in asyncio.run(main())]


ANSWERS = {"bare": Command(resume="yes"), "by id": lambda ids: Command(resume={ids[0]: "yes"})}


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("after", ["end", "next node", "same node", "subgraph", "static pause", "failure"])
def test_a_double_click_acts_once(saver, answer, after):
    acted = []

    def refund(state):
        interrupt("refund?")
        acted.append("refund")
        if after == "failure":
            raise ConnectionError
        if after == "same node":
            close(state)

    def close(state):
        if after != "static pause":
            interrupt("close?")
        acted.append("close")

    builder = chain(refund) if after in ("end", "same node") else chain(refund, close)
    if after == "subgraph":
        builder = (
            GraphARC(State, name="g").add_subgraph("a", builder.compile(), writes=()).add_edge(START, "a")
        )
    graph = builder.compile(saver, interrupt_before=["b"] * (after == "static pause"))
    outcomes = clicks(graph, *[ANSWERS[answer]] * 3)
    assert outcomes == [ConnectionError if after == "failure" else dict, StaleResumeError, StaleResumeError]
    assert acted == ["refund"]


def test_a_double_click_passes_one_static_pause(saver):
    graph = chain(*[lambda state: {"n": state.n + 1}] * 2).compile(saver, interrupt_before="*")
    assert clicks(graph, None, None) == [dict, StaleResumeError]
    assert graph.get_state("t").next == ("b",)


def test_answers_to_different_questions_both_count(saver):
    graph = fan_out(lambda name: {"log": [name + interrupt(name)]}, "ab").compile(saver)
    answers = [lambda ids, n=n: Command(resume={ids[n]: f"{n}"}) for n in (0, 1)]
    assert clicks(graph, *answers) == [dict, dict]
    assert graph.get_state("t").values["log"] == ["a0", "b1"]


def test_an_answer_counts_if_the_run_before_it_left_its_question_open(saver):
    graph = chain(lambda state: {"box": interrupt("?")}).compile(saver)
    assert clicks(graph, None, Command(resume="yes")) == [dict, dict]
    assert graph.get_state("t").values["box"] == "yes"


def test_an_answer_does_not_go_to_the_question_of_a_newer_input(saver):
    graph = chain(lambda state: {"box": interrupt(state.n)}).compile(saver)
    assert clicks(graph, {"n": 2}, Command(resume="yes")) == [dict, StaleResumeError]


def test_a_question_that_a_suspended_stream_has_shown_may_be_answered(saver):
    async def main():
        await anext(stream := graph.astream({}, thread_id="t"))
        answer = asyncio.create_task(graph.ainvoke(Command(resume="yes"), thread_id="t"))
        await asyncio.sleep(0)
        assert [chunk async for chunk in stream] == []
        return await answer

    graph = chain(lambda state: {"box": interrupt("?")}).compile(saver)
    assert asyncio.run(main())["box"] == "yes"


def test_a_double_click_cancels_nothing(saver):
    async def main():
        async def pay(state):
            paid.append(interrupt("?"))
            clicked.append(asyncio.create_task(click(), context=outside))
            await asyncio.sleep(0.05 if len(paid) == 1 else 0)

        def click():
            return graph.ainvoke(Command(resume="yes"), thread_id="t")

        outside, graph = copy_context(), chain(pay).compile(saver, on_busy="cancel")
        await graph.ainvoke({}, thread_id="t")
        await click()
        with pytest.raises(StaleResumeError):
            await clicked[0]

    paid, clicked = [], []
    asyncio.run(main())
    assert paid == ["yes"]


def test_a_resume_that_cancels_another_goes_on_in_its_place(saver):
    async def main():
        async def node(state):
            answer = interrupt("?")
            if not entered.is_set():
                entered.set()
                await asyncio.sleep(60)
            return {"box": answer}

        entered, graph = asyncio.Event(), chain(node).compile(saver, on_busy="cancel")
        await graph.ainvoke({}, thread_id="t")
        older = asyncio.create_task(graph.ainvoke(Command(resume="no"), thread_id="t"))
        await entered.wait()
        result = await graph.ainvoke(Command(resume="yes"), thread_id="t")
        with pytest.raises(ThreadLostError):
            await older
        return result["box"]

    assert asyncio.run(main()) == "yes"
