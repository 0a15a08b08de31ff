"""Streams whose reader is slow or leaves, and whose saver is slow."""

import asyncio
import threading
from contextlib import aclosing, closing

import anyio
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer

from grapharc import START, GraphARC
from grapharc.observe.trace import TraceRecorder
from tests.support.graphs import State, assert_every_start_ends_once, chain, endings, phases, spend

ENTRIES = ["astream", "astream_events"]


@pytest.fixture(autouse=True)
def patient_clean_up(monkeypatch):
    """A busy machine must not use up the time that a cancelled run has."""
    monkeypatch.setattr("grapharc._limits.bounded.CLEAN_UP_SECONDS", 30)


@pytest.fixture
def run(run_async):
    """As `run_async`, but a test that hangs fails by itself."""
    return lambda scenario: run_async(asyncio.wait_for(scenario(), 10))


async def turns(count=200):
    """Lets everything on the loop get as far as it can without time passing."""
    for _ in range(count):
        await asyncio.sleep(0)


class GatedSaver(InMemorySaver):
    """Its saves take several turns of the loop, and wait while the gate is shut."""

    def __init__(self):
        super().__init__()
        self.gate = asyncio.Event()
        self.gate.set()

    async def aput(self, *args, **kwargs):
        await self._delay()
        return await super().aput(*args, **kwargs)

    async def aput_writes(self, *args, **kwargs):
        await self._delay()
        return await super().aput_writes(*args, **kwargs)

    async def _delay(self):
        await self.gate.wait()
        await turns(20)


def logging_chain(started, as_node=lambda node: node):
    def node(state):
        started.append(state.n)
        get_stream_writer()(state.n)
        return {"n": state.n + 1}

    return chain(*[as_node(node)] * 5)


def as_async(fn):
    async def node(state):
        return fn(state)

    return node


@pytest.mark.parametrize("mode", ["updates", "custom"])
@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_waiting_reader_holds_back_stream(mode, saver):
    started = []
    graph = logging_chain(started).compile(saver and saver(), engine="direct")
    with closing(graph.stream({}, stream_mode=mode)) as chunks:
        assert [len(started) for _ in chunks] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("mode", ["updates", "custom"])
@pytest.mark.parametrize("saver", [None, GatedSaver])
def test_a_waiting_reader_holds_back_astream(run, mode, saver):
    started, seen = [], []
    graph = logging_chain(started, as_async).compile(saver and saver(), engine="direct")

    @run
    async def _():
        async for _ in graph.astream({}, stream_mode=mode):
            await turns()
            seen.append(len(started))

    assert seen == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("saver", [None, GatedSaver])
@pytest.mark.parametrize("filters", [{}, {"include_names": list("abcde")}], ids=["all", "filtered"])
def test_a_waiting_reader_holds_back_astream_events(run, saver, filters):
    started, seen = [], []
    graph = logging_chain(started, as_async).compile(saver and saver(), engine="direct")

    @run
    async def _():
        async for event in graph.astream_events({}, **filters):
            await turns()
            if event["event"] == "on_chain_end" and event["name"] in list("abcde"):
                seen.append(len(started))

    assert seen == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_node_is_not_held_back_within_its_step(run, engine, entry):
    """It may hold what the reader waits for."""
    finished = asyncio.Event()

    async def talk(state):
        await GenericFakeChatModel(messages=iter(["word " * 100])).ainvoke("hi")
        finished.set()

    @run
    async def _():
        async for item in open_stream(chain(talk).compile(engine=engine), entry):
            if token_in(item):
                await finished.wait()


def open_stream(graph, entry, **options):
    if entry == "astream":
        return graph.astream({}, thread_id="t", stream_mode=["messages", "updates"], **options)
    return graph.astream_events({}, thread_id="t", **options)


def token_in(item):
    if isinstance(item, dict):
        return item["event"] == "on_chat_model_stream" and item["data"]["chunk"].text
    return item[0] == "messages" and item[1][0].text


async def say(text):
    await GenericFakeChatModel(messages=iter([text])).ainvoke("hi")


class Stalling:
    """`first`, then `quick` beside `slow`, then `last`. On its first call `slow` speaks and hangs."""

    def __init__(self, trace, engine, saver, *, is_nested=False):
        self.calls = []
        self.hangs, self.cleaned_up = asyncio.Event(), asyncio.Event()
        self._quick_ended = asyncio.Event()
        graph = GraphARC(State, name="g", trace=trace)
        for name in ("first", "quick", "last"):
            graph.add_node(name, self._logger(name), writes={"log"})
        if is_nested:
            inner = chain(self._slow).compile(engine=engine)

            async def slow(state):
                return {"log": (await inner.ainvoke({}))["log"]}

        graph.add_node("slow", slow if is_nested else self._slow, writes={"log"})
        graph.add_edge(START, "first").add_edge("first", "quick").add_edge("first", "slow")
        self.graph = graph.add_edge("slow", "last").compile(saver, engine=engine)

    def _logger(self, name):
        async def node(state):
            self.calls.append(name)
            if name == "quick":
                self._quick_ended.set()
            return {"log": [name]}

        return node

    async def _slow(self, state):
        await self._quick_ended.wait()
        if not self.hangs.is_set():
            spend(7)
            await turns()
            try:
                await say("stalling")
                self.hangs.set()
                await asyncio.Event().wait()
            finally:
                # A second cancellation would cut this short.
                await turns(20)
                self.cleaned_up.set()
        return {"log": ["slow"]}

    async def read_until_it_hangs(self, stream):
        async for item in stream:
            if token_in(item) == "stalling":
                break
        await self.hangs.wait()


async def by_aclose(stalling, stream):
    await stalling.read_until_it_hangs(stream)
    await stream.aclose()


async def by_aclose_in_another_task(stalling, stream):
    await asyncio.create_task(stalling.read_until_it_hangs(stream))
    await stream.aclose()


async def drain(stream):
    async for _ in stream:
        pass


async def by_cancelling_the_task(stalling, stream):
    reader = asyncio.create_task(drain(stream))
    await stalling.hangs.wait()
    await turns()
    reader.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reader


async def by_a_cancel_scope_while_reading(stalling, stream):
    async with anyio.create_task_group() as group:
        group.start_soon(drain, stream)
        await stalling.hangs.wait()
        await turns()
        group.cancel_scope.cancel()


async def by_a_cancel_scope_between_reads(stalling, stream):
    with anyio.CancelScope() as scope:
        async with aclosing(stream):
            await stalling.read_until_it_hangs(stream)
            scope.cancel()
            await anyio.sleep_forever()
    assert scope.cancelled_caught


async def by_reading_on_in_a_cancelled_scope(stalling, stream):
    with anyio.CancelScope() as scope:
        await stalling.read_until_it_hangs(stream)
        scope.cancel()
        await drain(stream)
    assert scope.cancelled_caught


WAYS_TO_LEAVE = [
    by_aclose,
    by_aclose_in_another_task,
    by_cancelling_the_task,
    by_a_cancel_scope_while_reading,
    by_a_cancel_scope_between_reads,
    by_reading_on_in_a_cancelled_scope,
]


async def assert_stopped_and_resumable(stalling, trace):
    assert stalling.cleaned_up.is_set()
    ended = {event.node: event for event in endings(trace)}
    assert {node: event.phase for node, event in ended.items()} == {
        "first": "end",
        "quick": "end",
        "slow": "error",
    }
    assert ended["slow"].tokens == 7
    assert_every_start_ends_once(trace)

    state = await stalling.graph.aget_state("t")
    assert (state.values["log"], state.next) == (["first", "quick"], ("slow",))
    assert (await stalling.graph.ainvoke(None, thread_id="t"))["log"] == ["first", "quick", "slow", "last"]
    assert stalling.calls == ["first", "quick", "last"]


@pytest.mark.parametrize("leave", WAYS_TO_LEAVE)
@pytest.mark.parametrize("saver", [InMemorySaver, GatedSaver])
@pytest.mark.parametrize("entry", ENTRIES)
def test_a_reader_that_leaves_stops_the_run(run, engine, trace, entry, saver, leave):
    stalling = Stalling(trace, engine, saver())

    @run
    async def _():
        before = asyncio.all_tasks()
        await leave(stalling, open_stream(stalling.graph, entry))
        await assert_stopped_and_resumable(stalling, trace)
        await turns()
        assert asyncio.all_tasks() == before


@pytest.mark.parametrize("leave", WAYS_TO_LEAVE)
@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_leaving_waits_for_the_saves_that_are_behind(run, engine, trace, entry, durability, leave):
    stalling = Stalling(trace, engine, saver := GatedSaver())
    saver.gate.clear()

    async def open_the_gate():
        await stalling.cleaned_up.wait()
        await turns()
        saver.gate.set()

    @run
    async def _():
        opening = asyncio.create_task(open_the_gate())
        await leave(stalling, open_stream(stalling.graph, entry, durability=durability))
        assert opening.done()
        await assert_stopped_and_resumable(stalling, trace)


@pytest.mark.parametrize("leave", WAYS_TO_LEAVE)
@pytest.mark.parametrize("entry", ENTRIES)
def test_leaving_stops_a_graph_that_a_node_calls(run, engine, trace, entry, leave):
    stalling = Stalling(trace, engine, GatedSaver(), is_nested=True)

    async def read_until_it_hangs(stream):
        async for item in stream:
            if "quick" in (item[1] if entry == "astream" else [item["name"]]):
                break
        await stalling.hangs.wait()

    stalling.read_until_it_hangs = read_until_it_hangs

    @run
    async def _():
        await leave(stalling, open_stream(stalling.graph, entry))
        assert stalling.cleaned_up.is_set()
        assert_every_start_ends_once(trace)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_bare_break_stops_the_run_once_the_stream_is_dropped(run, engine, trace, entry):
    stalling = Stalling(trace, engine, GatedSaver())

    @run
    async def _():
        before = asyncio.all_tasks()
        await stalling.read_until_it_hangs(open_stream(stalling.graph, entry))
        await stalling.cleaned_up.wait()
        while closing_tasks := asyncio.all_tasks() - before:
            await asyncio.wait(closing_tasks)
        await assert_stopped_and_resumable(stalling, trace)


@pytest.mark.parametrize("has_router", [False, True], ids=["edge", "router"])
@pytest.mark.parametrize("entry", [*ENTRIES, "ainvoke"])
def test_a_cancellation_at_any_turn_keeps_what_finished(engine, tmp_path, entry, has_router):
    async def step(state):
        await turns(2)
        return {"n": state.n + 1}

    async def cancel_after(count):
        trace = TraceRecorder(tmp_path / f"{count}.jsonl")
        builder = chain(step, trace=trace).add_node("b", step, writes={"n"})
        if has_router:
            builder.add_conditional_edge("a", lambda state: "b", {"b": "b"})
        else:
            builder.add_edge("a", "b")
        graph, was_through = builder.compile(GatedSaver(), engine=engine), asyncio.Event()

        async def read():
            if entry == "ainvoke":
                await graph.ainvoke({}, thread_id="t")
            else:
                await drain(open_stream(graph, entry))
            was_through.set()

        async with anyio.create_task_group() as group:
            group.start_soon(read)
            await turns(count)
            group.cancel_scope.cancel()
        if "start" in phases(trace):
            assert (await graph.ainvoke(None, thread_id="t"))["n"] == 2
            # On LangGraph, a node that returns just ahead of the cancellation gets no time for its writes.
            may_run_again = engine == "langgraph"
            assert phases(trace).count("end") <= 2 + may_run_again, f"cancelled in turn {count}"
            assert_every_start_ends_once(trace)
        return was_through.is_set()

    count = 1
    while not asyncio.run(asyncio.wait_for(cancel_after(count), 10)):
        count += 1


@pytest.mark.parametrize("has_sibling", [False, True])
def test_a_node_whose_end_was_read_is_stored(run, engine, has_sibling):
    async def hang(state):
        await asyncio.Event().wait()

    builder = chain(as_async(lambda state: {"n": 1}), hang)
    if has_sibling:
        builder.add_node("sibling", hang, writes=()).add_edge(START, "sibling")
    graph = builder.compile(GatedSaver(), engine=engine)

    @run
    async def _():
        async with aclosing(open_stream(graph, "astream_events")) as events:
            async for event in events:
                if (event["event"], event["name"]) == ("on_chain_end", "a"):
                    break
        assert (await graph.aget_state("t")).values["n"] == 1


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_the_first_token_does_not_wait_for_a_save(run, engine, entry, durability):
    saver = GatedSaver()
    saver.gate.clear()

    async def talk(state):
        await say("hello")
        return {"n": 1}

    @run
    async def _():
        graph = chain(talk).compile(saver, engine=engine)
        async for item in open_stream(graph, entry, durability=durability):
            if token_in(item):
                assert await saver.aget_tuple({"configurable": {"thread_id": "t"}}) is None
                saver.gate.set()
        assert (await graph.aget_state("t")).values["n"] == 1


def test_the_first_token_of_a_sync_stream_does_not_wait_for_a_save(engine):
    gate, saves = threading.Event(), []

    class Saver(InMemorySaver):
        def put(self, *args, **kwargs):
            saves.append(gate.wait(10))
            return super().put(*args, **kwargs)

    def talk(state):
        GenericFakeChatModel(messages=iter(["hello"])).invoke("hi")

    for _ in chain(talk).compile(Saver(), engine=engine).stream({}, stream_mode="messages"):
        gate.set()
    assert set(saves) == {True}
