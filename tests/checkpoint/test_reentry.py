"""A signal handler, a finalizer or Ctrl-C may come at any point within the saver, and so may a fork."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from grapharc import Budget
from grapharc.checkpoint import StoreError, open_saver
from grapharc.checkpoint._store import tables
from tests.support.graphs import chain
from tests.support.processes import posix, run_python
from tests.support.savers import on, put, values_of


def at_call(position, intruder, work):
    """Calls `intruder` as the store's code enters or leaves its nth function. False if it has fewer."""
    seen, has_come = count(), []

    def watch(frame, event, _):
        names = [one.f_code.co_filename for one in (frame, frame.f_back) if one]
        is_in_store = any(f"{os.sep}_store{os.sep}" in name for name in names)
        if event in ("call", "c_return") and is_in_store and next(seen) == position:
            has_come.append(True)
            intruder()

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return bool(has_come)


def elsewhere(call, *args):
    """A hang is a failure, and does not hold up the interpreter's exit."""
    results = []
    thread = threading.Thread(target=lambda: results.append(call(*args)), daemon=True)
    thread.start()
    thread.join(20)
    [result] = results
    return result


def test_a_read_at_any_point_of_a_write_loses_nothing():
    saver = open_saver(":memory:")

    def read():
        with suppress(StoreError):
            saver.list_threads()

    def sweep():
        for number in count():
            has_come = at_call(number, read, lambda: put(saver, on(str(number)), box="x" * 200))  # noqa: B023
            assert values_of(saver, on(str(number))) == {"box": "x" * 200}
            if not has_come:
                break
        return number

    assert elsewhere(sweep) > 20
    saver.close()


def test_a_write_within_a_write_is_refused(path, opened, monkeypatch):
    saver, save = opened(path), tables.save_threads

    def intrude(*args):
        monkeypatch.undo()
        for call in (lambda: put(saver, on("inner")), lambda: chain(print).compile(saver).invoke({})):
            with pytest.raises(StoreError, match="from within"):
                call()
        refused.append(True)
        save(*args)

    refused = []
    monkeypatch.setattr(tables, "save_threads", intrude)
    put(saver, n=1)
    assert refused
    assert [thread.thread_id for thread in saver.list_threads()] == ["t"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_point_leaves_the_saver_free():
    def interrupt():
        raise KeyboardInterrupt

    saver = open_saver(":memory:")
    for number in count():
        try:
            if not at_call(number, interrupt, lambda: put(saver, n=0)):
                break
        except KeyboardInterrupt:
            # While the exception lives, so do all the frames that it came through.
            put(saver, on(str(number)), n=number)
            assert elsewhere(values_of, saver, on(str(number))) == {"n": number}
    assert number > 20
    saver.close()


@pytest.mark.parametrize(("budget", "durability"), [(None, "exit"), (Budget(max_seconds=600), "async")])
def test_a_stream_may_be_collected_at_any_point_of_a_write(budget, durability):
    saver = open_saver(":memory:")
    graph = chain(lambda state: {"n": 1}, lambda state: None).compile(saver)

    def sweep():
        for number in count():
            streams = [graph.stream({}, thread_id=str(number), budget=budget, durability=durability)]
            next(streams[0])
            has_come = at_call(number * 3, streams.clear, lambda: put(saver, on("other")))
            streams.clear()
            assert graph.invoke(None, thread_id=str(number), busy_timeout=10)["n"] == 1
            if not has_come:
                break
        return number

    assert elsewhere(sweep) > 5
    saver.close()


@posix
def test_a_forked_child_leaves_its_parents_lease_alone(path):
    script = f"""
import os, signal, threading
from grapharc.checkpoint import open_saver
from tests.support.graphs import chain

saver = open_saver({str(path)!r})
graph = chain(lambda state: None, lambda state: {{"n": 2}}).compile(saver)
stream = graph.stream({{}}, thread_id="t", durability="sync")
next(stream)
# As if the saver's thread were about to commit.
turn, is_taken, is_forked = saver._store.committer._turn, threading.Event(), threading.Event()
threading.Thread(target=lambda: (turn.acquire(), is_taken.set(), is_forked.wait(), turn.release())).start()
is_taken.wait()
if not os.fork():
    signal.alarm(50)
    stream.close()
    saver.close()
    os._exit(0)
is_forked.set()
assert os.wait()[1] == 0
print(saver.list_threads()[0].status, list(stream)[-1])
"""
    assert run_python(script) == "running {'b': {'n': 2}}"


def test_sync_calls_that_fill_the_default_executor_do_not_hold_up_the_holder(path, opened):
    graph = chain(lambda state: {"log": ["a"]}).compile(opened(path), busy_timeout=10)
    graph.invoke({}, thread_id="t")

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        edit = asyncio.create_task(graph.aupdate_state("t", {"n": 1}))
        await asyncio.sleep(0)
        return (await asyncio.gather(edit, asyncio.to_thread(graph.invoke, {}, thread_id="t")))[1]

    assert asyncio.run(main())["n"] == 1
