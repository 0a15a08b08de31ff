import json
import os
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

from grapharc.cli import progress
from grapharc.observe import reader
from tests.support.processes import posix, run_python
from tests.support.traces import FIXTURES, append, line, strict_json

LINEAR = FIXTURES / "linear.jsonl"
TRACE = Path("trace.jsonl")
COMMANDS = ["trace", "metrics", "viz", "replay", "diff", "report"]

every_command = pytest.mark.parametrize("command", COMMANDS)


def naming(command, run_id="r"):
    """The arguments that point a command at a run of `TRACE`."""
    run_ids = {"trace": ["--run-id", run_id], "diff": ["r", run_id]}.get(command, [run_id])
    return [command, str(TRACE), *run_ids]


@pytest.fixture(autouse=True)
def two_runs(scratch_project):
    TRACE.write_bytes(
        line(phase="start")
        + line(state_delta={"word": "é", "none": None}, tokens=7, duration_ms=1.5)
        + line(run_id="failed", phase="error", error="boom")
    )


@pytest.fixture
def as_json(text):
    def run(*arguments):
        code, out, err = text(*arguments, "--json")
        assert err == ""
        return code, strict_json(out)

    return run


def test_trace(text, as_json):
    assert text("trace", str(TRACE))[1].splitlines() == [
        "[  1] n                    start ",
        "[  1] n                    end    Δ{'word': 'é', 'none': None}",
        "[  1] n                    error  !boom",
    ]
    events = [json.loads(each) for each in LINEAR.read_bytes().splitlines()]
    assert as_json("trace", str(LINEAR))[1]["events"] == events


def test_metrics(text, as_json):
    _, document = as_json(*naming("metrics"))
    assert (document["tokens"], document["duration_ms"], document["per_node"]) == (7, 1.5, {"n": 1})
    lines = [f"{key}: {value}" for key, value in document.items()][2:]
    assert text("metrics", str(TRACE), "--no-color", "r")[1].splitlines() == lines


def test_viz_and_replay(text, as_json):
    diagram = 'flowchart TD\n  start((start)) --> n0["n"]'
    assert text(*naming("viz")) == (0, diagram + "\n", "")
    assert as_json(*naming("viz"))[1]["mermaid"] == diagram
    code, out, _ = text(*naming("replay", "failed"))
    assert (code, "ERR" in out, "boom" in out) == (0, True, True)
    assert as_json(*naming("replay"))[1]["result"]["executions"][0]["tokens"] == 7


def test_diff_exits_with_1_for_a_difference(text, as_json):
    assert text(*naming("diff"))[0] == 0
    code, out, _ = text(*naming("diff", "failed"))
    assert (code, out[:11]) == (1, "r != failed")
    code, document = as_json(*naming("diff", "failed"))
    assert (code, document["ok"], document["identical"]) == (1, True, False)


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("trace", "path run_id count events"),
        ("viz", "path run_id mermaid"),
        ("replay", "path run_id via result"),
        ("diff", "path run_a run_b via identical result"),
        ("report", "path run_id report"),
    ],
)
def test_json_keys(as_json, command, keys):
    assert list(as_json(*naming(command))[1]) == ["ok", "command", *keys.split()]


def test_report_takes_the_latest_run_by_default(as_json):
    assert as_json("report", str(TRACE), "-o", "pages/latest.html")[1]["run_id"] == "failed"
    assert "boom" in Path("pages/latest.html").read_text("utf-8")
    assert as_json(*naming("report"))[1]["report"] == "run.html"
    assert "boom" not in Path("run.html").read_text("utf-8")


def test_report_refuses_what_it_cannot_do(text):
    before = TRACE.read_bytes()
    assert text(*naming("report"), "-o", str(TRACE.resolve()))[0] == 2
    assert TRACE.read_bytes() == before
    assert text(*naming("report"), "-o", ".")[2].startswith("error: cannot write the report: .: ")
    TRACE.write_bytes(b"")
    assert text("report", str(TRACE)) == (1, "", f"error: no runs in {TRACE}\n")
    TRACE.write_bytes(b"no trace\n")
    assert text("report", str(TRACE))[2].endswith("line 1 is not a trace event\n")


@every_command
def test_a_file_that_is_missing_or_cannot_be_opened(text, as_json, command):
    TRACE.unlink()
    assert text(*naming(command)) == (2, "", f"error: no such trace file: {TRACE}\n")
    TRACE.mkdir()
    code, document = as_json(*naming(command))
    assert (code, document["error"].startswith(f"unreadable trace file: {TRACE}: ")) == (2, True)


@every_command
def test_bad_lines_are_refused_or_skipped_on_request(text, as_json, command):
    clean = text(*naming(command))[1]
    append(TRACE, b'{"ts": "\xc3\n' + line(run_id="later") + b'{"ts"')
    message = f"unreadable trace file: {TRACE}: line 4 is not a trace event"
    assert text(*naming(command)) == (2, "", f"error: {message}\n")
    assert as_json(*naming(command)) == (2, {"ok": False, "command": command, "error": message})

    warning = f"warning: skipped 2 bad lines of {TRACE}: lines 4, 6\n"
    assert text(*naming(command), "--skip-bad-lines") == (0, clean, warning)
    for run_id in ("r", "unknown"):
        _, document = as_json(*naming(command, run_id), "--skip-bad-lines")
        assert document["skipped_lines"] == {"count": 2, "first": [4, 6]}


@every_command
def test_an_unknown_run_lists_those_of_the_file(text, as_json, command):
    code, out, err = text(*naming(command, "unknown"))
    assert (code, out) == (0 if command == "trace" else 1, "")
    assert err.endswith("runs in the file, latest first:\n  failed\n  r\n")
    _, document = as_json(*naming(command, "unknown"))
    assert (document["runs"], document["more_runs"]) == (["failed", "r"], False)


@pytest.mark.parametrize("command", ["metrics", "viz", "replay", "diff"])
def test_an_omitted_run_lists_them_too(as_json, command):
    code, document = as_json(*naming(command)[:-1])
    assert (code, document["runs"]) == (2, ["failed", "r"])


@pytest.mark.parametrize("ending", [b"\n", b"\r\n\r\n", b"\r"])
@pytest.mark.parametrize("block_bytes", [1, 100, 4096])
def test_runs_are_listed_however_the_file_was_saved(as_json, monkeypatch, ending, block_bytes):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", block_bytes)
    lines = b"".join(line(run_id=run_id) for run_id in "abcbd")
    TRACE.write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", ending))
    assert as_json(*naming("metrics"))[1]["runs"] == list("dbca")


@pytest.mark.parametrize("runs", [2, 40_000])
def test_lists_are_short_and_take_little_memory(as_json, monkeypatch, runs):
    as_json(*naming("metrics"))
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 8192)
    TRACE.write_bytes(b"bad\n" * 30 + b"".join(line(run_id=str(n % runs)) for n in range(40_000)))
    tracemalloc.start()
    try:
        _, document = as_json(*naming("metrics"), "--skip-bad-lines")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < TRACE.stat().st_size / 4
    assert (document["runs"], document["more_runs"]) == ([str(n) for n in range(runs)][::-1][:20], runs > 20)
    assert document["skipped_lines"] == {"count": 30, "first": list(range(1, 21))}


@every_command
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_text_from_the_trace_cannot_steer_the_terminal(text, command, flags):
    evil = "\x1b[2J\x9b\x7f\u202e\r\nforged"
    fields = dict.fromkeys(["run_id", "graph", "node", "error"], evil)
    append(TRACE, line(**fields, state_delta={evil: evil, "termination_reason": evil}))
    append(TRACE, line(run_id="r") + line(**fields, phase="error", step=2))
    for arguments in (naming(command, evil), naming(command, "unknown")):
        _, out, err = text(*arguments, *flags)
        assert not re.search("[\x1b\x9b\x7f\u202e\r]|\nforged", out + err)


def test_json_keeps_odd_text_and_is_strict(as_json):
    TRACE.write_bytes(line(node="\x9b\u202e", state_delta={"x": [float("nan")]}, duration_ms=float("inf")))
    [event] = as_json(*naming("trace"))[1]["events"]
    assert (event["node"], event["state_delta"]) == ("\x9b\u202e", {"x": ["NaN"]})
    assert event["duration_ms"] == "Infinity"


def test_a_long_read_shows_progress_on_a_terminal_only(text, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert text(*naming("metrics"))[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.fullmatch(r"(\rreading the trace: 0 MB \(100%\))+\r +\r", text(*naming("metrics"))[2])
    assert text(*naming("metrics"), "--json")[2] == ""


def test_a_substitute_replay_module_is_honoured(text, as_json, monkeypatch):
    substitute = SimpleNamespace(
        replay_run=lambda trace, run_id: {"events": len(trace.read_events(run_id))},
        format_replay=lambda result: f"{result['events']} events",
        diff_trace=lambda trace, a, b: {},
    )
    monkeypatch.setitem(sys.modules, "grapharc.observe.replay", substitute)
    assert text(*naming("replay")) == (0, "2 events\n", "")
    assert as_json(*naming("diff"))[0] == 1
    monkeypatch.setitem(sys.modules, "grapharc.observe.replay", None)
    code, document = as_json(*naming("replay"))
    assert (code, "grapharc.observe.replay" in document["error"]) == (2, True)


def test_no_command_loads_a_graph_library():
    source = """
        import json, sys
        from grapharc.cli.main import main

        codes = {main(arguments) for arguments in json.loads(sys.argv[1])}
        print(codes, [name for name in sys.modules if name.startswith(("langgraph", "langchain"))])
    """
    assert run_python(source, json.dumps(list(map(naming, COMMANDS)))).endswith("{0} []")


@posix
def test_a_trace_may_come_from_a_pipe_and_the_reader_may_leave_early():
    command = [sys.executable, "-m", "grapharc", "trace", "/dev/stdin"]
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as closed:
        done = subprocess.run(command, input=line(), stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (141, b"")


@posix
@pytest.mark.parametrize("arguments", [["diff", "r", "r"], ["report"]])
def test_a_command_that_reads_twice_refuses_a_pipe(text, arguments):
    read_end, write_end = os.pipe()
    with open(write_end, "wb") as writer:
        writer.write(line())
    with open(read_end, "rb"):
        code, _, err = text(arguments[0], f"/dev/fd/{read_end}", *arguments[1:])
    assert (code, err.endswith("can be read only once\n")) == (2, True)
