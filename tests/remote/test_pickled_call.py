"""What crosses to a worker and back, and the errors for what cannot."""

import subprocess
import sys
import threading
import traceback

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import RetryPolicy

from grapharc.runtime import RemoteNodeError
from tests.support import remote_bodies as bodies
from tests.support.graphs import phases, remote

pytestmark = pytest.mark.usefixtures("engine")
FORGIVING = {"retry_policy": RetryPolicy(retry_on=Exception), "error_handler": lambda state, error: None}


def test_an_exception_keeps_its_class_traceback_and_cause(driver, executor):
    with pytest.raises(bodies.QuotaError, match="acme is over its quota") as raised:
        driver.invoke(remote(bodies.exceeds_quota, executor).compile(), {})
    innermost = traceback.extract_tb(raised.value.__traceback__)[-1]
    assert (innermost.name, innermost.line[:16]) == ("exceeds_quota", "raise QuotaError")
    assert raised.value.account == "acme"
    assert isinstance(raised.value.__cause__, KeyError)


def test_a_remote_frame_has_no_made_up_columns(far_executor):
    with pytest.raises(bodies.QuotaError) as raised:
        remote(bodies.exceeds_quota, far_executor).compile().invoke({})
    assert "^" not in traceback.format_tb(raised.value.__traceback__)[-1]
    assert traceback.extract_tb(raised.value.__traceback__)[-1].colno is None


def test_an_exception_leaves_behind_only_the_part_that_cannot_travel(far_executor):
    with pytest.raises(bodies.QuotaError) as raised:
        remote(bodies.exceeds_quota, far_executor).compile().invoke({"n": 1})
    assert raised.value.account == "acme"
    assert "lock object" in raised.value.connection


@pytest.mark.parametrize("kind", bodies.ODD_ERRORS)
def test_an_exception_keeps_what_is_outside_its_dict(far_executor, kind):
    def described(error):
        names = ("reason", "lineno", "errno", "filename", "name", "host", "message")
        return type(error), str(error), repr(error), [getattr(error, name, None) for name in names]

    with pytest.raises(Exception) as raised:
        remote(bodies.raises_odd, far_executor).compile().invoke({"box": kind})
    assert described(raised.value) == described(bodies.ODD_ERRORS[kind]())


def test_a_cause_that_cannot_travel_does_not_cost_the_class(far_executor):
    with pytest.raises(ValueError, match="outer") as raised:
        remote(bodies.raises_from_unsendable, far_executor).compile().invoke({})
    assert "UnsendableError('inner')" in str(raised.value.__cause__)


def test_a_local_class_comes_back_from_dask_untouched(dask_client):
    seen = []

    class Item:
        def note(self):
            seen.append(self)

    graph = remote(lambda state: {"box": Item()}, dask_client.get_executor()).compile()
    item = graph.invoke({})["box"]
    item.note()
    assert (type(item), seen) == (Item, [item])


def test_an_exception_that_cannot_be_rebuilt_arrives_as_text(far_executor):
    with pytest.raises(RuntimeError, match=r"(?s)node 'w'.*in raises_brittle.*BrittleError: in pieces"):
        remote(bodies.raises_brittle, far_executor).compile().invoke({})


def test_stop_iteration_is_a_failure(driver, executor):
    with pytest.raises(RuntimeError, match="node 'w' raised StopIteration"):
        driver.invoke(remote(bodies.stops_iterating, executor).compile(), {})


def holding_a_lock():
    lock = threading.Lock()
    return lambda state: {"box": lock.locked()}


@pytest.mark.parametrize(
    ("body", "given", "message"),
    [
        (holding_a_lock(), None, "body of node 'w' cannot be sent"),
        (bodies.echo, bodies.Unsendable(), "input of node 'w' cannot be sent.*holds a socket"),
        (bodies.echo, bodies.Brittle(), "input of node 'w' cannot be unpickled on the worker.*brittle"),
        (bodies.returns_brittle, None, "result of node 'w' cannot be unpickled.*brittle"),
    ],
)
def test_what_cannot_cross_names_the_node_and_spares_the_executor(
    driver, far_executor, trace, body, given, message
):
    with pytest.raises(RemoteNodeError, match=message) as raised:
        driver.invoke(remote(body, far_executor, trace=trace, **FORGIVING).compile(), {"box": given})
    assert raised.value.__cause__ is not None
    assert phases(trace) == ["topology", "start", "error"]
    assert far_executor.submit(abs, -1).result() == 1


def test_interrupt_is_refused(driver, executor, trace):
    graph = remote(bodies.asks, executor, trace=trace, **FORGIVING).compile(InMemorySaver())
    with pytest.raises(RemoteNodeError, match=r"node 'w' runs on an executor.*interrupt\(\)"):
        driver.invoke(graph, {})
    assert phases(trace) == ["topology", "start", "error"]


def test_dask_takes_a_closure(dask_client):
    step = 3
    graph = remote(lambda state: {"n": state.n + step}, dask_client.get_executor()).compile()
    assert graph.invoke({"n": 1})["n"] == 4


SCRIPT = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from pydantic import BaseModel
from grapharc import GraphARC, GraphARCState

greeting = "hello"

class Note(BaseModel):
    text: str

    def greet(self):
        return f"{greeting} {self.text}"

class State(GraphARCState):
    note: Note

def set_up():
    global greeting
    greeting = "ready"

def body(state):
    return {"note": Note(text=state.note.greet())}

if __name__ == "__main__":
    if "://" in sys.argv[1]:
        from distributed import Client
        executor = Client(sys.argv[1]).get_executor()
    else:
        executor = ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1]), set_up)
    with executor:
        graph = GraphARC(State, name="g").add_node("w", body, writes={"note"}, executor=executor)
        note = graph.add_edge("__start__", "w").compile().invoke({"note": {"text": "you"}})["note"]
    greeting = "bye"
    print(type(note) is Note, note.greet())
"""


def run_script(folder, argument):
    (folder / "script.py").write_text(SCRIPT, "utf-8")
    return subprocess.check_output([sys.executable, folder / "script.py", argument], text=True).strip()


@pytest.mark.parametrize("method", ["spawn"] + ["fork"] * (sys.platform == "linux"))
def test_a_pools_workers_keep_the_globals_of_their_initializer(tmp_path, method):
    assert run_script(tmp_path, method) == "True bye ready you"


def test_a_scripts_classes_come_back_from_dask_as_they_were(tmp_path, dask_client):
    assert run_script(tmp_path, dask_client.scheduler.address) == "True bye hello you"
