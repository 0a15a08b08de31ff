"""A stored thread fares alike on the direct engine, on LangGraph, and with a change of engine at each call.

`GRAPHARC_TEST_GRAPHS=5000` makes a longer search.
"""

import os
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from operator import is_not

import pytest
from hypothesis import event, given, seed, settings
from langgraph.errors import GraphRecursionError, InvalidUpdateError

from grapharc import BudgetExceeded, StateTypeError
from tests.support.random_graphs import result_of, steps_of
from tests.support.random_threads import World, thread_specs

GRAPHS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "150"))


def known_difference(spec, call, outcomes, oracle):
    """The name of what keeps this call from being compared. `World` steers round a few more."""
    errors = [type(outcome.error) for outcome in outcomes]
    raced = any(outcome.raced for outcome in outcomes)
    has_branches = any(node.choices or node.dispatch is not None for node in spec.graph.nodes.values())
    remembering = {name for name, role in spec.roles.items() if role == "remembering"}
    steps = [[task.name for task in snapshot.tasks] for snapshot in oracle.snapshots]
    follows_a_replay = any(one.kind == "replay" for one in takewhile(partial(is_not, call), spec.calls))
    differences = {
        "parallel tasks race for the last of a budget": any(
            issubclass(kind, BudgetExceeded) for kind in errors
        ),
        "each resume has a recursion limit of its own": (
            GraphRecursionError in errors and any(outcome.was_retried for outcome in outcomes)
        ),
        "the resume after a failed router has all its remaining steps again": (
            spec.graph.has_channels
            and spec.flaky_routers
            and any(outcome.was_retried for outcome in outcomes)
        ),
        "LangGraph loses an answer if a sibling fails first": raced and call.kind.startswith("answer"),
        "LangGraph skips the router of a cancelled task": raced and spec.graph.asynchronous and has_branches,
        "tasks race for one subgraph's memory": any(
            step.count(name) > 1 for step in steps for name in remembering
        ),
        "LangGraph replays a subgraph's memory from too early under exit": (
            remembering and (call.kind, call.durability) == ("replay", "exit")
        ),
        "a replay that fails goes on as a plain resume, from a subgraph's latest memory": (
            remembering and call.kind == "replay" and any(outcome.was_retried for outcome in outcomes)
        ),
        "the resume after a failed router also ends a subgraph's pause": (
            raced and spec.flaky_routers and "pausing subgraph" in spec.roles.values()
        ),
        "a command may add a second task to one subgraph's memory": (
            call.kind == "command" and list(spec.roles)[call.pick % len(spec.roles)] in remembering
        ),
        "LangGraph keeps the answer to a question that a replay has asked again": (
            call.kind == "resume" and "ask twice" in spec.roles.values() and follows_a_replay
        ),
        "LangGraph streams a replayed fork with the question that it is about to ask again": (
            call.kind == "replay"
            and follows_a_replay
            and any(mode in str(call.stream_mode) for mode in ("checkpoints", "debug"))
        ),
        "under exit, LangGraph stores the writes to an untracked field": (
            call.durability == "exit" and "'untracked'" in repr(oracle.snapshots)
        ),
        "under exit, only a sibling that was ahead of a failure has its writes stored": (
            raced and call.durability == "exit"
        ),
        "LangGraph counts the question of a task that is no longer due": (
            call.kind == "answer" and "multiple pending interrupts" in str(outcomes[0].error)
        ),
        "on LangGraph, a step that strict state refuses stores nothing under exit": (
            spec.graph.strict
            and call.durability == "exit"
            and errors[0] in (InvalidUpdateError, StateTypeError)
        ),
        "on LangGraph, a replay that writes nothing has no result, even under strict": (
            spec.graph.strict and call.kind == "replay" and not (outcomes[0].error or result_of(outcomes[0]))
        ),
        "on LangGraph, dropping a thread's first input stores strict defaults": (
            spec.graph.strict and call.kind == "fork" and oracle.went_back_to.metadata["step"] < 0
        ),
    }
    return next((name for name, applies in differences.items() if applies), None)


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.timeout(max(300, GRAPHS))
def test_the_engines_agree_on_a_thread(half):
    seed(half)(settings(max_examples=GRAPHS // 2)(given(thread_specs())(assert_agreement)))()


def assert_agreement(spec):
    with ExitStack() as resources:
        oracle, *worlds = (
            World(spec, engines, resources)
            for engines in (["langgraph"], ["direct"], ["direct", "langgraph"])
        )
        errors_are_alike = True
        for call in spec.calls:
            # LangGraph would go on as if a failed router had ended the run, so its routers never fail.
            routers_may_fail = call.durability != "exit"
            theirs = oracle.make(call)
            ours = [world.make(call, routers_may_fail=routers_may_fail) for world in worlds]
            raced, retried = ours[0].raced, any(outcome.was_retried for outcome in [theirs, *ours])
            errors_are_alike &= not raced and not (retried and spec.flaky_routers)
            history = oracle.history(with_errors=errors_are_alike)
            if difference := known_difference(spec, call, [theirs, *ours], oracle):
                event(f"cut short: {difference}")
                return
            event(f"{call.kind}: {type(theirs.error).__name__ if theirs.error else 'done'}")
            if theirs.error is not None and raced:
                assert all(outcome.error is not None for outcome in ours)
                return
            checkpoints = oracle.checkpoints()
            for world, outcome in zip(worlds, ours, strict=True):
                assert type(outcome.error) is type(theirs.error), (outcome.error, theirs.error)
                if theirs.error is None and not retried:
                    assert result_of(outcome) == result_of(theirs)
                    assert not errors_are_alike or steps_of(call, outcome) == steps_of(call, theirs)
                assert world.history(with_errors=errors_are_alike) == history
                assert not errors_are_alike or world.checkpoints() == checkpoints
