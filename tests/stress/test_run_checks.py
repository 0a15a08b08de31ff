"""Quick forms of the checks on runs. Each has a process of its own, for its signals, forks and counts."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import posix


@posix
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("stops", 18),
        ("timeouts", 48),
        ("kills", 4),
        ("run_leaks", 300),
        ("replicas", 150),
        ("replicas --postgres", 100),
        ("rows", 10_000),
    ],
)
def test_the_check_finds_no_fault(name, count):
    command = [sys.executable, "-m", *f"stress.{name}".split(), "--seed", "1", "--count", str(count)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(" 0 faults\n")
