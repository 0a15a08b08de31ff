"""Child processes, and marks for the tests that need a kind of operating system."""

import os
import subprocess
import sys
import textwrap

import pytest

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files, signals or processes")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or /dev/full")


def lacks_program(reason):
    """Skips the test, unless this is CI, where every test must run."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def run_python(source, *arguments):
    """The output of a script that needs a process to itself."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, f"exit {done.returncode}: {done.stderr}"
    return done.stdout.strip()
