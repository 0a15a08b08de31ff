"""Random graphs behave alike on both engines. `GRAPHARC_TEST_GRAPHS=5000` makes a longer search."""

import os

import pytest
from hypothesis import event, given, settings

from grapharc import BudgetExceeded
from tests.support.random_graphs import (
    SettlingCache,
    graph_specs,
    observe,
    result_of,
    steps_of,
    unordered,
    without_ids,
)

GRAPHS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "400"))


def events(seen):
    return unordered((e.node, e.phase, e.state_delta, e.tokens, e.error) for e in seen.events)


def failure_of(seen):
    return type(seen.error), str(seen.error), without_ids(getattr(seen.error, "__notes__", None))


def assert_trace_is_whole(seen):
    started = sorted(e.step for e in seen.events if e.phase == "start")
    ended = sorted(e.step for e in seen.events if e.duration_ms is not None)
    assert started == ended
    hits = sum(e.phase == "start" and e.state_delta == {"cached": True} for e in seen.events)
    assert (len(started) - hits, sum(e.tokens or 0 for e in seen.events)) == seen.usage


def failed_in_a_race(seen):
    """Whether a task failed beside others of its step, which makes the rest a matter of timing."""
    return (
        seen.error is not None and seen.last_step_width > 1 and any(e.phase == "error" for e in seen.events)
    )


@pytest.mark.timeout(max(300, GRAPHS))
@settings(max_examples=GRAPHS)
@given(graph_specs())
def test_the_engines_agree(spec):
    ours, theirs = SettlingCache(), SettlingCache()
    direct = observe(spec, "direct", ours)
    assert_alike(spec, direct, observe(spec, "langgraph", theirs))
    if direct.error is None and any(node.is_cached for node in spec.nodes.values()):
        event("run again, on the other engine's cache")
        ours.settle()
        theirs.settle()
        assert_alike(spec, observe(spec, "direct", theirs), observe(spec, "langgraph", ours))


def assert_alike(spec, direct, langgraph):
    assert_trace_is_whole(direct)
    assert_trace_is_whole(langgraph)
    assert (direct.error is None) == (langgraph.error is None)

    if direct.error is None:
        event("finished")
        assert result_of(direct) == result_of(langgraph)
        assert steps_of(spec, direct) == steps_of(spec, langgraph)
        assert (events(direct), direct.usage) == (events(langgraph), langgraph.usage)
        return

    # LangGraph drops the chunks that it had not handed out yet when a step cannot be applied.
    ours, theirs = steps_of(spec, direct), steps_of(spec, langgraph)
    assert ours[: len(theirs) - 1] == theirs[:-1]
    if failed_in_a_race(direct):
        event("failed among parallel tasks")
        causes = {
            e.error
            for seen in (direct, langgraph)
            for e in seen.events
            if e.error and not is_fallout(e.error)
        }
        if len(causes) == 1 and not isinstance(direct.error, BudgetExceeded):
            assert failure_of(direct)[:2] == failure_of(langgraph)[:2]
    else:
        event(f"failed: {type(direct.error).__name__}")
        assert failure_of(direct) == failure_of(langgraph)
        assert (events(direct), direct.usage) == (events(langgraph), langgraph.usage)


def is_fallout(error):
    return error.startswith(("CancelledError", "abandoned"))
