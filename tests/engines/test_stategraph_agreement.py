"""A `StateGraph` fares alike on plain LangGraph, on either of our engines, and moving between them.

`GRAPHARC_TEST_GRAPHS=5000` makes a longer search.
"""

import os
from unittest import mock

import pytest
from langgraph.channels import NamedBarrierValue
from langgraph.errors import GraphRecursionError

import grapharc
from tests.support.stategraph_threads import World, thread_spec

GRAPHS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "60"))
MISFIT = "a chunk that fits no state class closes the stream, wherever the run is by then"
RACE = "which siblings of a failed task get to run is left to timing"


@pytest.fixture(autouse=True)
def _joins_are_saved_as_they_were():
    """LangGraph goes on editing a join's arrivals while they wait to be saved."""
    with mock.patch.object(NamedBarrierValue, "checkpoint", lambda join: set(join.seen)):
        yield


@pytest.mark.timeout(max(300, GRAPHS))
def test_a_stategraph_agrees_with_plain_langgraph():
    before = grapharc.engine_counts()["direct"]
    for seed in range(GRAPHS):
        try:
            assert_agreement(thread_spec(seed))
        except AssertionError as error:
            error.add_note(f"With the seed {seed}")
            raise
    assert grapharc.engine_counts()["direct"] - before > GRAPHS


def known_difference(spec, call, theirs, before):
    """The name of what keeps this call, and those after it, from being compared. `before` is the state."""
    error, said, durability = theirs.error, str(theirs.error), call.keywords.get("durability")
    is_between_steps = isinstance(error, GraphRecursionError) and not hasattr(error, "__notes__")
    needs_one_task = spec.in_place or any(map(must_run_alone, spec.graph.all_nodes()))
    differences = {
        "LangGraph cannot call an async router after a child's command": 'provided to "aroute"' in said,
        "LangGraph waits for the saves of a subgraph that has no saver": "_put_checkpoint_fut" in said,
        MISFIT: call.keywords.get("version") == "v2" and "unexpected keyword argument" in said,
        "LangGraph ends a router's own run before it looks up the key": (
            call.is_traced and isinstance(error, KeyError) and "nowhere" in said
        ),
        "after an exit, LangGraph resumes with the stored writes to an untracked field": (
            call.kind != "input"
            and any(one.keywords.get("durability") == "exit" for one in spec.calls[: spec.calls.index(call)])
            and "'untracked'" in repr(theirs.runs.tree())
        ),
        RACE: error and not (is_narrow(spec, call) or is_between_steps),
        "under exit, LangGraph stores nothing of a subgraph that runs out of steps": (
            isinstance(error, GraphRecursionError) and not is_between_steps and durability == "exit"
        ),
        "a command's task races with one that was due": needs_one_task and call.kind == "command",
        "LangGraph mixes an edit into the stored writes of a task that had an answer": (
            call.kind == "update" and before and any(task.result is not None for task in before.tasks)
        ),
    }
    return next((name for name, applies in differences.items() if applies), None)


def must_run_alone(node):
    hides_a_failure = node.retries and (node.child or node.role == "fail once")
    return hides_a_failure or (node.child and node.child.options.get("checkpointer"))


def known_aftermath(call, theirs, before, oracle, worlds):
    """The name of what makes this call the last to be compared, and the aspect that it spoils."""
    said = str(theirs.error)
    if theirs.error and any(part in said for part in ("router", "nowhere")):
        return "LangGraph stores a task whose router failed as finished", "history"
    if call.keywords.get("durability") == "exit" and any(world.state is None for world in worlds):
        return "under exit, LangGraph drops the conflicting writes of a subgraph", "history"
    if call.keywords.get("durability") == "exit" and "'untracked'" in repr(oracle.history()):
        return "under exit, LangGraph stores the writes to an untracked field", "history"
    if theirs.error and call.kind in ("go on", "answer one") and before and before.interrupts:
        return "LangGraph loses an answer if the run fails before the node has taken it", None
    return None, None


def is_narrow(spec, call):
    """A `Command` may add a task to those that are due, and an edit one to those that are deferred."""
    defers = any(node.is_deferred for node in spec.graph.nodes.values())
    so_far = spec.calls[: spec.calls.index(call) + 1]
    return spec.graph.is_narrow and not any(
        one.kind == "command" or (one.kind == "update" and defers) for one in so_far
    )


def assert_agreement(spec):
    """Gives the name of the known difference that cut it short, if one did."""
    oracle = World(spec, "plain")
    worlds = [World(spec, "direct"), World(spec, "langgraph")]
    if spec.is_stored:
        worlds.append(World(spec, *["plain", "direct"][:: 1 if spec.calls[0].pick % 2 else -1]))
    for call in spec.calls:
        before = oracle.state
        theirs, outcomes = oracle.make(call), [world.make(call) for world in worlds]
        if difference := known_difference(spec, call, theirs, before):
            assert difference not in (MISFIT, RACE) or all(ours.error for ours in outcomes), theirs.error
            return difference
        difference, spoiled = known_aftermath(call, theirs, before, oracle, worlds)
        expected = observed(spec, call, theirs, oracle)
        for world, ours in zip(worlds, outcomes, strict=True):
            for aspect, seen in observed(spec, call, ours, world).items():
                if aspect != spoiled:
                    assert_same(seen, expected[aspect], (aspect, world.ways, call))
        if difference:
            return difference
    return None


def assert_same(ours, theirs, where):
    assert ours == theirs, where


def observed(spec, call, outcome, world):
    # Tasks of one step finish in any order.
    in_order = list if is_narrow(spec, call) else lambda items: sorted(items, key=repr)
    return {
        "error": type(outcome.error),
        "result": unordered(outcome.result),
        "runs": in_order(unordered(without_copied_tags(run)) for run in outcome.runs.tree()),
        # LangGraph drops the chunks that it has not handed out yet when a step fails.
        "chunks": outcome.error is None and in_order(map(unordered, outcome.chunks)),
        "history": unordered(world.history()),
    }


def without_copied_tags(run):
    """The `messages` mode copies a model's tags into its metadata, before or after others see that."""
    return run | {"metadata": {key: value for key, value in run["metadata"].items() if key != "tags"}}


def unordered(value):
    """Questions come as their tasks finish. After an edit, LangGraph may list due nodes as added."""
    if isinstance(value, list | tuple):
        return type(value)(map(unordered, value))
    if not isinstance(value, dict):
        return value
    keys = ["__interrupt__", "interrupts"]
    if "next" in value and (value["metadata"] or {}).get("source") in ("update", "fork"):
        keys += ["next", "tasks"]
    return {
        key: sorted(unordered(item), key=repr) if key in keys and item else unordered(item)
        for key, item in value.items()
    }
