"""Writing and reading a trace, through the API and the command line that both products have."""

import json
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from grapharc.bench.workloads import Job, Setting, nested_dict
from grapharc.observe.metrics import summarize
from grapharc.observe.trace import TraceRecorder

NODES = 50
TOKENS_PER_NODE = 120
LARGE_FILE_BYTES = 200_000_000


def _events(run_id: str) -> Iterator[dict[str, Any]]:
    """A run whose nodes each write a record and a paragraph."""
    for step in range(1, NODES + 1):
        node = {"run_id": run_id, "thread_id": run_id, "attempt": 1, "graph": "bench", "node": f"n{step % 5}"}
        delta = {"item": nested_dict(step), "answer": "A sentence of a model's answer. " * 12}
        spent = {"duration_ms": 1.25, "tokens": TOKENS_PER_NODE}
        yield {**node, "phase": "start", "step": step}
        yield {**node, "phase": "end", "step": step, "state_delta": delta, **spent}


def _write_runs(path: Path, size: int) -> str:
    """Fill `path` with runs, by neither product's writer. Gives the id of the middle one."""
    stamp = {"ts": "2026-03-04T05:06:07.089+00:00"}
    run = "".join(json.dumps(stamp | event) + "\n" for event in _events("run-000000"))
    count = size // len(run) + 1
    with path.open("w") as file:
        file.writelines(run.replace("run-000000", f"run-{number:06}") for number in range(count))
    return f"run-{count // 2:06}"


def _is_summary(metrics: dict[str, Any], run_id: str) -> bool:
    expected = {
        "run_id": run_id,
        "events": 2 * NODES,
        "nodes_executed": NODES,
        "tokens": NODES * TOKENS_PER_NODE,
    }
    return expected.items() <= metrics.items()


def write_events(setting: Setting) -> Job:
    recorder = TraceRecorder(setting.scratch / "trace.jsonl")
    events = [event for number in range(100) for event in _events(f"run-{number}")]

    def run() -> None:
        for event in events:
            recorder.event(**event)

    def check(_: None) -> bool:
        written = [json.loads(line) for line in recorder.path.read_bytes().splitlines()]
        recorder.path.unlink()
        return all(event.pop("ts") for event in written) and written == events

    return Job(run, check)


def summarize_large_file(setting: Setting) -> Job:
    path = setting.scratch / "trace.jsonl"
    run_id = _write_runs(path, LARGE_FILE_BYTES)
    return Job(
        lambda: summarize(TraceRecorder(path), run_id), lambda metrics: _is_summary(dict(metrics), run_id)
    )


def metrics_command(setting: Setting) -> Job:
    path = setting.scratch / "trace.jsonl"
    run_id = _write_runs(path, 100_000)
    command = [str(Path(sysconfig.get_path("scripts"), "grapharc")), "metrics", str(path), run_id, "--json"]
    return Job(
        lambda: subprocess.check_output(command), lambda output: _is_summary(json.loads(output), run_id)
    )


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "write_events": write_events,
    "summarize": summarize_large_file,
    "metrics_command": metrics_command,
}
