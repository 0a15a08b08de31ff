"""A round starts from exactly the loop's state."""

import operator
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import add_messages
from pydantic import BaseModel, Field, ValidationError

from tests.support.loops import (
    EMPTY,
    IDLE,
    NOTE,
    State,
    chain,
    make_loop,
)
from tests.support.plans import plan


class Odd(BaseModel):
    path: Annotated[str, lambda old, new: f"{old}|{new}"] = ""
    extras: Annotated[list[str] | None, operator.add] = None
    messages: Annotated[list, add_messages] = []
    verdict: str | None = None
    level: int = Field(0, alias="Level")


@pytest.mark.parametrize("checkpointer", [lambda: None, InMemorySaver])
def test_the_state_is_not_reduced_again(play, checkpointer):
    def step(state):
        return {"path": "x", "extras": ["e"], "messages": [("ai", "hi")], "level": state.level + 1}

    stepping = chain("step")
    loop = make_loop(
        stepping, stepping, EMPTY, schema=Odd, bodies={"step": step}, checkpointer=checkpointer()
    )
    state = play(loop, {"path": "seed", "Level": 5}).state
    assert (state.path, state.extras, len(state.messages), state.level) == ("seed|x|x", ["e", "e"], 2, 7)


def test_a_used_thread_adds_nothing(play):
    loop = make_loop(NOTE, checkpointer=InMemorySaver(), goal_reached=lambda state: "noted" in state.notes)
    for _ in range(2):
        assert play(loop, State(notes=["seed"]), thread_id="t").state.notes == ["seed", "noted"]
    assert loop.checkpointer.get_tuple({"configurable": {"thread_id": "t/r1"}})


def test_a_used_thread_fills_no_empty_field(play):
    saver, bodies = InMemorySaver(), {"set": lambda state: {"verdict": "old", "extras": ["old"]}}
    play(make_loop(chain("set"), EMPTY, schema=Odd, bodies=bodies, checkpointer=saver), thread_id="t")
    assert play(make_loop(IDLE, EMPTY, schema=Odd, checkpointer=saver), thread_id="t").state == Odd()
    again = play(make_loop(chain("set"), EMPTY, schema=Odd, bodies=bodies, checkpointer=saver), thread_id="t")
    assert again.state.extras == ["old"]


def diamond(short_arm, long_arm, last_kind):
    kinds = {short_arm: "idle", "first": "idle", long_arm: last_kind, "join": "peek"}
    return plan(f"START {short_arm} join", f"START first {long_arm} join", **kinds)


def test_a_join_forgets_who_arrived_in_a_failed_run(saver):
    options = {"bodies": {"peek": lambda state: {"notes": [f"saw {state.count}"]}}, "checkpointer": saver}
    make_loop(diamond("a", "b", "fail"), EMPTY, **options).run("goal", thread_id="t")
    history = list(saver.list({"configurable": {"thread_id": "t/r1"}}))
    result = make_loop(diamond("b", "a", "tally"), EMPTY, **options).run("goal", thread_id="t")
    assert result.state.notes == ["saw 1"]
    assert list(saver.list({"configurable": {"thread_id": "t/r1"}}))[-len(history) :] == history


def test_a_failed_round_changes_nothing(play):
    seed = State(notes=["seed"])
    result = play(make_loop(chain("note", "fail")), seed)
    assert result.state == seed == State(notes=["seed"])


def test_a_bad_initial_state_is_refused(play):
    with pytest.raises(ValidationError):
        play(make_loop(NOTE), {"count": "many"})
