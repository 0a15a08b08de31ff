"""Each test makes one part slow by a known amount, and looks for that time in the right place."""

import asyncio
import operator
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import anyio
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import add_messages
from pydantic import BaseModel

from grapharc import GraphARC, GraphARCState
from grapharc.profiling import _fields, aprofile, profile
from grapharc.runtime.graph import END, START
from tests.support.graphs import State, chain, fail, fan_out, idle, remote

LAP = 0.05


@pytest.fixture(params=["direct", "langgraph"], autouse=True)
def engine(request, monkeypatch):
    monkeypatch.setenv("GRAPHARC_ENGINE", request.param)


@pytest.fixture(autouse=True)
def _fields_are_weighed_in_cpu_time(monkeypatch):
    """On the wall clock, a light field looks heavy if the thread is put aside while it is copied."""
    monkeypatch.setattr(_fields, "perf_counter", time.thread_time)


def compute(*_):
    until = time.thread_time() + LAP
    while time.thread_time() < until:
        pass


class Heavy:
    def __deepcopy__(self, memo):
        compute()
        return Heavy()


def look(state):
    assert state.box
    assert state.log


def parts(seen):
    found = {name: getattr(seen, name) for name in ("copying", "merging", "scheduling", "bodies")}
    assert sum(found.values()) == pytest.approx(seen.seconds)
    assert sum(seen.fields.values()) == pytest.approx(seen.copying)
    assert min(found.values()) >= 0
    return found


def test_the_run_is_a_real_one():
    graph = chain(lambda state: {"n": state.n + 1}).compile()
    assert profile(graph, {"n": 1}, run_id="r").result == {"n": 2, "log": []}
    assert graph.last_run.run_id == "r"


def test_copies_are_charged_to_their_field():
    seen = profile(chain(look, look).compile(), {"box": Heavy(), "log": ["x"]})
    assert parts(seen)["copying"] >= 3 * LAP
    assert next(iter(seen.fields)) == "box"
    assert seen.fields["box"] > 0.9 * seen.copying
    lines = [line.split("  ")[:3] for line in str(seen).splitlines()]
    assert lines[4][:2] == ["", "copying"]
    assert lines[5] == ["", "", "box"]


def test_a_payloads_fields_go_by_its_class():
    class Parcel(BaseModel):
        content: Any

    seen = profile(fan_out(idle, [Parcel(content=Heavy())]).compile(), {})
    assert next(iter(seen.fields)) == "Parcel.content"


def test_a_field_that_cannot_be_copied_does_no_harm():
    graph = GraphARC(State, name="g").add_conditional_edge(START, lambda state: "end", {"end": END})
    assert parts(profile(graph.compile(), {"box": threading.Lock()}))["copying"] > 0


def test_a_reducer_is_merging():
    class Summed(GraphARCState):
        n: Annotated[int, lambda old, new: compute() or operator.add(old, new)] = 0

    assert parts(profile(chain(lambda state: {"n": 1}, schema=Summed).compile(), {}))["merging"] >= LAP


def test_add_messages_is_merging():
    class Chat(GraphARCState):
        messages: Annotated[list, add_messages] = []

    assert profile(chain(lambda state: {"messages": ["hi"]}, schema=Chat).compile(), {}).merging > 0


def test_waiting_for_a_checkpointer_is_scheduling(engine, monkeypatch):
    class Slow(InMemorySaver):
        def put(self, *arguments):
            time.sleep(LAP)
            return super().put(*arguments)

    monkeypatch.delenv("GRAPHARC_ENGINE")
    assert parts(profile(chain(idle).compile(Slow()), {}))["scheduling"] >= LAP


async def waits(state):
    await asyncio.sleep(LAP)


async def computes_in_a_task(state):
    async def child():
        await anyio.sleep(0)
        compute()

    async with anyio.create_task_group() as group:
        group.start_soon(child)


async def computes_on_a_thread(state):
    await asyncio.to_thread(compute)


@pytest.mark.parametrize(
    "body", [compute, lambda state: time.sleep(LAP), waits, computes_in_a_task, computes_on_a_thread]
)
def test_what_a_body_does_or_waits_for_is_its_own(body):
    assert parts(profile(chain(body, body, body, body).compile(), {}))["bodies"] >= 3 * LAP


def test_routers_subgraphs_and_remote_bodies_are_bodies():
    with ThreadPoolExecutor(1) as pool:
        graph = remote(compute, pool).add_subgraph("child", chain(compute).compile(), writes=())
        graph.add_conditional_edge("w", lambda state: compute() or "on", {"on": "child"})
        assert parts(profile(graph.compile(), {}))["bodies"] >= 2.5 * LAP


def test_copies_count_while_other_bodies_wait():
    seen = profile(fan_out(waits, [Heavy(), Heavy(), Heavy()]).compile(), {})
    assert parts(seen)["copying"] >= 3 * LAP


def test_other_runs_are_not_counted_and_the_loop_is_left_as_it_was(run_async):
    async def side_by_side():
        light = chain(waits).compile()
        found = await asyncio.gather(
            aprofile(light, {}), aprofile(chain(waits, waits).compile(), {}), light.ainvoke({"box": Heavy()})
        )
        return found[0], asyncio.get_running_loop().get_task_factory()

    seen, factory = run_async(side_by_side())
    assert seen.copying < LAP
    assert factory is None


def test_a_failure_reaches_the_caller():
    with pytest.raises(KeyError):
        profile(chain(fail(KeyError())).compile(), {})


def test_a_task_of_something_else_than_a_coroutine_is_still_refused():
    async def body(state):
        with pytest.raises(TypeError, match="a coroutine was expected"):
            await asyncio.create_task(3)

    profile(chain(body).compile(), {})
