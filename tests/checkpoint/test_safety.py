"""A database that fails, or is not what it should be, gives a clear error and loses nothing."""

import gc
import multiprocessing
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc import Budget, BudgetExceeded, Command, interrupt
from grapharc.checkpoint import StoreError, StoreUnavailableError, open_saver
from grapharc.checkpoint._store import tables
from tests.support import saver_fixture
from tests.support.graphs import chain, fail
from tests.support.processes import posix, run_python
from tests.support.savers import chat_graph, on, put, sql, stored_bytes, talk, values_of
from tests.support.stored_values import SAMPLES, anatomy
from tests.support.waiting import wait_until


def cipher(key):
    return EncryptedSerializer.from_pycryptodome_aes(key=key * 16).cipher


def test_a_store_of_the_first_format_opens_whole(path, opened):
    shutil.copy(Path(__file__).parent / "fixtures/format_1.sqlite", path)
    stored = values_of(saver := opened(path), on("samples"))
    assert len(stored) == 16
    assert anatomy(stored) == anatomy({name: SAMPLES[name] for name in stored})
    graph = saver_fixture.build(saver)
    assert len(list(graph.get_state_history("paused"))) == 3
    assert graph.invoke(Command(resume="yes"), thread_id="paused") == saver_fixture.RESUMED


@pytest.fixture
def commits(monkeypatch):
    """For each that stores records or raises a revision, whether it is synced."""
    noted, save = [], tables.save_threads

    def noting(tx, threads):
        before = tx.execute("SELECT sum(revision) FROM grapharc_threads")
        save(tx, threads)
        if tx.execute("SELECT sum(revision) FROM grapharc_threads") != before:
            noted.append(tx.execute("PRAGMA synchronous") == [(2,)])

    monkeypatch.setattr(tables, "save_threads", noting)
    return noted


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("last", [lambda state: None, lambda state: interrupt("?"), fail(KeyError())])
def test_all_is_committed_and_synced_when_a_call_is_over(path, opened, driver, commits, durability, last):
    graph, reader = chain(lambda state: {"n": 1}, last).compile(opened(path)), opened(path)
    try:
        driver.invoke(graph, {}, thread_id="t", durability=durability)
    except KeyError:
        assert reader.show_thread("t").errors == ["KeyError()"]
    assert values_of(reader)["n"] == 1
    assert commits[-1] if durability == "async" else set(commits) == {True}
    assert reader.list_threads(status="running") == []


def test_a_run_whose_steps_are_all_committed_still_syncs(path, opened, commits):
    saver = opened(path)
    for _ in chain(lambda state: None, lambda state: None).compile(saver).stream({}, thread_id="t"):
        saver.get_tuple(on())
        assert set(commits) == {False}
    assert commits[-1]


def test_a_run_fails_if_its_last_sync_does(path, opened):
    saver = opened(path, timeout=0.05)
    stream = chain(lambda state: None).compile(saver).stream({}, thread_id="t")
    next(stream)
    saver.get_tuple(on())
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError):
            next(stream)


def test_a_question_is_synced_before_it_is_streamed(path, opened, commits):
    graph = chain(lambda state: interrupt("?")).compile(opened(path))
    assert [commits[-1] for chunk in graph.stream({}, thread_id="t") if "__interrupt__" in chunk] == [True]


def test_a_step_is_stored_while_the_next_one_runs(path, opened, driver):
    reader = opened(path)

    def look(state):
        wait_until(lambda: (thread := reader.show_thread("t")) and thread.next == ["b"])
        return {"n": 2}

    assert driver.invoke(chain(lambda state: None, look).compile(opened(path)), {}, thread_id="t")["n"] == 2


@pytest.mark.parametrize("content", ["text", "other tables", "stock saver", "newer format"])
def test_a_file_that_is_not_ours_is_left_as_it_is(path, content):
    if content == "text":
        path.write_text("not a database, but long enough to have a header\n" * 9)
    elif content == "other tables":
        sql(path, "CREATE TABLE notes (text)")
    elif content == "stock saver":
        with SqliteSaver.from_conn_string(str(path)) as stock:
            stock.setup()
    else:
        open_saver(path).close()
        sql(path, "UPDATE grapharc_store SET format = 2")
    before = path.read_bytes()
    reason = {"text": "not a database", "stock saver": "threads import", "newer format": "format 2.*newer"}
    with pytest.raises(StoreError, match=rf"threads\.db.*{reason.get(content, content)}"):
        open_saver(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_newer_format_on_postgres(postgres_url):
    open_saver(postgres_url).close()
    sql(postgres_url, "UPDATE grapharc_store SET format = 2")
    with pytest.raises(StoreError, match=r"format 2.*newer"):
        open_saver(postgres_url)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ("sqlite:///threads.db", ValueError, "not a URL that starts with sqlite://"),
        ("", ValueError, "empty string"),
        ("no/such/folder/threads.db", StoreError, "no/such/folder/threads.db: unable to open"),
        ("postgresql://me:hunter2@[oops", ValueError, "malformed"),
    ],
)
def test_a_bad_target(bad, error, message):
    with pytest.raises(error, match=message) as raised:
        open_saver(bad)
    assert "hunter2" not in str(raised.value)


def test_many_may_set_up_one_store_at_once(target, opened):
    barrier, savers = threading.Barrier(6), []
    threads = [
        threading.Thread(target=lambda: (barrier.wait(), savers.append(opened(target)))) for _ in range(6)
    ]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert len({saver.store_key for saver in savers}) == 1
    assert len(savers) == 6


def test_a_locked_file(path, opened, driver, engine):
    def lock(state):
        if not failed:
            other.execute("BEGIN IMMEDIATE")
        return {"n": 2}

    failed, graph = (
        [],
        chain(lambda state: {"n": 1}, lock).compile(opened(path, timeout=0.1), on_busy="reject"),
    )
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        with pytest.raises(StoreUnavailableError, match=r"threads\.db: database is locked") as raised:
            driver.invoke(graph, {}, thread_id="t", durability="sync")
        failed.append(raised.value)
        assert "resume the thread" in raised.value.__notes__[-1]
        with pytest.raises(StoreUnavailableError, match="locked"):
            driver.invoke(graph, {}, thread_id="another")
    assert driver.state(graph, "t").values["n"] == 1
    assert driver.invoke(graph, None, thread_id="t")["n"] == 2


def test_a_locked_file_does_not_outlast_max_seconds(path, opened, driver):
    graph = chain(lambda state: None).compile(opened(path, timeout=100))
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(BudgetExceeded):
            driver.invoke(graph, {}, thread_id="t", budget=Budget(max_seconds=0.05))
    assert driver.invoke(graph, {"n": 1}, thread_id="t", on_busy="reject")["n"] == 1


@posix
def test_a_full_disk(path):
    script = """
        import resource, signal, sys
        from grapharc.checkpoint import StoreUnavailableError, open_saver
        from tests.support.savers import chat_graph, talk

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with open_saver(sys.argv[1]) as saver:
            graph, acknowledged = chat_graph(saver, on_busy="reject"), 0
            resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
            try:
                while True:
                    acknowledged = len(talk(graph, 1)["messages"])
            except StoreUnavailableError as error:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
                print(0 < acknowledged <= len(talk(graph, 1)["messages"]) - 2, error)
    """
    assert run_python(script, path) == f"True cannot use {path}: disk I/O error"
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_server_that_crashes_and_comes_back(postgres_server, postgres_url, opened, driver):
    crashes = [postgres_server.stop]
    builder = chain(
        lambda state: {"n": 1}, lambda state: (crashes and crashes.pop()()) or None, lambda state: {"n": 3}
    )
    graph = builder.compile(opened(postgres_url, timeout=0.3), on_busy="reject")
    idle = chat_graph(opened(postgres_url))
    with pytest.raises(
        StoreUnavailableError, match=r"cannot use the database 'test_\d+' on 127\.0\.0\.1"
    ) as raised:
        driver.invoke(graph, {}, thread_id="t", durability="sync")
    assert postgres_url.split(":")[2].split("@")[0] not in str(raised.value)
    with pytest.raises(StoreUnavailableError, match="refused"):
        open_saver(postgres_url)
    postgres_server.start()
    assert len(talk(idle, 1, "other")["messages"]) == 2
    assert values_of(opened(postgres_url))["n"] == 1
    for _ in range(100):
        try:
            assert driver.invoke(graph, None, thread_id="t")["n"] == 3
            break
        except StoreUnavailableError:
            pass
    else:
        pytest.fail("the pool never reconnected")


def test_an_interrupt_within_a_commit_loses_nothing(path, opened, monkeypatch):
    graph, save = chat_graph(opened(path)), tables.save_threads

    def interrupted(tx, threads):
        save(tx, threads)
        if (
            any(thread.updated for thread in threads)
            and threading.current_thread() is threading.main_thread()
        ):
            monkeypatch.undo()
            raise KeyboardInterrupt

    monkeypatch.setattr("grapharc.checkpoint._store.committer.LINGER_SECONDS", 30)
    monkeypatch.setattr(tables, "save_threads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        talk(graph, 1)
    assert len(graph.get_state("t").values["messages"]) == len(values_of(opened(path))["messages"]) == 2


def test_a_stream_that_is_collected_within_a_transaction_does_not_hang(path, opened, monkeypatch):
    graph = chain(lambda state: None, lambda state: None).compile(opened(path))
    streams = [graph.stream({}, thread_id="dropped")]
    next(streams[0])
    find = tables.find_thread
    monkeypatch.setattr(tables, "find_thread", lambda *args: (streams.clear(), gc.collect(), find(*args))[-1])
    graph.get_state("other")
    assert graph.invoke(None, thread_id="dropped", on_busy="reject") == {"log": []}


def test_damage_to_any_row_is_an_error_and_never_another_value(path, opened):
    talk(chat_graph(opened(path)), 2)
    history, chance = list(opened(path).list(None)), random.Random(0)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for table in ("grapharc_records", "grapharc_blobs"):
            for row, data in connection.execute(f"SELECT rowid, data FROM {table}").fetchall():
                place = chance.randrange(len(data))
                flipped = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
                for stored in (flipped, chance.choice([data[:place], 7]), data):
                    connection.execute(f"UPDATE {table} SET data = ? WHERE rowid = ?", (stored, row))
                    if stored != data:
                        with (
                            open_saver(path) as saver,
                            pytest.raises(StoreError, match=r"'t' in .* is damaged"),
                        ):
                            list(saver.list(None))
        assert list(opened(path).list(None)) == history
        connection.execute("DELETE FROM grapharc_blobs WHERE rowid = 1")
    with pytest.raises(StoreError, match="a value is missing"):
        talk(chat_graph(opened(path)), 1)


def test_a_cipher_hides_values_and_metadata(target, opened):
    graph = chat_graph(saver := opened(target, cipher=cipher(b"a")))
    graph.invoke({"messages": [("user", "secret")]}, thread_id="t", config={"metadata": {"user": "secret"}})
    saver.prune(["t"])
    assert b"secret" not in stored_bytes(target)
    assert b"reply" not in stored_bytes(target)
    assert len(talk(chat_graph(opened(target, cipher=cipher(b"a"))), 1)["messages"]) == 4
    for wrong, reason in ((None, "needs its cipher"), (cipher(b"b"), "another cipher or key")):
        with pytest.raises(StoreError, match=reason):
            open_saver(target, cipher=wrong)


def test_a_closed_saver_says_so(target, driver):
    with open_saver(target) as saver:
        put(saver, n=1)
    for call in (lambda: put(saver, n=2), lambda: driver.invoke(chat_graph(saver), {}), saver.list_threads):
        with pytest.raises(StoreError, match="is closed"):
            call()


@posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_a_forked_child_may_use_its_parents_saver(target, opened):
    talk(graph := chat_graph(opened(target)), 1)
    children = [multiprocessing.get_context("fork").Process(target=talk, args=[graph, 5]) for _ in range(2)]
    for child in children:
        child.start()
    talk(graph, 5)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert len(talk(graph, 1)["messages"]) == 2 * 17


def test_a_server_syncs_every_commit_of_records(postgres_url, opened, monkeypatch):
    """It can lose an unsynced one and come back, while the run goes on to refer to its blobs."""
    settings, insert = [], tables.insert_records

    def noting(tx, rows):
        settings.extend(tx.execute("SHOW synchronous_commit") * bool(rows))
        insert(tx, rows)

    monkeypatch.setattr(tables, "insert_records", noting)
    saver = opened(postgres_url)
    for _ in chain(lambda state: None, lambda state: None).compile(saver).stream({}, thread_id="t"):
        saver.get_tuple(on())
    assert set(settings) == {("on",)}
