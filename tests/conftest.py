import asyncio
import gc
import sqlite3
import sys
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc.checkpoint import open_saver
from grapharc.observe.trace import TraceRecorder
from tests.support.drivers import Driver

pytest_plugins = ["tests.support.clock", "tests.support.postgres", "tests.support.spans"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LOOPS = {"asyncio": asyncio.new_event_loop}
if sys.platform != "win32":
    import uvloop

    LOOPS["uvloop"] = uvloop.new_event_loop


def pytest_collection_finish():
    # Otherwise each full collection visits every test and module, which stalls whichever test it lands in.
    gc.collect()
    gc.freeze()


@pytest.fixture(params=LOOPS)
def run_async(request):
    """Runs a coroutine to its end, on each kind of event loop."""
    with asyncio.Runner(loop_factory=LOOPS[request.param]) as runner:
        yield runner.run


@pytest.fixture(params=["sync", *LOOPS])
def driver(request):
    """Runs a graph through the sync entry points, and through the async ones on each loop."""
    if request.param == "sync":
        yield Driver(None)
    else:
        with asyncio.Runner(loop_factory=LOOPS[request.param]) as runner:
            yield Driver(runner)


@pytest.fixture(params=["sync", "async"])
def either_driver(request):
    """As `driver`, where the kind of loop makes no difference."""
    with asyncio.Runner() as runner:
        yield Driver(runner if request.param == "async" else None)


@pytest.fixture(params=["auto", "langgraph"])
def engine(request, monkeypatch):
    """Runs a test on the direct engine, wherever that applies, and again on LangGraph."""
    monkeypatch.setenv("GRAPHARC_ENGINE", request.param)
    return "direct" if request.param == "auto" else "langgraph"


@pytest.fixture
def trace(tmp_path):
    return TraceRecorder(tmp_path / "trace.jsonl")


@pytest.fixture(params=["memory", "sqlite", "ours"])
def saver(request, tmp_path):
    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "ours":
        with open_saver(":memory:") as saver:
            yield saver
    else:
        with closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False)) as connection:
            yield SqliteSaver(connection)


@pytest.fixture(params=["run", "arun"])
def play(request):
    """Runs a governed loop through each entry point."""

    def play(loop, state=None, goal="the goal", **options):
        if request.param == "run":
            return loop.run(goal, state, **options)
        return asyncio.run(loop.arun(goal, state, **options))

    return play
