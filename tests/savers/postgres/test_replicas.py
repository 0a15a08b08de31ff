"""Another process starts a thread, and this one finishes it."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from langgraph.types import Command

from tests.support.postgres_replica import STEPS, WIDTH, WORKERS, build
from tests.support.waiting import wait_until


@pytest.fixture
def ran(tmp_path):
    """The nodes that have started in the other process."""
    path = tmp_path / "ran"
    path.touch()
    return path


@pytest.fixture
def start_replica(driver, postgres_url, ran, pytestconfig):
    with ExitStack() as stack:

        def start(shape, *hang_in):
            command = [sys.executable, "-m", "tests.support.postgres_replica", postgres_url, ran, shape]
            command += ["--hang-in", *hang_in, *["--async-saver"] * driver.is_async]
            process = subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def ran_here():
    return []


@pytest.fixture
def graph_here(connect, ran_here):
    def work(name):
        ran_here.append(name)
        return {"log": [name]}

    return lambda shape: build(shape, work).compile(connect())


def kill(process):
    process.kill()
    assert process.wait() < 0


@pytest.mark.parametrize("shape", ["steps", "subgraph"])
def test_a_killed_run_repeats_no_saved_step(driver, start_replica, graph_here, ran, ran_here, shape):
    graph = graph_here(shape)
    replica = start_replica(shape, "c")

    def saved_next():
        state = driver.state(graph, "t", subgraphs=True)
        return state.tasks and (state.tasks[0].state or state).next

    wait_until(lambda: ran.read_text().split() == ["a", "b", "c"] and saved_next() == ("c",))
    kill(replica)
    assert driver.invoke(graph, None, thread_id="t")["log"] == STEPS
    assert ran_here == ["c", "d"]


def test_a_killed_fan_out_repeats_no_finished_worker(driver, start_replica, graph_here, ran_here):
    graph, finished, unfinished = graph_here("fan_out"), WORKERS[:6], WORKERS[6:]
    # Some workers hold every slot, and the rest are still queued.
    replica = start_replica("fan_out", *unfinished[:WIDTH])
    wait_until(lambda: driver.state(graph, "t").values.get("log") == finished)
    kill(replica)
    assert driver.invoke(graph, None, thread_id="t")["log"] == WORKERS
    assert sorted(ran_here) == sorted(unfinished)


def test_an_approval_is_answered_from_another_process(driver, start_replica, graph_here, ran_here):
    graph = graph_here("approval")
    assert json.loads(start_replica("approval").communicate()[0]) == ["Ship it?"]
    assert [question.value for question in driver.state(graph, "t").interrupts] == ["Ship it?"]
    assert driver.invoke(graph, Command(resume="yes"), thread_id="t")["log"] == ["draft", "yes"]
    assert ran_here == ["yes"]
