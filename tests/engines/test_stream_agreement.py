"""Streams and callback handlers see the same on the direct engine as on LangGraph.

`GRAPHARC_TEST_GRAPHS=5000` makes a longer search.
"""

import os
from contextlib import ExitStack

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.engines.test_stored_agreement import known_difference
from tests.support.random_threads import World, thread_specs
from tests.support.streams import canonical

GRAPHS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "150"))
MODES = ["values", "updates", "custom", "messages", "checkpoints", "tasks", "debug"]


@st.composite
def watched_threads(draw):
    spec = draw(thread_specs(more_roles=["talk"] * 3 + ["talk unheard"]))
    spec.flaky_routers = []
    # LangGraph counts a source that a join names twice as two steps, in its routers' `seq:step` tags.
    spec.graph.joins = [(list(dict.fromkeys(sources)), target) for sources, target in spec.graph.joins]
    modes = st.one_of(
        st.sampled_from([None, *MODES]), st.lists(st.sampled_from(MODES), min_size=1, unique=True)
    )
    keywords = {
        "subgraphs": st.just(True),
        "version": st.just("v2"),
        "output_keys": st.sampled_from(["log", ["log"], ["total", "plain"]]),
    }
    for call in spec.calls:
        call.stream_mode = draw(st.one_of(modes, st.just("events")) if spec.graph.asynchronous else modes)
        call.is_traced = draw(st.booleans())
        if call.stream_mode not in (None, "events"):
            call.streaming = draw(st.fixed_dictionaries({}, optional=keywords))
    return spec


@pytest.mark.timeout(max(300, GRAPHS))
@settings(max_examples=GRAPHS)
@given(watched_threads())
def test_the_engines_agree_on_chunks_and_runs(spec):
    assert_agreement(spec)


def assert_agreement(spec):
    with ExitStack() as resources:
        oracle, world = World(spec, ["langgraph"], resources), World(spec, ["direct"], resources)
        for call in spec.calls:
            theirs, ours = oracle.make(call), world.make(call)
            for each in (oracle, world):
                each.history(with_errors=False)
            if ours.raced or known_difference(spec, call, [theirs, ours], oracle):
                return
            assert type(ours.error) is type(theirs.error), (ours.error, theirs.error)
            event(f"compared {'several modes' if isinstance(call.stream_mode, list) else call.stream_mode}")
            # Tasks of one step finish in any order, and the event for a `@task` races with its caller's.
            has_race = ours.widest_step > 1 or (
                call.stream_mode == "events" and "task" in spec.roles.values()
            )
            in_order = sorted if has_race else list
            assert in_order(map(repr, ours.runs.tree())) == in_order(map(repr, theirs.runs.tree()))
            # LangGraph drops the chunks that it has not handed out yet when a step fails.
            if theirs.error is None and not theirs.was_retried:
                assert in_order(chunks_of(ours)) == in_order(chunks_of(theirs))


def chunks_of(outcome):
    return [repr(with_sorted_tasks(canonical(chunk))) for chunk in outcome.chunks]


def with_sorted_tasks(value):
    """After an edit or a fork, LangGraph lists the due nodes by name or as added, by the durability."""
    if isinstance(value, list | tuple):
        return type(value)(map(with_sorted_tasks, value))
    if not isinstance(value, dict):
        return value
    if "next" in value and value["metadata"]["source"] in ("update", "fork"):
        return value | {"next": sorted(value["next"]), "tasks": sorted(value["tasks"], key=repr)}
    return {key: with_sorted_tasks(item) for key, item in value.items()}
