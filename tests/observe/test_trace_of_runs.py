"""Nothing is lost from the trace of real runs, whatever happens to the process, the disk or the file."""

import asyncio
import errno
import random
import subprocess
import sys
import textwrap
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grapharc.observe.trace import TailRecorder, TraceReadError, TraceRecorder, load_events
from tests.support.processes import linux, posix, run_python
from tests.support.traced_graph import WHOLE_RUN, build, shape
from tests.support.traces import append, line, strict_json

PREAMBLE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.traced_graph import build
from grapharc.observe.trace import TraceRecorder
"""


def script(source):
    return PREAMBLE + textwrap.dedent(source)


@posix
@pytest.mark.parametrize("seed", range(2))
def test_kill_9_loses_no_event_that_was_reported_written(path, seed):
    source = """
        import itertools, os

        class Reporting(TraceRecorder):
            def event(self, **fields):
                super().event(**fields)
                os.write(1, "{run_id} {step} {phase}\\n".format(**fields).encode())

        graph = build(Reporting(sys.argv[1]), lambda: ["x" * 1500] * 20)
        for number in itertools.count():
            graph.invoke({}, run_id=f"r{number}", thread_id="t")
    """
    chance = random.Random(seed)
    with subprocess.Popen([sys.executable, "-c", script(source), path], stdout=subprocess.PIPE) as child:
        reports = [child.stdout.readline() for _ in range(chance.randrange(20, 200))]
        time.sleep(chance.uniform(0, 0.02))
        child.kill()
        reports += child.stdout.readlines()
    assert child.returncode == -9
    survivors = TailRecorder(path).read_events()
    assert set(reports) <= {f"{event.run_id} {event.step} {event.phase}\n".encode() for event in survivors}

    # A kill seldom lands inside a write, so make sure of a tear.
    append(path, line()[: chance.randrange(1, 40)])
    build(TraceRecorder(path)).invoke({}, run_id="next", thread_id="t")
    after = TailRecorder(path).read_events("next")
    assert shape(after) == WHOLE_RUN
    assert after[0].attempt == survivors[-1].attempt + 1
    with pytest.raises(TraceReadError) as raised:
        load_events(path)
    assert raised.value.line_number == len(survivors) + 1


def test_four_processes_with_threads_share_a_file(path):
    source = """
        import time
        from concurrent.futures import ThreadPoolExecutor

        trace = TraceRecorder(sys.argv[1])
        graph = build(trace, lambda: ["x" * 1500] * 8)
        # Imports take longer than the runs, which would otherwise hardly overlap.
        trace.path.with_name(f"ready-{sys.argv[2]}").touch()
        while len(list(trace.path.parent.glob("ready-*"))) < 4:
            time.sleep(0.005)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda run: graph.invoke({}, run_id=f"{sys.argv[2]}.{run}"), range(30)))
    """
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda process: run_python(script(source), path, process), range(4)))
    runs = {}
    for event in load_events(path):
        runs.setdefault(event.run_id, []).append(event)
    assert list(map(shape, runs.values())) == [WHOLE_RUN] * 120


@posix
def test_a_run_that_runs_out_of_room_says_so_and_the_next_one_works(path, engine):
    source = """
        import resource

        graph = build(TraceRecorder(sys.argv[1]))
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (800, usual[1]))
        try:
            graph.invoke({}, run_id="cut", thread_id="t")
        except OSError as error:
            print(error.errno, error.filename)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        graph.invoke({}, run_id="next", thread_id="t")
    """
    assert run_python(script(source), path) == f"{errno.EFBIG} {path}"
    assert shape(TailRecorder(path).read_events("next")) == WHOLE_RUN


@linux
def test_a_full_disk_fails_the_run_before_any_node(path, driver, engine):
    ran = []
    graph = build(TraceRecorder(path), lambda: ran.append(True))
    path.symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left on device") as raised:
        driver.invoke(graph, {}, thread_id="t")
    assert (raised.value.filename, ran) == (str(path), [])
    path.unlink()
    driver.invoke(graph, {}, thread_id="t")
    assert shape(load_events(path)) == WHOLE_RUN


def test_a_file_rotated_or_deleted_between_runs_is_picked_up(recorder, path, driver):
    graph = build(recorder)
    driver.invoke(graph, {}, thread_id="t")
    rotated = path.rename(path.with_suffix(".1"))
    driver.invoke(graph, {}, thread_id="t")
    assert shape(load_events(rotated)) == shape(load_events(path)) == WHOLE_RUN
    path.unlink()
    driver.invoke(graph, {}, thread_id="t")
    assert shape(load_events(path)) == WHOLE_RUN
    assert {event.attempt for event in load_events(path)} == {1}


@posix
def test_a_forked_child_runs_the_graph_beside_its_parent(path):
    source = """
        import os, signal

        graph = build(TraceRecorder(sys.argv[1]))
        graph.invoke({}, thread_id="before")
        child = os.fork()
        signal.alarm(30)
        for _ in range(30):
            graph.invoke({}, thread_id="parent" if child else "child")
        if child:
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    run_python(script(source), path)
    sizes = Counter((event.thread_id, event.attempt, event.run_id) for event in load_events(path))
    assert list(sizes.values()) == [WHOLE_RUN.total()] * 61
    assert [attempt for thread, attempt, _ in sizes if thread == "child"] == list(range(1, 31))


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


def odd_values():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(500):
        deep = [deep]
    return [float("nan"), "\ud800", cycle, 10**5000, Unprintable(), deep]


def test_no_value_fails_a_run_or_spoils_a_line(recorder, path, driver, engine):
    assert len(driver.invoke(build(recorder, odd_values), {})["made"]) == 3
    assert len([strict_json(text) for text in path.read_bytes().splitlines()]) == WHOLE_RUN.total()
    [[*flat, deep]] = recorder.read_events()[-1].state_delta["made"]
    assert flat == ["NaN", "\ufffd", ["<cycle>"], "<int of 16610 bits>", "<unrenderable Unprintable>"]
    assert "<too deep>" in str(deep)


def test_a_thread_goes_on_in_a_file_that_an_editor_saved(recorder, path):
    graph = build(recorder)
    graph.invoke({}, thread_id="t")
    first = recorder.read_events()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    graph.invoke({}, thread_id="t", run_id="second")
    second = recorder.read_events("second")
    assert recorder.read_events() == first + second
    assert (second[1].attempt, second[1].step) == (2, max(event.step for event in first) + 1)


@pytest.mark.parametrize("method", ["event", "record"])
def test_an_override_sees_every_event_of_a_run(path, driver, engine, method):
    seen = []

    def override(self, *event, **fields):
        seen.append(dict(*event, **fields))
        getattr(TraceRecorder, method)(self, *event, **fields)

    watching = type("Watching", (TraceRecorder,), {method: override})(path)
    driver.invoke(build(watching), {})
    with pytest.raises(ZeroDivisionError):
        driver.invoke(build(watching, lambda: 1 / 0, workers=1), {})
    written = Counter((event.run_id, event.step, event.phase) for event in load_events(path))
    assert Counter((event["run_id"], event["step"], event["phase"]) for event in seen) == written
    assert {phase for _, _, phase in written} == {"topology", "start", "end", "error"}


def test_the_event_loop_turns_while_a_large_file_is_scanned(recorder, path, run_async):
    path.write_bytes(line(thread_id="t", attempt=4) * 20_000)
    index = recorder._thread_index

    async def run():
        loop = asyncio.get_running_loop()

        class WaitsForTheLoop:
            lags = index.lags

            def summary(self, *arguments):
                turned = threading.Event()
                loop.call_soon_threadsafe(turned.set)
                assert turned.wait(30), "the scan holds up the event loop"
                return index.summary(*arguments)

        recorder._thread_index = WaitsForTheLoop()
        await build(recorder).ainvoke({}, thread_id="t", run_id="new")

    run_async(run())
    assert {event.attempt for event in recorder.read_events("new")} == {5}
