"""Random calls on a stored thread of a random graph, and all that can be observed of them."""

import asyncio
import re
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from hypothesis import strategies as st
from langchain_core.language_models import GenericFakeChatModel
from langgraph.channels import NamedBarrierValue, NamedBarrierValueAfterFinish, Topic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import InvalidUpdateError
from langgraph.func import task
from langgraph.graph import StateGraph

from grapharc import START, Budget, Command, GraphARC, Send, interrupt
from grapharc._engines.direct.scheduler import Scheduler
from grapharc.checkpoint import open_saver
from tests.support.random_graphs import GraphSpec, SettlingCache, State, build, graph_specs, rarely
from tests.support.streams import RunRecorder

ROLES = [
    "ask",
    "ask twice",
    "fail once",
    "task",
    "subgraph",
    "pausing subgraph",
    "foreign subgraph",
    "remembering",
]
CALLS = [
    "answer all",
    "answer one",
    "answer",
    "resume",
    "input",
    "command",
    "update",
    "replay",
    "fork",
    "edit past",
]


class Flaky(ConnectionError):
    pass


@dataclass
class Call:
    kind: str
    pick: int
    durability: str | None
    stream_mode: Any
    pauses: dict[str, Any]
    # More keywords for the stream, which is that of `astream_events` if the mode is "events".
    streaming: dict[str, Any] = field(default_factory=dict)
    is_traced: bool = False


@dataclass
class ThreadSpec:
    graph: GraphSpec
    roles: dict[str, str | None]
    flaky_routers: list[str]
    pauses: dict[str, Any]
    saver: str
    calls: list[Call]
    # Which engine a world that changes engines starts on.
    first_engine: int


@st.composite
def thread_specs(draw, more_roles=()):
    graph = draw(graph_specs(mishaps=["mistyped"], one_in=40))
    names = [name for name in graph.nodes if name != START]
    roles = {name: draw(rarely(st.sampled_from([*ROLES, *more_roles]), None, 2)) for name in names}
    for name, role in roles.items():
        # Two tasks with one key may get different answers, and timing decides which is cached.
        graph.nodes[name].is_cached &= role not in ("ask", "ask twice")
    # On LangGraph a node can wait for ever for a `@task` that has no thread left.
    width = 200 if "task" in roles.values() else graph.budget.max_concurrency
    graph.budget = Budget(max_iterations=60, max_concurrency=width)
    some = st.one_of(st.just("*"), st.lists(st.sampled_from(names), min_size=1, max_size=2))
    pauses = st.dictionaries(st.sampled_from(["interrupt_before", "interrupt_after"]), some, min_size=1)

    def call(kind):
        durability = draw(st.sampled_from([None, None, "sync", "async", "exit"]))
        mode = draw(st.sampled_from([None, None, "updates", ["updates", "values", "custom"]]))
        return Call(kind, draw(st.integers(0, 20)), durability, mode, draw(rarely(pauses, {}, 6)))

    kinds = st.lists(st.sampled_from([*CALLS[:4] * 2, *CALLS]), min_size=2, max_size=6)
    return ThreadSpec(
        graph=graph,
        roles=roles,
        flaky_routers=draw(rarely(st.lists(st.sampled_from([START, *names]), max_size=3), [], 3)),
        pauses=draw(rarely(pauses, {}, 5)),
        saver=draw(st.sampled_from(["memory", "sqlite", "ours"])),
        calls=[
            call(kind)
            for kind in [draw(rarely(st.sampled_from(["command", "update"]), "input", 8)), *draw(kinds)]
        ],
        first_engine=draw(st.integers(0, 1)),
    )


def _say(word):
    return lambda state: {"log": [f"{word}{len(state.log)}"]}


def _ask(state):
    return {"log": [f"child {interrupt('child?')}"]}


def _child(role, engine):
    if role == "foreign subgraph":
        graph = StateGraph(State).add_node("first", _say("f")).add_node("second", _ask)
        return graph.add_edge(START, "first").add_edge("first", "second").compile()
    graph = GraphARC(State, name="child").add_node("first", _say("c"), writes={"log"})
    graph.add_node("second", _say("d") if role == "pausing subgraph" else _ask, writes={"log"})
    graph.add_edge(START, "first").add_edge("first", "second")
    before = ["second"] if role == "pausing subgraph" else None
    return graph.compile(role == "remembering" or None, engine=engine, interrupt_before=before)


@task
def _shout(text):
    return text.upper()


@dataclass
class Outcome:
    result: Any = None
    error: BaseException | None = None
    chunks: list = field(default_factory=list)
    # Whether a task failed beside others, which leaves to timing what those had stored.
    raced: bool = False
    was_retried: bool = False
    widest_step: int = 0
    runs: RunRecorder = field(default_factory=RunRecorder)


class World:
    """One thread, whose calls go to `engines` in turn."""

    def __init__(self, spec, engines, resources: ExitStack):
        self.spec, self._engines, self._turn = spec, engines, spec.first_engine
        # LangGraph goes on editing a join's arrivals while they wait to be saved.
        resources.enter_context(
            mock.patch.object(NamedBarrierValue, "checkpoint", lambda join: set(join.seen))
        )
        resources.enter_context(
            mock.patch.object(
                NamedBarrierValueAfterFinish, "checkpoint", lambda join: (set(join.seen), join.finished)
            )
        )
        resources.enter_context(mock.patch.object(Topic, "checkpoint", lambda topic: list(topic.values)))
        self._cache = SettlingCache()
        self.saver = InMemorySaver()
        if spec.saver == "ours":
            self.saver = resources.enter_context(open_saver(":memory:"))
        elif spec.saver == "sqlite":
            connection = resources.enter_context(
                closing(sqlite3.connect(":memory:", check_same_thread=False))
            )
            self.saver = SqliteSaver(connection)
        self._yet_to_fail = {*spec.roles, *(f"router of {name}" for name in spec.flaky_routers)}
        self._routers_may_fail = False
        # As `history` last read them.
        self.snapshots = []
        self._graphs = {engine: self._compile(engine) for engine in engines}
        self._reader = self._graphs[engines[0]]

    def _compile(self, engine):
        spec = self.spec
        in_nodes = {name: self._role(name, role) for name, role in spec.roles.items()}
        in_routers = {name: lambda name=name: self._route(name) for name in spec.flaky_routers}
        children = {name: _child(role, engine) for name, role in spec.roles.items() if role in ROLES[4:]}
        return build(spec.graph, None, in_nodes, in_routers, children).compile(
            self.saver, engine=engine, cache=self._cache, **spec.pauses
        )

    def _role(self, name, role):
        def play(given, said):
            if role == "fail once":
                self._fail_once(name)
            if role in ("talk", "talk unheard"):
                model = GenericFakeChatModel(messages=iter([f"{said} it is"]))
                return model.invoke("?", {"tags": ["nostream"] * (role != "talk")}).text
            if role == "task" and not self.spec.graph.nodes[name].is_async:
                return _shout(said).result()
            return said + "".join(
                interrupt(f"{said}?{n}") for n in range({"ask": 1, "ask twice": 2}.get(role, 0))
            )

        return play

    def _route(self, name):
        if self._routers_may_fail:
            self._fail_once(f"router of {name}")

    def _fail_once(self, who):
        try:
            self._yet_to_fail.remove(who)
        except KeyError:
            return
        raise Flaky(who)

    def make(self, call, *, routers_may_fail=False):
        """Make the call, and resume the thread for as long as that fails for a passing reason."""
        outcome = Outcome()
        self._turn += 1
        engine = self._engines[self._turn % len(self._engines)]
        try:
            if call.kind in ("update", "edit past"):
                outcome.result = self._update(self._graphs[engine], call)
                return outcome
            given, options = self._arguments(call)
            self._routers_may_fail = routers_may_fail and engine == "direct"
            while not self._run(engine, call, given, options, outcome):
                given, options = None, {}
        except Exception as error:
            outcome.error = error
        self._routers_may_fail = False
        self._cache.settle()
        return outcome

    def _past(self, call):
        self.went_back_to = self.snapshots[call.pick % len(self.snapshots)]
        return {"checkpoint_id": self.went_back_to.config["configurable"]["checkpoint_id"]}

    def _update(self, graph, call):
        names = [None, *self.spec.roles]
        options = {
            "as_node": names[call.pick % len(names)],
            **(self._past(call) if call.kind != "update" else {}),
        }
        return sorted(asyncio.run(graph.aupdate_state("t", {"log": ["edit"]}, **options))["configurable"])

    def questions(self):
        return self._reader.get_state("t").interrupts

    def _arguments(self, call):
        names, questions = list(self.spec.roles), call.kind.startswith("answer") and self.questions()
        if call.kind == "command":
            name = names[call.pick % len(names)]
            goto = [(), name, Send(name, "sent")][call.pick % 3]
            return Command(update={"log": ["told"]}, goto=goto), {}
        if call.kind in ("input", "fork"):
            return self.spec.graph.given, self._past(call) if call.kind == "fork" else {}
        if call.kind == "replay":
            return None, self._past(call)
        if call.kind == "resume" or not questions:
            return None, {}
        if call.kind == "answer" and len(questions) == 1 and self._is_last_question(questions[0]):
            return Command(resume="!"), {}
        chosen = [questions[call.pick % len(questions)]] if call.kind == "answer one" else questions
        return Command(resume={question.id: f"#{place}" for place, question in enumerate(chosen)}), {}

    def _is_last_question(self, question):
        """LangGraph leaves an answer without an id lying about, for whoever asks next in that step."""
        waiting = self._reader.get_state("t").next
        return len(waiting) == 1 and (
            self.spec.roles[waiting[0]] != "ask twice" or question.value.endswith("1")
        )

    def _run(self, engine, call, given, options, outcome):
        config = {"recursion_limit": self.spec.graph.recursion_limit, "metadata": {"user": "u"}}
        if call.is_traced:
            config |= {"callbacks": [outcome.runs], "tags": ["watched"]}
        options = {
            **options,
            **call.streaming,
            **call.pauses,
            "thread_id": "t",
            # Each checkpoint names its run.
            "run_id": f"call {self.spec.calls.index(call)}",
            "durability": call.durability,
            "config": config,
        }
        graph, widths = self._graphs[engine], []

        def counting(scheduler, take_tasks=Scheduler.take_tasks):
            tasks = take_tasks(scheduler)
            widths.extend([len(tasks)] * (not scheduler.namespace))
            outcome.widest_step = max(outcome.widest_step, len(tasks))
            return tasks

        async def arun():
            if "task" in self.spec.roles.values():
                # On LangGraph, sync nodes and the `@task`s that they wait for share this executor.
                asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(200))
            if call.stream_mode is None:
                return await graph.ainvoke(given, **options)
            if call.stream_mode == "events":
                outcome.chunks += [event async for event in graph.astream_events(given, **options)]
                return None
            async for chunk in graph.astream(given, stream_mode=call.stream_mode, **options):
                outcome.chunks.append(chunk)
            return None

        try:
            with mock.patch.object(Scheduler, "take_tasks", counting):
                if self.spec.graph.asynchronous:
                    outcome.result = asyncio.run(arun())
                elif call.stream_mode is None:
                    outcome.result = graph.invoke(given, **options)
                else:
                    outcome.chunks.extend(graph.stream(given, stream_mode=call.stream_mode, **options))
        except Exception as error:
            outcome.raced |= bool(widths) and widths[-1] > 1
            if not isinstance(error, Flaky):
                raise
            outcome.was_retried = True
            return False
        return True

    def history(self, *, with_errors):
        """The whole of `get_state_history` and `get_state`, with each id as the order in which it came."""
        self.snapshots = list(self._reader.get_state_history("t"))
        snapshots = self.snapshots[::-1]
        # It applies the pending writes, which may be in conflict.
        with suppress(InvalidUpdateError):
            snapshots.append(self._reader.get_state("t", subgraphs=True))
        return _numbered([_described(snapshot, with_errors) for snapshot in snapshots])

    def checkpoints(self):
        """What the saver holds, subgraphs included, where a snapshot does not show it."""
        stored = Counter()
        for saved in list(self.saver.list(None)):
            checkpoint, namespace = saved.checkpoint, saved.config["configurable"]["checkpoint_ns"]
            channels = {name: _sorted(value) for name, value in checkpoint["channel_values"].items()}
            parts = [
                namespace,
                _sorted(saved.metadata),
                sorted(channels.items()),
                checkpoint["updated_channels"],
            ]
            if saved.metadata["source"] == "fork":
                # It only narrows the search for due nodes, and LangGraph's depends on the durability.
                parts[-1] = None
            # A strict field's version moves if its value is a new object, which a saver decides.
            if self.spec.graph.strict:
                parts.pop()
            else:
                parts += [_steps(checkpoint["channel_versions"]), _steps(checkpoint["versions_seen"])]
            stored[_ID.sub("id", repr(parts))] += 1
        return stored


_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\b[0-9a-f]{32}\b")


def _sorted(value):
    if isinstance(value, list | tuple) and value and isinstance(value[0], set):
        return [sorted(value[0]), *value[1:]]
    return (
        sorted(value.items())
        if isinstance(value, dict)
        else sorted(value)
        if isinstance(value, set)
        else value
    )


def _steps(versions):
    """Versions without their random part."""
    return sorted(
        (key, _steps(one) if isinstance(one, dict) else int(str(one)[:32]))
        for key, one in versions.items()
        if one
    )


def _described(snapshot, with_errors):
    if not hasattr(snapshot, "tasks"):
        return snapshot
    tasks = [
        one._replace(error=with_errors and one.error, state=_described(one.state, with_errors))
        for one in sorted(snapshot.tasks, key=lambda one: str(one.path))
    ]
    return [
        snapshot.values,
        sorted(snapshot.next),
        _sorted(snapshot.config["configurable"] | {"__pregel_checkpointer": None}),
        _sorted(snapshot.metadata),
        snapshot.parent_config,
        tasks,
    ]


def _numbered(described):
    numbers = {}
    return [
        _ID.sub(lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", repr(one))
        for one in described
    ]
