"""`thread_summary`, which tells a resumed thread where its numbering stands."""

from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grapharc.observe.trace import TraceRecorder
from tests.support.traces import append, emit, line

FILLER = line(thread_id="filler") * 5000


def test_highest_step_and_attempt_of_each_thread(recorder, path):
    assert recorder.thread_summary("a") == (0, 0)
    emit(recorder, thread_id="a", step=5, attempt=1)
    emit(recorder, thread_id="b", step=9, attempt=4)
    emit(recorder, step=99)
    assert recorder.thread_summary("a") == (5, 1)
    append(path, line(thread_id="a", step=2, attempt=3, phase="anything"))
    assert [recorder.thread_summary(name) for name in ("a", "b", "c", None)] == [
        (5, 3),
        (9, 4),
        (0, 0),
        (0, 0),
    ]


@pytest.mark.parametrize("thread_id", ['é"\n', "\ud800", "x" * 3000], ids=["escaped", "surrogate", "long"])
def test_an_id_is_found_however_it_had_to_be_written(recorder, thread_id):
    emit(recorder, thread_id=thread_id, step=4)
    assert recorder.thread_summary(thread_id) == (4, 1)


def test_a_last_line_counts_once_it_is_finished(recorder, path):
    path.write_bytes(line(thread_id="t", step=7).rstrip())
    assert recorder.thread_summary("t") == (0, 0)
    append(path, b"\n")
    assert recorder.thread_summary("t") == (7, 1)


def test_lines_of_no_use_are_skipped(recorder, path):
    useless = [b"[1]\n", b"\xff\n", b"\n", line(thread_id="t", step=99)[:-2] + b"\n", line(thread_id=["t"])]
    useless += [line(thread_id="t", step=step) for step in ("many", None, 99.5, float("nan"))]
    path.write_bytes(
        BOM_UTF8 + line(thread_id="t", step="3") + b"".join(useless) + line(thread_id="t", attempt=2.0)
    )
    assert recorder.thread_summary("t") == (3, 2)


def test_a_line_longer_than_a_read(recorder, path):
    path.write_bytes(FILLER + line(thread_id="t", step=6, error="x" * 1_000_000) + FILLER)
    assert recorder.thread_summary("t") == (6, 1)


@pytest.mark.parametrize("lines", [0, 1, 2, 50])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_replaced_file_is_scanned_afresh(recorder, path, deleted, lines):
    path.write_bytes(line(thread_id="old", step=9) * 2)
    assert recorder.thread_summary("old") == (9, 1)
    if deleted:
        path.unlink()
    if lines:
        path.write_bytes(line(thread_id="new", step=4) * lines)
    elif not deleted:
        path.write_bytes(b"")
    assert recorder.thread_summary("old") == (0, 0)
    assert recorder.thread_summary("new") == ((4, 1) if lines else (0, 0))


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs the kernel's count of bytes read")
def test_the_file_is_read_about_once(recorder, path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    path.write_bytes(FILLER)
    before = bytes_read()
    for step in range(1, 51):
        emit(recorder, thread_id="t", step=step)
        assert recorder.thread_summary("t") == (step, 1)
    assert bytes_read() - before < 1.5 * len(FILLER)


def test_threads_may_write_and_ask_at_once(recorder):
    def count_up(name):
        for _ in range(200):
            emit(recorder, thread_id=name, step=recorder.thread_summary(name)[0] + 1)
        return recorder.thread_summary(name)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(count_up, "abcd")) == [(200, 1)] * 4


def test_may_block_while_much_is_unread(recorder, path):
    assert not recorder.summary_may_block()
    emit(recorder)
    assert not recorder.summary_may_block()
    append(path, FILLER)
    assert recorder.summary_may_block()
    recorder.thread_summary("t")
    assert not recorder.summary_may_block()
    path.write_bytes(FILLER)
    assert recorder.summary_may_block()


def test_an_override_may_always_block(path):
    class Remote(TraceRecorder):
        def thread_summary(self, thread_id):
            return 0, 0

    assert Remote(path).summary_may_block()
