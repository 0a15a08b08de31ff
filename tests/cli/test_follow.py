"""`grapharc trace --follow`."""

import json
import signal
import subprocess
import sys
from codecs import BOM_UTF8

import pytest

from tests.support.processes import posix


def line(node, **more):
    fields = {"ts": "t", "run_id": "r", "thread_id": "t", "graph": "g", "phase": "end", "step": 1}
    return json.dumps(fields | {"node": node} | more).encode() + b"\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


@pytest.fixture
def following(text, path, monkeypatch):
    """Makes one change to the file whenever the command has nothing to read, and then presses Ctrl-C."""

    def run(changes, *options):
        def wait():
            if not changes:
                raise KeyboardInterrupt
            change = changes.pop(0)
            if isinstance(change, bytes):
                with path.open("ab") as file:
                    file.write(change)
            else:
                change()

        monkeypatch.setattr("grapharc.cli.follow._wait", wait)
        code, out, err = text("trace", path, "--follow", *options)
        assert code == 130
        return out.splitlines(), err

    return run


def nodes(lines):
    return [json.loads(one)["node"] for one in lines]


def test_it_waits_for_the_file_and_for_the_rest_of_a_line(following):
    torn = line("é").replace(b"\\u00e9", "é".encode()).replace(b"\n", b"\r\n")
    changes = [BOM_UTF8[:1], BOM_UTF8[1:] + line("a") + torn[:-5], torn[-5:], b"\n{bad\n", line("c"), b'{"ts']
    out, err = following(changes, "--json")
    assert nodes(out) == ["a", "é", "c"]
    assert [one.split()[:3] for one in err.splitlines()] == [
        ["waiting", "for", err.split()[2]],
        ["warning:", "skipped", "line"],
    ]
    assert "line 4 " in err


@posix
def test_it_goes_on_after_rotation_truncation_and_deletion(following, path):
    def rotate():
        with path.rename(path.with_suffix(".1")).open("ab") as old:
            old.write(line("late"))
        path.write_bytes(line("rotated"))

    path.write_bytes(line("a"))
    refilled = line("b") + line("c")
    changes = [rotate, lambda: path.write_bytes(refilled), lambda: path.write_bytes(b""), line("d")]
    out, err = following([*changes, path.unlink, line("e")], "--json")
    assert nodes(out) == ["a", "late", "rotated", "b", "c", "d", "e"]
    assert err.count("from the start") == 4


def test_it_filters_and_prints_as_the_plain_command_does(following, text, path):
    asked = line("a\x1b[2J\n", phase="interrupt", questions=[{"id": "q", "value": "pay?"}], actor="ada")
    changes = [asked, line("b", run_id="other"), line("c", thread_id="other")]
    out, _ = following(changes, "--run-id", "r", "--thread-id", "t")
    assert [" ".join(one.split()) for one in out] == [r"[ 1] a\x1b[2J\n interrupt question: 'pay?' by ada"]
    assert text("trace", path, "--run-id", "r", "--thread-id", "t")[1].splitlines() == out


def test_a_directory_is_refused(text, tmp_path):
    code, _, err = text("trace", tmp_path, "-f")
    assert (code, err.startswith("error: cannot follow")) == (2, True)


@posix
@pytest.mark.parametrize(("ending", "code"), [("Ctrl-C", 130), ("closed pipe", 141)])
def test_an_idle_command_ends_quietly(path, ending, code):
    path.write_bytes(line("a"))
    # A job in the background, as a test run may be, ignores Ctrl-C.
    script = (
        "import signal, sys; from grapharc.cli.main import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "trace", path, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert nodes([process.stdout.readline()]) == ["a"]
            process.send_signal(signal.SIGINT) if ending == "Ctrl-C" else process.stdout.close()
            assert (process.wait(30), process.stderr.read()) == (code, b"")
        finally:
            process.kill()
