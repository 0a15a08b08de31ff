"""Appending to a file that is shared, torn, replaced or out of order."""

import errno
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grapharc.observe.trace import TailRecorder, TraceReadError, TraceRecorder, load_events
from tests.support.processes import linux, posix, run_python
from tests.support.traces import append, emit, line, steps, strict_json


def test_construction_makes_the_directory_and_not_the_file(tmp_path):
    recorder = TraceRecorder(str(tmp_path / "a" / "b" / "trace"))
    assert list(recorder.path.parent.iterdir()) == []


def test_a_deleted_file_is_created_again(recorder, path):
    emit(recorder, step=1)
    path.unlink()
    emit(recorder, step=2)
    assert steps(load_events(path)) == [2]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_rotated_file_is_left_alone(recorder, path, replaced):
    emit(recorder, step=1)
    rotated = path.rename(path.with_suffix(".1"))
    if replaced:
        path.touch()
    emit(recorder, step=2)
    assert (steps(load_events(rotated)), steps(load_events(path))) == ([1], [2])


def test_an_emptied_file_is_written_from_its_start(recorder, path):
    emit(recorder, step=1)
    path.write_bytes(b"")
    emit(recorder, step=2)
    assert strict_json(path.read_bytes())["step"] == 2


def test_path_may_be_reassigned(recorder, path):
    emit(recorder, step=1)
    recorder.path = path.with_name("next")
    emit(recorder, step=2)
    assert (steps(load_events(path)), steps(recorder.read_events())) == ([1], [2])


@pytest.mark.parametrize("same_recorder", [False, True])
def test_an_event_after_a_torn_line_starts_a_new_one(recorder, path, same_recorder):
    emit(recorder, step=1)
    append(path, b'{"ts": "to')
    emit(recorder if same_recorder else TraceRecorder(path), step=2)
    assert path.read_bytes().splitlines()[1] == b'{"ts": "to'
    assert steps(TailRecorder(path).read_events()) == [1, 2]
    with pytest.raises(TraceReadError, match="line 2 "):
        recorder.read_events()


def test_a_last_event_without_a_newline_survives(recorder, path):
    path.write_bytes(line(step=1).rstrip())
    emit(recorder, step=2)
    assert steps(recorder.read_events()) == [1, 2]


def test_no_event_is_lost_to_a_writer_that_keeps_tearing_lines(recorder, path):
    done = threading.Event()

    def tear():
        with path.open("ab", buffering=0) as file:
            while not done.is_set():
                file.write(b'{"torn')

    with ThreadPoolExecutor() as pool:
        pool.submit(tear)
        try:
            for step in range(20_000):
                emit(recorder, step=step)
        finally:
            done.set()
    assert steps(TailRecorder(path).read_events()) == list(range(20_000))


def test_a_subclass_may_append_under_the_lock(recorder, path):
    whole = line(step=2)
    emit(recorder, step=1)
    writer = threading.Thread(target=emit, args=[recorder], kwargs={"step": 3})
    with recorder._lock:
        append(path, whole[:10])
        writer.start()
        writer.join(0.05)
        append(path, whole[10:])
    writer.join()
    assert steps(recorder.read_events()) == [1, 2, 3]


def test_processes_with_threads_never_mix_lines(path):
    source = """
        import sys, threading
        from grapharc.observe.trace import TraceRecorder

        recorder = TraceRecorder(sys.argv[1])
        def work(name):
            for step in range(300):
                delta = {"text": ["x" * 1500] * (200 if step == 150 else step % 7)}
                recorder.event(run_id=name, graph="g", node="n", phase="end", step=step, state_delta=delta)
        for thread in range(3):
            threading.Thread(target=work, args=[f"{sys.argv[2]}.{thread}"]).start()
    """
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda process: run_python(source, path, process), range(3)))
    runs = {}
    for written in map(strict_json, path.read_bytes().splitlines()):
        runs.setdefault(written["run_id"], []).append(written["step"])
    assert list(runs.values()) == [list(range(300))] * 9


@posix
def test_a_child_forked_under_the_lock_writes_beside_its_parent(path):
    source = """
        import os, signal, sys
        from grapharc.observe.trace import TraceRecorder

        recorder = TraceRecorder(sys.argv[1])
        def write(name, count):
            for step in range(count):
                recorder.event(run_id=name, thread_id=name, graph="g", node="n", phase="end", step=step)
        write("before", 1)
        recorder._lock.acquire()
        if child := os.fork():
            recorder._lock.release()
            write("parent", 5000)
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        signal.alarm(30)
        os.closerange(3, 100)  # as a daemon does
        with open(sys.argv[1] + ".unrelated", "w"):
            write("the child", 5000)
        print(recorder.thread_summary("the child"))
    """
    assert run_python(source, path) == "(4999, 1)"
    assert steps(load_events(path, "parent")) == steps(load_events(path, "the child")) == list(range(5000))


@posix
def test_writing_resumes_after_a_write_that_was_cut_short(path):
    source = """
        import errno, resource, sys
        from grapharc.observe.trace import TraceRecorder

        recorder = TraceRecorder(sys.argv[1])
        def write(step):
            recorder.event(run_id="r", graph="g", node="n", phase="end", step=step)
        write(1)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (recorder.path.stat().st_size + 20, usual[1]))
        try:
            write(2)
        except OSError as error:
            print(errno.errorcode[error.errno], error.filename)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        write(3)
    """
    assert run_python(source, path) == f"EFBIG {path}"
    assert steps(TailRecorder(path).read_events()) == [1, 3]


def test_a_missing_directory_is_reported_and_can_be_mended(tmp_path):
    recorder = TraceRecorder(tmp_path / "gone" / "trace")
    recorder.path.parent.rmdir()
    with pytest.raises(FileNotFoundError) as raised:
        emit(recorder, step=1)
    assert raised.value.filename == str(recorder.path)
    recorder.path.parent.mkdir()
    emit(recorder, step=2)
    assert steps(recorder.read_events()) == [2]


@linux
def test_a_full_device_is_named_in_the_error():
    with pytest.raises(OSError, match="/dev/full") as raised:
        emit(TraceRecorder("/dev/full"))
    assert raised.value.errno == errno.ENOSPC


@posix
def test_a_pipe_without_a_reader_blocks_only_its_writer(recorder, path):
    os.mkfifo(path)
    writer = threading.Thread(target=emit, args=[recorder], daemon=True)
    writer.start()
    writer.join(0.05)
    assert writer.is_alive()
    assert recorder.thread_summary("t") == (0, 0)
    assert strict_json(path.read_bytes())["run_id"] == "r"
    writer.join()


@linux
def test_descriptors_are_few_and_go_with_their_recorders(tmp_path):
    def open_traces():
        targets = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
        return sum(target.startswith(str(tmp_path)) for target in targets)

    recorders = [TraceRecorder(tmp_path / str(number)) for number in range(100)]
    for step in (1, 2):
        for recorder in recorders:
            emit(recorder, step=step)
    assert open_traces() <= 32
    assert all(steps(each.read_events()) == [1, 2] for each in recorders)
    del recorders, recorder
    gc.collect()
    assert open_traces() == 0
