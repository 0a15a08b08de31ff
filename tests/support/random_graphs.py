"""Random graphs, and everything that can be observed of a run of one."""

import asyncio
import operator
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Any
from unittest import mock
from zlib import crc32

from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import (
    AnyValue,
    EphemeralValue,
    LastValueAfterFinish,
    NamedBarrierValue,
    NamedBarrierValueAfterFinish,
    Topic,
    UntrackedValue,
)
from langgraph.config import get_config, get_stream_writer
from langgraph.managed import IsLastStep, RemainingSteps
from langgraph.types import CachePolicy, Command, Overwrite, Send, interrupt

from grapharc import Budget, GraphARC, GraphARCState
from grapharc._engines.direct.scheduler import Scheduler
from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.graph import END, START, CompiledGraphARC

NAMES = ["a", "B", "n10", "n2", "z"]


def extend(old, new):
    old.extend(new if isinstance(new, list) else [new])
    return old


class State(GraphARCState):
    plain: int = 0
    log: Annotated[list[str], operator.add] = []
    total: Annotated[int, operator.add] = 0
    table: Annotated[dict[str, int], operator.or_] = {}
    inplace: Annotated[list[str], extend] = []
    unset: Annotated[str | None, lambda old, new: f"{old}|{new}"[-30:]] = None


class ChannelState(State):
    brief: Annotated[Any, EphemeralValue(str, guard=False)] = "-"
    either: Annotated[Any, AnyValue(str)] = "-"
    untracked: Annotated[Any, UntrackedValue(str, guard=False)] = "-"
    news: Annotated[Any, Topic(str)] = "-"
    archive: Annotated[Any, Topic(str, accumulate=True)] = "-"
    late: Annotated[Any, LastValueAfterFinish(str)] = "-"
    barrier: Annotated[Any, NamedBarrierValue(int, {0, 1})] = "-"
    late_barrier: Annotated[Any, NamedBarrierValueAfterFinish(int, {0, 1})] = "-"
    left: RemainingSteps = 0
    is_last: IsLastStep = False


CHANNELS = [name for name in ChannelState.model_fields if name not in State.model_fields]


def _digest(state):
    """A number that depends on all that the state shows of its channels."""
    return (
        crc32(repr([getattr(state, name) for name in CHANNELS]).encode()) % 997
        if type(state) is ChannelState
        else 0
    )


def _channel_write(name, said):
    number = crc32(said.encode())
    if "barrier" in name:
        return number % 2
    return [said, [said, "too"], []][number % 3] if name in ("news", "archive") else said


UPDATES = {
    "log": lambda said: {"log": [said]},
    "total": lambda said: {"total": "1"},
    "table": lambda said: {"table": {said[:1]: len(said)}},
    "inplace": lambda said: {"inplace": said},
    "unset": lambda said: {"unset": said},
    "plain": lambda said: {"plain": len(said)},
    "overwrite": lambda said: {"log": Overwrite([said])},
}
MISHAPS = ["raise", "undeclared", "mistyped", "stray goto", "interrupt", "router raises", "router strays"]


@dataclass
class NodeSpec:
    is_async: bool
    updates: list[str]
    goto: list[tuple[str, bool]]
    edges: list[str]
    choices: list[list[tuple[str, bool]]]
    dispatch: list[str] | None
    async_router: bool
    tokens: int
    mishap: str | None
    defer: bool = False
    is_cached: bool = False
    channels: list[str] = field(default_factory=list)


@dataclass
class GraphSpec:
    nodes: dict[str, NodeSpec]
    joins: list[tuple[list[str], str]]
    given: dict[str, Any]
    budget: Budget
    asynchronous: bool
    stream_mode: Any
    recursion_limit: int
    strict: bool
    has_channels: bool = False


def rarely(strategy, otherwise, one_in):
    return st.integers(1, one_in).flatmap(lambda roll: strategy if roll == one_in else st.just(otherwise))


@st.composite
def graph_specs(draw, mishaps=MISHAPS, one_in=12):
    names = NAMES[: draw(st.integers(2, len(NAMES)))]
    asynchronous = draw(st.booleans())
    maybe_async = st.booleans() if asynchronous else st.just(False)
    strict = draw(rarely(st.just(True), False, 3))
    has_channels = not strict and draw(st.booleans())
    defers, caches = draw(st.booleans()), draw(rarely(st.just(True), False, 3))

    def node(position):
        # Mostly forwards, so that most runs come to an end.
        ahead = names if draw(rarely(st.just(True), False, 8)) else names[position + 1 :]
        target = st.sampled_from([*ahead, END])
        routes = st.lists(st.tuples(target, st.booleans()), max_size=3)
        return NodeSpec(
            is_async=draw(maybe_async),
            updates=draw(
                st.lists(st.sampled_from([*list(UPDATES)[:5] * 3, "plain", "overwrite"]), max_size=3)
            ),
            goto=draw(rarely(routes, [], 4)),
            edges=draw(st.lists(target, min_size=position < 0, max_size=2)),
            choices=draw(rarely(st.lists(routes, min_size=1, max_size=2), [], 3)),
            dispatch=draw(rarely(st.lists(st.sampled_from(ahead), max_size=3), None, 4)) if ahead else None,
            async_router=draw(maybe_async),
            tokens=draw(st.integers(0, 3)),
            mishap=draw(rarely(st.sampled_from(mishaps), None, one_in)),
            defer=defers and draw(st.booleans()),
            is_cached=caches and draw(st.booleans()),
            channels=draw(st.lists(st.sampled_from(CHANNELS[:-2]), max_size=3 * has_channels)),
        )

    name = st.sampled_from(names)
    return GraphSpec(
        nodes={START: node(-1)} | {name: node(position) for position, name in enumerate(names)},
        joins=draw(st.lists(st.tuples(st.lists(name, min_size=1, max_size=3), name), max_size=2)),
        given=draw(st.sampled_from([{}, {"plain": "4"}, {"log": ["given"], "total": 2}])),
        budget=Budget(
            max_iterations=draw(rarely(st.integers(0, 12), 150, 8)),
            max_tokens=draw(rarely(st.integers(1, 12), None, 10)),
            max_seconds=draw(st.sampled_from([None, 600])),
            max_concurrency=draw(st.sampled_from([None, 1, 2])),
        ),
        asynchronous=asynchronous,
        strict=strict,
        has_channels=has_channels,
        stream_mode=draw(st.sampled_from([None, "updates", "values", ["updates", "values", "custom"]])),
        recursion_limit=draw(st.integers(3, 14)),
    )


def _routes(routes, payload):
    return [Send(name, payload) if as_send and name != END else name for name, as_send in routes]


def _asynchronous(fn):
    async def wrapper(given, *args):
        await asyncio.sleep(0)
        return fn(given, *args)

    return wrapper


def _body(name, spec, extra):
    def body(given, ctx):
        seen = (
            given
            if isinstance(given, str)
            else f"{len(given.log)}.{given.total}.{given.plain}.{_digest(given)}"
        )
        said = f"{name}@{get_config()['metadata']['langgraph_step']}({seen})"[:24]
        if isinstance(given, State):
            given.log.append("vandalism")
        ctx.meter.charge_tokens(spec.tokens)
        get_stream_writer()(said)
        match spec.mishap:
            case "raise":
                raise KeyError(name)
            case "undeclared":
                return {"ghost": 1}
            case "mistyped":
                return {"total": "many"}
            case "stray goto":
                return Command(goto="ghost")
            case "interrupt":
                interrupt(said)
        said = extra(given, said) if extra else said
        update = {key: value for kind in spec.updates for key, value in UPDATES[kind](said).items()}
        update |= {channel: _channel_write(channel, said) for channel in spec.channels}
        return Command(update=update, goto=_routes(spec.goto, said)) if spec.goto else update or None

    return _asynchronous(body) if spec.is_async else body


def _router(name, spec, extra):
    def router(state):
        if extra:
            extra()
        if spec.mishap == "router raises":
            raise OSError(name)
        choice = spec.choices[
            (len(state.log) + len(state.inplace) + state.total + _digest(state)) % len(spec.choices)
        ]
        return "ghost" if spec.mishap == "router strays" else _routes(choice, f"r{state.total}")

    return _asynchronous(router) if spec.async_router else router


class MemoryTrace(TraceRecorder):
    def __init__(self):
        self.events = []

    def record(self, event):
        self.events.append(event)


@dataclass
class Observed:
    result: Any = None
    error: BaseException | None = None
    chunks: list = field(default_factory=list)
    events: list = field(default_factory=list)
    usage: tuple = ()
    last_step_width: int = 0


def build(spec, trace=None, in_nodes={}, in_routers={}, subgraphs={}):  # noqa: B006
    """By node name: more for a body or a router to do, and a graph that takes a body's place."""
    schema = ChannelState if spec.has_channels else State
    graph = GraphARC(schema, name="g", strict=spec.strict, budget=spec.budget, trace=trace)
    for name, node in spec.nodes.items():
        if name in subgraphs:
            # Any other child keeps a journal, if it is ours.
            output = _last_word if _remembers(subgraphs[name]) else None
            graph.add_subgraph(
                name, subgraphs[name], writes={"log"}, input=lambda _: {}, output=output, defer=node.defer
            )
        elif name != START:
            policy = CachePolicy(key_func=_cache_key) if node.is_cached else None
            graph.add_node(
                name,
                _body(name, node, in_nodes.get(name)),
                writes=schema.model_fields,
                defer=node.defer,
                cache_policy=policy,
            )
    everywhere = {name: name for name in [*spec.nodes, END] if name != START}
    for name, node in spec.nodes.items():
        for target in node.edges:
            graph.add_edge(name, target)
        if node.choices:
            graph.add_conditional_edge(name, _router(name, node, in_routers.get(name)), everywhere)
        if node.dispatch is not None:
            graph.add_fanout_edge(
                name, lambda state, *, to=node.dispatch: [(w, f"d{len(state.log)}") for w in to]
            )
    for sources, target in spec.joins:
        graph.add_edge(sources, target)
    return graph


def _cache_key(given):
    """Coarse, so that there are hits."""
    return given if isinstance(given, str) else str(given.total % 2)


class SettlingCache(InMemoryCache):
    """LangGraph fills a cache in the background. This one shows an entry only after `settle`."""

    def __init__(self):
        super().__init__()
        self._held = []

    def set(self, keys):
        self._held += keys.items()

    def settle(self):
        # Which of two entries for one key comes last is a matter of timing, so neither is kept.
        distinct = {(key, *sorted(map(repr, writes))) for key, (writes, _) in self._held}
        counts = Counter(key for key, *_ in distinct)
        super().set({key: entry for key, entry in self._held if counts[key] == 1})
        self._held = []


def _remembers(child):
    return (child._launcher if isinstance(child, CompiledGraphARC) else child).checkpointer is True


def _last_word(result):
    return {"log": result["log"][-1:]}


def observe(spec, engine, cache=None):
    trace = MemoryTrace()
    compiled, seen = build(spec, trace).compile(engine=engine, cache=cache), Observed(events=trace.events)

    def run(_):
        if spec.stream_mode is None:
            seen.result = compiled.invoke(spec.given)
        else:
            seen.chunks.extend(compiled.stream(spec.given, stream_mode=spec.stream_mode))

    async def arun(_):
        if spec.stream_mode is None:
            seen.result = await compiled.ainvoke(spec.given)
        else:
            async for chunk in compiled.astream(spec.given, stream_mode=spec.stream_mode):
                seen.chunks.append(chunk)

    def counting_advance(steps, advance=Scheduler.take_tasks):
        tasks = advance(steps)
        seen.last_step_width = len(tasks)
        return tasks

    host, config = RunnableLambda(run, arun), {"recursion_limit": spec.recursion_limit}
    try:
        with mock.patch.object(Scheduler, "take_tasks", counting_advance):
            asyncio.run(host.ainvoke(None, config)) if spec.asynchronous else host.invoke(None, config)
    except Exception as error:
        seen.error = error
    assert compiled.last_run.engine == engine
    seen.usage = compiled.last_run.meter.iterations, compiled.last_run.meter.tokens
    return seen


def without_ids(value):
    return re.sub(r"id[= ]'[0-9a-f-]{32,36}'", "id", repr(value))


def unordered(items):
    return Counter(map(without_ids, items))


def labelled(spec, seen):
    return seen.chunks if isinstance(spec.stream_mode, list) else [(spec.stream_mode, c) for c in seen.chunks]


def steps_of(spec, seen):
    """The chunks in order, but for those within a step, which come as its tasks finish."""
    steps, within = [], []
    for mode, chunk in labelled(spec, seen):
        if mode == "values" and "__interrupt__" not in chunk:
            steps += [unordered(within), repr(chunk)]
            within = []
        else:
            within.append((mode, chunk))
    return [*steps, unordered(within)]


def result_of(seen):
    if not isinstance(seen.result, dict):
        return seen.result
    return [
        (key, unordered(value) if key == "__interrupt__" else value) for key, value in seen.result.items()
    ]
