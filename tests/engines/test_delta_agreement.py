"""Random calls on a thread with `DeltaChannel`s. Plain LangGraph makes the same calls on a twin."""

import asyncio
import operator
import random
from collections import Counter
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import EmptyInputError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, Send, interrupt

import grapharc
from grapharc.checkpoint import open_saver

SEEDS = range(3)
CALLS = 12
DELTAS = ("log", "files", "rare")
THREAD = {"configurable": {"thread_id": "t"}}


def extend(log, writes):
    return log + [line for write in writes for line in write]


def merge_files(files, writes):
    return files | {name: text for write in writes for name, text in write.items()}


class Script:
    """What the nodes do in the current call. Each write names the call, so one that is made twice shows."""

    def __init__(self, seed):
        self.seed, self.call = seed, 0

    def writes(self, who, *, may_overwrite=True):
        draw, tag = random.Random(f"{self.seed} {self.call} {who}").random, f"{who}{self.call}"
        chances = {"log": ([tag], 0.7), "files": ({who: tag}, 0.4), "rare": ([tag], 0.04), "sum": (1, 0.3)}
        return {
            name: Overwrite(value) if may_overwrite and draw() < 0.1 else value
            for name, (value, chance) in chances.items()
            if draw() < chance
        }

    def happens(self, what, chance):
        return random.Random(f"{self.seed} {self.call} {what}").random() < chance

    def alone(self, name):
        # Whether the siblings of a failed task get to finish is a race, so only these fail.
        def node(state):
            if self.happens(f"{name} fails", 0.1):
                raise KeyError(name)
            return self.writes(name) | {"seen": [list(state["log"]), dict(state["files"])]}

        return node

    def ask(self, state):
        answer = [interrupt("Go on?")] if len(state["log"]) % 2 else []
        return self.writes("ask") | ({"log": answer} if answer else {})

    def builder(self):
        often = random.Random(self.seed).choices([1, 2, 3, 5, 50], k=2)

        class State(TypedDict):
            log: Annotated[list, DeltaChannel(extend, snapshot_frequency=often[0])]
            files: Annotated[dict, DeltaChannel(merge_files, snapshot_frequency=often[1])]
            rare: Annotated[list, DeltaChannel(extend)]
            sum: Annotated[int, operator.add]
            seen: list

        def fan_out(state):
            return ["ask", "beside", *(Send("work", n) for n in range(len(state["log"]) % 3))]

        builder = StateGraph(State).add_node("open", self.alone("open")).add_node("ask", self.ask)
        builder.add_node("beside", lambda state: self.writes("beside", may_overwrite=False))
        builder.add_node("work", lambda n: self.writes(f"work{n}-", may_overwrite=False))
        builder.add_node("close", self.alone("close")).add_edge(START, "open")
        builder.add_conditional_edges("open", fan_out).add_edge("ask", "close")
        return builder.add_edge("close", END)


def shown(graph):
    states = [*graph.get_state_history(THREAD), graph.get_state(THREAD)]
    return [(state.values, state.next, [one.value for one in state.interrupts]) for state in states]


def stored(saver):
    """The raw checkpoints and their writes to the fields, less what is random in ids and versions."""

    def numbers(versions):
        return {name: int(str(version).partition(".")[0]) for name, version in versions.items()}

    saved = list(saver.list(THREAD))[::-1]
    places = {one.checkpoint["id"]: place for place, one in enumerate(saved)}
    return [
        {
            "parent": one.parent_config and places[one.parent_config["configurable"]["checkpoint_id"]],
            "values": one.checkpoint["channel_values"],
            "versions": numbers(one.checkpoint["channel_versions"]),
            "seen": {name: numbers(seen) for name, seen in one.checkpoint["versions_seen"].items()},
            "metadata": one.metadata,
            "writes": Counter(repr(write[1:]) for write in one.pending_writes if write[1] in DELTAS),
        }
        for one in saved
    ]


def draw_call(rng, script, state, length):
    """Gives a function of a graph and its runner."""
    kinds = ["input"] * (1 if state.next else 4)
    if length:
        kinds += ["edit", "fork", "command"] + ["answer"] * 4 * bool(state.interrupts)
        kinds += ["resume"] * 2 * bool(state.next) + ["resend"] * bool(state.next)
    kind, writes, place = rng.choice(kinds), script.writes("caller"), rng.randrange(length or 1)
    keywords = {"durability": rng.choice(["sync", "async", "async", "async", "async", "exit"])}
    if rng.random() < 0.2:
        keywords[rng.choice(["interrupt_before", "interrupt_after"])] = [rng.choice(["beside", "close"])]
    # LangGraph cannot read a checkpoint on which two commands have overwritten a field.
    update = script.writes("command", may_overwrite=script.call == CALLS // 2) | {"sum": 1}
    given = {
        "input": writes,
        "answer": Command(resume=f"yes{script.call}", update=rng.choice([None, update])),
        "command": Command(update=update),
        "resend": Command(goto=Send("work", 7)),
        "fork": rng.choice([None, writes, Command(update=update)]),
    }.get(kind)

    def call(graph, invoke):
        if kind == "edit":
            graph.update_state(THREAD, writes, as_node="open")
            return None
        config = list(graph.checkpointer.list(THREAD))[place].config if kind == "fork" else THREAD
        try:
            result = invoke(given, config, **keywords) or {}
        except (KeyError, EmptyInputError) as error:
            return repr(error)
        return result | {"__interrupt__": [one.value for one in result.get("__interrupt__", ())]}

    return call


@pytest.fixture
def twin(saver):
    """Another saver of the same kind, since each gives back what it has stored in a form of its own."""
    if isinstance(saver, InMemorySaver):
        yield InMemorySaver()
    else:
        with (SqliteSaver.from_conn_string if isinstance(saver, SqliteSaver) else open_saver)(
            ":memory:"
        ) as twin:
            yield twin


@pytest.mark.parametrize("seed", SEEDS)
def test_a_thread_is_stored_as_langgraph_stores_it(seed, saver, twin):
    seed = f"{seed} {type(saver).__name__}"
    rng, script = random.Random(seed), Script(seed)
    builder = script.builder()
    oracle, plain = builder.compile(twin), builder.compile(saver)
    ours, fallback = (grapharc.compile(builder, saver, engine=name) for name in ("auto", "langgraph"))
    engines = set()

    def awaited(*arguments, **keywords):
        return asyncio.run(ours.ainvoke(*arguments, **keywords))

    for script.call in range(CALLS):
        call = draw_call(rng, script, oracle.get_state(THREAD), len(list(twin.list(THREAD))))
        invoke = rng.choice([ours.invoke, ours.invoke, awaited, awaited, fallback.invoke, plain.invoke])
        assert call(ours, invoke) == call(oracle, oracle.invoke)
        engines.add(ours.last_run and ours.last_run.engine)
    assert stored(saver) == stored(twin)
    assert shown(ours) == shown(oracle)
    assert "direct" in engines
