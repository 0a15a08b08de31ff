"""Monkey-patching cannot be undone, so the test has a process of its own."""

import pytest

from tests.support.processes import posix, run_python

pytest.importorskip("gevent")

PROGRAM = """
from gevent import monkey

monkey.patch_all()

import logging, queue, threading, time

import gevent
from langgraph.errors import NodeTimeoutError

from grapharc import START, Budget, BudgetExceeded, GraphARC, GraphARCState


class State(GraphARCState):
    n: int = 0


class Disk(logging.Handler):
    unfinished = 0

    def emit(self, record):
        self.unfinished += 1
        time.sleep(0.02)
        self.unfinished -= 1


log, disk = logging.Logger("job"), Disk()
log.addHandler(disk)
condition = threading.Condition()


def wait_for_condition():
    with condition:
        condition.wait()


BODIES = [
    lambda: time.sleep(600),
    lambda: threading.Event().wait(),
    lambda: queue.Queue().get(),
    lambda: log.warning("item"),
    wait_for_condition,
    int,
]


def request(body, engine, limit):
    def work(state):
        try:
            ended.clear()
            while True:
                body()
        finally:
            ended.set()

    ended = threading.Event()
    ended.set()
    graph = GraphARC(State, name="g").add_node("work", work, writes=(), timeout=limit.get("timeout"))
    compiled = graph.add_edge(START, "work").compile(engine=engine)
    compiled.get_graph()
    try:
        compiled.invoke({}, budget=Budget(max_seconds=limit.get("max_seconds")))
    except (NodeTimeoutError, BudgetExceeded):
        return ended.wait()


def bystander():
    while True:
        time.sleep(0.001)


other, results = gevent.spawn(bystander), []
for engine in ("direct", "langgraph"):
    for limit in ({"timeout": 0.05}, {"max_seconds": 0.05}):
        requests = [gevent.spawn(request, body, engine, limit) for body in BODIES]
        results += [each.get() for each in requests]
        # The main greenlet has the alarm.
        results += [request(body, engine, limit) for body in (BODIES[0], BODIES[-1])]
print(results.count(True), disk.unfinished, other.dead)
"""


@posix
def test_a_limit_ends_its_own_greenlet_whether_that_waits_or_computes():
    assert run_python(PROGRAM) == "32 0 False"
