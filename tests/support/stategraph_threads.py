"""Random calls on a thread of a random `StateGraph`, and all that can be observed of them."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

import grapharc
from tests.support.random_stategraphs import Builder, GraphSpec, graph_spec
from tests.support.streams import RunRecorder, canonical

MODES = ["values", "updates", "custom", "messages", "checkpoints", "tasks", "debug"]
KINDS = [*["go on"] * 8, "input", "input", "answer one", "command", "update", "update", "replay", "fork"]
COMPILERS = {
    "plain": StateGraph.compile,
    "direct": partial(grapharc.compile, engine="auto"),
    "langgraph": partial(grapharc.compile, engine="langgraph"),
}
THREAD = {"configurable": {"thread_id": "t"}}


@dataclass
class Call:
    kind: str
    pick: int
    # "invoke", "stream" or "events".
    entry: str
    keywords: dict[str, Any]
    is_traced: bool


@dataclass
class ThreadSpec:
    graph: GraphSpec
    is_async: bool
    in_place: bool
    is_stored: bool
    recursion_limit: int
    calls: list[Call]


def thread_spec(seed):
    random = Random(seed)
    is_async, is_narrow, is_stored = random.random() < 0.5, random.random() < 0.5, random.random() < 0.75
    in_place = is_narrow and random.random() < 0.3

    def call(kind):
        entry = random.choice(["invoke", "stream", "stream", *["events"] * (is_async and not in_place)])
        keywords = {}
        if is_stored:
            # A save in the background, or a reader beside the node, would race with an edit.
            keywords["durability"] = "sync" if in_place else random.choice([None, "sync", "async", "exit"])
        if entry == "stream":
            modes = MODES[:2] if in_place else MODES
            some = random.sample(modes, random.randint(1, len(modes)))
            keywords["stream_mode"] = random.choice([None, some[0], some, some])
            keywords["subgraphs"] = not in_place and random.random() < 0.5
        if entry != "events" and random.random() < 0.25:
            keywords["version"] = "v2"
        return Call(kind, random.randrange(60), entry, keywords, is_traced=random.random() < 0.4)

    graph = graph_spec(random, is_async=is_async, is_narrow=is_narrow, in_place=in_place)
    kinds = ["input", *random.choices(KINDS, k=random.randint(1, 4) * is_stored)]
    limit = random.choice([1, 2, 3, 4, *[7] * 12])
    return ThreadSpec(graph, is_async, in_place, is_stored, limit, list(map(call, kinds)))


@dataclass
class Outcome:
    result: Any = None
    error: Exception | None = None
    chunks: list = field(default_factory=list)
    runs: RunRecorder = field(default_factory=RunRecorder)


class World:
    """One thread, whose calls go to each of `ways` in turn."""

    def __init__(self, spec, *ways):
        self.spec, self.ways, self._turn = spec, ways, 0
        saver, failed = InMemorySaver() if spec.is_stored else None, set()
        self._graphs = [
            compile(Builder(compile, failed).build(spec.graph), saver, **spec.graph.options)
            for compile in map(COMPILERS.get, ways)
        ]
        self.snapshots, self.state = [], None

    def make(self, call):
        outcome, graph = Outcome(), self._graphs[self._turn % len(self._graphs)]
        self._turn += 1
        try:
            if call.kind == "update":
                names = [None, *self._names()]
                edit = THREAD, {"log": ["edit"], "undeclared": 1}, names[call.pick % len(names)]
                made = (
                    asyncio.run(graph.aupdate_state(*edit))
                    if self.spec.is_async
                    else graph.update_state(*edit)
                )
                outcome.result = canonical(made)
            else:
                self._run(graph, call, outcome)
        except Exception as error:
            outcome.error = error
        if self.spec.is_stored:
            self.snapshots = list(graph.get_state_history(THREAD))
            try:
                self.state = graph.get_state(THREAD, subgraphs=True)
            except InvalidUpdateError:
                # It applies the pending writes, which are in conflict.
                self.state = None
        return outcome

    def _names(self):
        return [name for name in self.spec.graph.nodes if name != START]

    def _input(self, call):
        if call.kind in ("input", "fork"):
            return {"log": ["go"], "topic": "it", "undeclared": 1, **({"plain": 1} if call.pick % 2 else {})}
        if call.kind == "command":
            name = self._names()[call.pick % len(self._names())]
            goto = [(), name, Send(name, {"log": ["sent"]})][call.pick % 3]
            return Command(update={"log": ["told"]}, goto=goto)
        questions = self.state.interrupts if self.state else ()
        if call.kind == "replay" or not questions:
            return None
        # A subgraph's come in the order in which its tasks paused.
        values = sorted({question.value for question in questions})
        chosen = [values[call.pick % len(values)]] if call.kind == "answer one" else values
        return Command(
            resume={one.id: f"#{chosen.index(one.value)}" for one in questions if one.value in chosen}
        )

    def _run(self, graph, call, outcome):
        config = {**THREAD, "recursion_limit": self.spec.recursion_limit, "metadata": {"user": "u"}}
        if call.kind in ("replay", "fork"):
            config |= self.snapshots[call.pick % len(self.snapshots)].config
        if call.is_traced:
            config |= {"callbacks": [outcome.runs], "tags": ["watched"]}
        given, keywords = self._input(call), call.keywords

        async def arun():
            if call.entry == "invoke":
                return await graph.ainvoke(given, config, **keywords)
            stream = graph.astream if call.entry == "stream" else graph.astream_events
            async for chunk in stream(given, config, **keywords):
                outcome.chunks.append(canonical(chunk))
            return None

        if self.spec.is_async:
            outcome.result = canonical(asyncio.run(arun()))
        elif call.entry == "invoke":
            outcome.result = canonical(graph.invoke(given, config, **keywords))
        else:
            outcome.chunks.extend(map(canonical, graph.stream(given, config, **keywords)))

    def history(self):
        return [_described(snapshot) for snapshot in [*self.snapshots[::-1], self.state]]


def _described(snapshot):
    if not hasattr(snapshot, "tasks"):
        return canonical(snapshot)
    tasks = [
        {
            **canonical(one._replace(state=None)._asdict()),
            "state": _described(one.state),
        }
        for one in sorted(snapshot.tasks, key=lambda one: str(one.path))
    ]
    parts = {"next": sorted(snapshot.next), "created_at": None, "tasks": None, "interrupts": None}
    return canonical(snapshot._asdict() | parts) | {"tasks": tasks}
