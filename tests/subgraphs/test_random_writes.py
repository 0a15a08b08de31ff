"""Whatever happens on the way, a parent ends with the fold of what its children's nodes wrote.

`GRAPHARC_TEST_GRAPHS=5000` makes a longer search.
"""

import asyncio
import os
import sqlite3
from contextlib import ExitStack, closing
from random import Random

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from grapharc.checkpoint import Saver, open_saver
from tests.support.random_subgraphs import Flaky, build, expected, given, random_nest

NESTS = int(os.environ.get("GRAPHARC_TEST_GRAPHS", "150")) // 5


def opened(kind, resources):
    if kind == "memory":
        return InMemorySaver()
    if kind == "ours":
        return resources.enter_context(open_saver(":memory:"))
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    return SqliteSaver(resources.enter_context(closing(connection)))


def comparable(state):
    return {**state, "messages": [message.content for message in state["messages"]]}


@pytest.mark.parametrize("seed", range(NESTS))
def test_the_parent_ends_with_the_fold_of_the_writes(seed):
    rng = Random(seed)
    nest, failed, call = random_nest(rng), set(), given()
    with ExitStack() as resources:
        saver = opened(rng.choice(["memory", "sqlite", "ours"]), resources)
        for _ in range(100):
            # Built anew for each call, as in another process.
            graph = build(nest, lambda: rng.choice(["auto", "auto", "auto", "langgraph"]), failed, saver)
            options = {"thread_id": "t", "durability": rng.choice(["sync", "async", "exit"])}
            try:
                if rng.random() < 0.5:
                    result = graph.invoke(call, **options)
                else:
                    result = asyncio.run(graph.ainvoke(call, **options))
            except Flaky:
                result = {}
            if not graph.get_state("t").next:
                break
            answers = {question.id: "yes" for question in result.get("__interrupt__", ())}
            call = Command(resume=answers) if answers else None
            if isinstance(saver, Saver) and rng.random() < 0.5:
                saver.prune(["t"])
    assert comparable(result) == comparable(expected(nest))
