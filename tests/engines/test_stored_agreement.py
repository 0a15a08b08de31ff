"""A stored thread fares alike on the direct engine, on LangGraph, and with a change of engine at each call.

`GRAPHARC_TEST_GRAPHS=5000` makes a longer search. The faults of LangGraph's that the direct engine mends
are kept out by name: see `World._is_last_question`, `routers_may_fail` and `loses_answers` here.
"""

import os
from contextlib import ExitStack

import pytest
from hypothesis import event, given, seed, settings
from langgraph.errors import GraphRecursionError

from grapharc import BudgetExceeded
from tests.support.random_graphs import result_of, steps_of
from tests.support.random_threads import World, thread_specs

GRAPHS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "150"))


def is_comparable(call, outcomes):
    errors = [type(outcome.error) for outcome in outcomes]
    if any(issubclass(kind, BudgetExceeded) for kind in errors):
        return False
    if any(outcome.was_retried for outcome in outcomes) and GraphRecursionError in errors:
        # Each resume has a recursion limit of its own.
        return False
    # LangGraph stores an answer only once its node has taken it, which a sibling's failure may prevent.
    loses_answers = call.kind.startswith("answer") and any(outcome.raced for outcome in outcomes)
    return not loses_answers


def shares_a_namespace(spec, world):
    """Two tasks of one subgraph that remembers would race for its checkpoints, on any engine."""
    names = [name for name, role in spec.roles.items() if role == "remembering"]
    tasks = ([task.name for task in snapshot.tasks] for snapshot in world.snapshots)
    return any(step.count(name) > 1 for step in tasks for name in names)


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
            if not is_comparable(call, [theirs, *ours]) or shares_a_namespace(spec, oracle):
                event("cut short")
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
                    assert steps_of(call, outcome) == steps_of(call, theirs)
                assert world.history(with_errors=errors_are_alike) == history
                assert not errors_are_alike or world.checkpoints() == checkpoints
