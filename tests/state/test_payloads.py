"""Every fan-out payload is checked at dispatch, and copied for its worker."""

import dataclasses
import weakref
from typing import TypedDict

import pytest
from langgraph.types import Command, Send
from pydantic import BaseModel

from grapharc.runtime.graph import END, GraphRoutingError, StateTypeError
from tests.support.graphs import chain, fan_out, idle

pytestmark = pytest.mark.usefixtures("engine")


class P(BaseModel):
    hits: list[str] = []


@dataclasses.dataclass
class Job:
    hits: list[str]


@pytest.mark.parametrize(
    ("make", "hits_of"),
    [
        (lambda: {"hits": []}, lambda payload: payload["hits"]),
        (lambda: ([],), lambda payload: payload[0]),
        (list, lambda payload: payload),
        (P, lambda payload: payload.hits),
        (lambda: Job([]), lambda payload: payload.hits),
    ],
    ids=["dict", "tuple", "list", "model", "dataclass"],
)
def test_two_workers_sent_one_payload_each_get_their_own(driver, make, hits_of):
    def worker(payload):
        hits_of(payload).append("hit")
        return {"log": [str(len(hits_of(payload)))]}

    payload = make()
    assert driver.invoke(fan_out(driver.node(worker), [payload, payload]).compile(), {})["log"] == ["1", "1"]
    assert hits_of(payload) == []


@pytest.mark.parametrize("kept", ["payload", "part", "pair", "weakly", "sibling"])
def test_a_payload_that_anyone_else_can_reach_is_copied(driver, kept):
    held, seen = [], []

    def dispatcher(state):
        pairs = [("w", Job([])), ("w", Job([]))]
        job = pairs[0][1]
        if kept == "sibling":
            pairs[1][1].hits = job.hits
        else:
            held.append(
                {"payload": job, "part": job.hits, "pair": pairs[0], "weakly": weakref.ref(job)}[kept]
            )
        return pairs

    def worker(job):
        job.hits.append("hit")
        seen.append((len(job.hits), any(isinstance(one, weakref.ref) and one() is job for one in held)))

    graph = chain(idle).add_node("w", worker, writes=()).add_fanout_edge("a", dispatcher)
    driver.invoke(graph.compile(), {})
    assert seen == [(1, False)] * 2
    assert "'hit'" not in repr(held)


def test_a_wrong_payload_is_refused_before_any_worker_starts(driver):
    started = []
    graph = fan_out(driver.node(started.append), [P(), {"hits": []}], input_schema=P).compile()
    with pytest.raises(StateTypeError) as caught:
        driver.invoke(graph, {})
    assert str(caught.value) == (
        "the fan-out dispatcher on node 's' sent node 'w' a payload its input_schema rejects: "
        "expected P, got dict ({'hits': []})"
    )
    assert started == []


def test_any_payload_is_legal_without_an_input_schema(driver):
    payloads = [None, 1, "text", [2], P()]
    graph = fan_out(driver.node(lambda payload: {"log": [repr(payload)]}), payloads).compile()
    assert driver.invoke(graph, {})["log"] == list(map(repr, payloads))


class Typed(TypedDict):
    hits: list[str]


@pytest.mark.parametrize(
    ("schema", "good"), [(Typed, {"hits": []}), (list[int], [1]), (int | str, "x"), (dict, {})]
)
def test_input_schemas_that_are_no_models(schema, good):
    assert (
        fan_out(lambda payload: {"box": payload}, [good], input_schema=schema).compile().invoke({})["box"]
        == good
    )
    with pytest.raises(StateTypeError, match="got float"):
        fan_out(idle, [1.5], input_schema=schema).compile().invoke({})


@pytest.mark.parametrize(
    ("send", "error", "message"),
    [
        (Send("ghost", P()), GraphRoutingError, r"Send to 'ghost'.*'a', 'w'; END is not one"),
        (Send(END, P()), GraphRoutingError, "END is not one"),
        (Send("w", 1), StateTypeError, "expected P, got int"),
    ],
)
@pytest.mark.parametrize("sender", ["node", "router", "dispatcher"])
def test_every_sender_is_checked_alike(driver, sender, send, error, message):
    graph = chain(lambda state: Command(goto=send) if sender == "node" else None)
    graph.add_node("w", idle, writes=(), input_schema=P)
    if sender == "router":
        graph.add_conditional_edge("a", lambda state: send, {"w": "w"})
    if sender == "dispatcher":
        graph.add_fanout_edge("a", lambda state: [(send.node, send.arg)])
    with pytest.raises(error, match=f"node 'a'.*{message}"):
        driver.invoke(graph.compile(), {})


@pytest.mark.parametrize("returned", [None, ["w"], [("w", 1, 2)]])
def test_a_dispatcher_must_return_pairs(returned):
    with pytest.raises(GraphRoutingError, match=r"\(node, payload\) pair"):
        chain(idle).add_fanout_edge("a", lambda state: returned).compile().invoke({})


def test_a_worker_reached_by_an_edge_gets_its_class_filled_from_state(driver):
    class Part(BaseModel):
        n: int
        other: str = "default"

    graph = chain(idle).add_node("w", lambda part: {"box": repr(part)}, writes=["box"], input_schema=Part)
    assert driver.invoke(graph.add_edge("a", "w").compile(), {"n": 3})["box"] == "Part(n=3, other='default')"
