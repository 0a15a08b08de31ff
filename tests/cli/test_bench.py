import json
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc.bench import services, streams, summary
from grapharc.bench.names import BASELINE, DIRECT, MODEL_ALONE, PLAIN_LANGGRAPH
from grapharc.bench.rows import SERVICES, SHORT_SUITE, STORED_LOOP, TINY_LOOP
from grapharc.bench.turns import Samples
from grapharc.bench.worker import Worker
from grapharc.bench.workloads import WORKLOADS, Job


def bench(*arguments, **options):
    command = [sys.executable, "-P", "-m", "grapharc", "bench", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def test_it_compares_engines_copiers_and_copy_time(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit('a file of the user was imported')")
    monkeypatch.setenv("GRAPHARC_ENGINE", "langgraph")
    done = bench("--only", "fan_out_200", "copy_dicts", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    graphs, copies, core, _ = (table.splitlines() for table in done.stdout.split("\n\n"))
    assert graphs[0].split()[-3:] == ["plain", "LangGraph", "gain"]
    assert [line[-1] for line in graphs[2:] + copies[2:] + core[2:]] == list("xx%%x")
    assert "deepcopy" in core[2]
    assert "200 workers, small dicts" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["json.py"]


def test_json_has_every_sample():
    (row,) = json.loads(bench("--only", "merge_lists", "--json").stdout)["rows"]
    assert {name: len(samples) for name, samples in row["seconds"].items()} == {"core": 9, "left fold": 9}
    assert row["gain"]["core"]["left fold"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "fan-out"], "no row is named 'fan-out'; the rows are fan_out_200, "),
        (["--baseline", "no/such/python"], "'no/such/python' is no program"),
        (["--baseline", sys.executable], "needs a Python that has grapharc 0.1.7"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, message):
    done = bench(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("row", SHORT_SUITE, ids=lambda row: row.id)
def test_every_row_gives_its_checked_result(row):
    worker = Worker(row.contenders[0])
    with worker._resources:
        worker.prepare(row.workload, row.loop)
        assert worker.time() > 0


# The event loop of each, and a size at which it is quick.
SMALL_SERVICES = {
    "stored_loop_memory": (None, {"turns": 3}),
    "stored_loop_sqlite": (None, {"turns": 3}),
    "long_thread": (None, {"turns": 3}),
    "approvals": (None, {"threads": 3}),
    "concurrent_threads": ("asyncio", {"threads": 3}),
    "callback_loop": (None, {"turns": 3}),
    "token_streams": ("asyncio", {"replies": 3}),
    "token_streams_sqlite": ("asyncio", {"replies": 3}),
}


@pytest.fixture
def small_service(monkeypatch):
    with ExitStack() as stack:

        def prepared(workload, contender):
            loop, size = SMALL_SERVICES[workload]
            table = services.WORKLOADS if workload in services.WORKLOADS else streams.WORKLOADS
            monkeypatch.setitem(table, workload, partial(table[workload], **size))
            monkeypatch.setenv("GRAPHARC_ENGINE", "langgraph" if contender == "langgraph" else "auto")
            worker = Worker(contender)
            stack.enter_context(worker._resources)
            worker.prepare(workload, loop)
            return worker

        yield prepared


@pytest.mark.parametrize("contender", SERVICES)
@pytest.mark.parametrize("workload", [*services.WORKLOADS, *streams.WORKLOADS])
def test_a_service_gives_its_checked_result_round_after_round(workload, contender, small_service):
    worker = small_service(workload, contender)
    assert worker.time() > 0
    assert worker.time() > 0


@pytest.mark.parametrize(
    "workload",
    ["stored_loop_sqlite", "long_thread", "approvals", "concurrent_threads", "token_streams_sqlite"],
)
def test_a_missing_checkpoint_is_a_wrong_result(workload, small_service, monkeypatch):
    def losing_inputs(setup):
        def set_up(saver):
            setup(saver)
            saver.conn.execute(
                "CREATE TRIGGER IF NOT EXISTS lose BEFORE INSERT ON checkpoints "
                "WHEN NEW.parent_checkpoint_id IS NULL BEGIN SELECT RAISE(IGNORE); END"
            )

        return set_up

    monkeypatch.setattr(SqliteSaver, "setup", losing_inputs(SqliteSaver.setup))
    with pytest.raises(SystemExit, match="gave a wrong result"):
        small_service(workload, PLAIN_LANGGRAPH).time()


def test_the_model_alone_gives_its_checked_tokens(small_service):
    assert small_service("token_streams", MODEL_ALONE).time() > 0


def test_a_row_without_the_baseline_leaves_its_columns_empty():
    seconds = {DIRECT: [1.0], PLAIN_LANGGRAPH: [2.0]}
    text = summary.as_text({TINY_LOOP: Samples(seconds | {BASELINE: [3.0]}), STORED_LOOP: Samples(seconds)})
    assert [line.split()[-1] for line in text.splitlines()[2:4]] == ["3.00x", "2.00x"]


def test_a_wrong_result_stops_the_worker(monkeypatch):
    monkeypatch.setitem(WORKLOADS, "wrong", lambda setting: Job(lambda: 1, lambda result: result == 2))
    worker = Worker("direct")
    with worker._resources, pytest.raises(SystemExit, match="direct gave a wrong result"):
        worker.prepare("wrong", None)
        worker.time()
