import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path_factory.mktemp("dask")))

    def run(example, *arguments, engine="auto"):
        done = subprocess.run(
            [sys.executable, "-W", "error", EXAMPLES / example, *arguments],
            cwd=tmp_path,
            env={**os.environ, "GRAPHARC_ENGINE": engine, "TMPDIR": str(tmp_path), "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        assert list(tmp_path.iterdir()) == []
        return done

    return run


def test_the_reviewer_resumes_without_asking_a_model_twice(run):
    done = run("review_with_subagents.py")
    assert done.stderr == ""
    assert done.stdout.splitlines() == [
        "crashed: the checker went away during db.py",
        "auth.py: the token never expires",
        "cache.py: entries are never evicted",
        "db.py: the query is built from user input",
        "model calls: 3",
    ]


@pytest.mark.parametrize(
    ("answer", "outcome", "refunded"),
    [("yes", "A-17 is refunded", ["A-17"]), ("no", "the refund was declined", [])],
)
def test_the_agent_refunds_once_and_only_with_approval(run, tmp_path_factory, answer, outcome, refunded):
    database = tmp_path_factory.mktemp("desk") / "threads.db"
    assert run("agent_with_approval.py", "ask", database, engine="direct").stdout == "paused: Refund A-17?\n"
    assert run("agent_with_approval.py", "answer", database, answer, engine="direct").stdout.splitlines() == [
        "human: Where is order A-17?",
        "tool: A-17 was lost in the post",
        f"tool: {outcome}",
        "ai: Your request has been dealt with.",
        f"refunded: {refunded}",
    ]


@pytest.mark.parametrize("engine", ["direct", "langgraph"])
def test_the_map_reduce_loses_only_the_corrupt_documents(run, engine):
    done = run("flaky_map_reduce.py", engine=engine)
    totals, *skipped, retries = done.stdout.splitlines()
    assert totals == "totals: {'billing': 1000, 'delivery': 996}"
    assert skipped == [f"document {number}: corrupt" for number in (499, 999, 1499, 1999)]
    # A busy machine may time out more attempts than the one that hangs.
    assert int(retries.removeprefix("retries: ")) >= 201
    assert "2000/2000" in done.stderr


def test_the_census_is_counted_on_a_cluster_and_approved_by_another_process(run, postgres_url):
    example = "cluster_with_postgres.py"
    assert run(example, postgres_url, "count").stdout == "paused: Publish 17984 primes below 200000?\n"
    assert run(example, postgres_url, "approve").stdout == "published: 17984\n"
