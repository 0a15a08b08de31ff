"""The trace that `plan`, `go` and `run` write, which a terminal also sees as it happens."""

import sys
import tempfile
from datetime import UTC, datetime
from os import urandom
from pathlib import Path
from typing import Any

from grapharc.cli.output import CommandError, harmless, one_line
from grapharc.observe.trace import TailRecorder, TraceRecorder

RUNS = Path(".grapharc", "runs")
TRACE_NAME = "trace.jsonl"

_MAX_LINE = 200


class RunTrace(TraceRecorder):
    """Touches no file until `create`, so that a command that cannot start leaves nothing behind."""

    def __init__(self, path: Path | None, run_id: str | None, *, as_json: bool) -> None:
        if path and run_id and path.is_file() and TailRecorder(path).read_events(run_id):
            raise CommandError(
                f"{path} already holds the run {run_id!r}; give another --run-id, or none",
                run_id=run_id,
                trace=str(path),
            )
        self._bind_to_file(path or new_trace_path())
        self.run_id = run_id or urandom(6).hex()
        self._may_move = path is None
        self._terminal = sys.stderr if not as_json and sys.stderr.isatty() else None

    def create(self, *, temporary: bool = False) -> None:
        """With no path given, `temporary` or a read-only project puts it in a temporary directory."""
        if temporary and self._may_move:
            self.path = Path(tempfile.mkdtemp(prefix="grapharc-run-"), TRACE_NAME)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.is_fifo():
                self.path.open("ab").close()
        except OSError as error:
            if temporary or not self._may_move:
                raise CommandError(f"cannot write the trace {self.path}: {error}") from error
            self.create(temporary=True)

    def event(self, **fields: Any) -> None:
        super().event(**fields)
        if self._terminal and (line := _progress_line(fields)):
            # One write, so that the lines of parallel nodes do not mix.
            self._terminal.write(harmless(one_line(line[:_MAX_LINE])) + "\n")
            self._terminal.flush()

    def announce(self, text: str) -> None:
        if self._terminal:
            print(harmless(text), file=self._terminal, flush=True)


def new_trace_path() -> Path:
    return RUNS / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{urandom(3).hex()}" / TRACE_NAME


def _progress_line(event: dict[str, Any]) -> str | None:
    node, error, delta = event["node"], event.get("error"), event.get("state_delta") or {}
    match event["phase"]:
        case "plan":
            return f"  no proposal: {error}" if error else f"  proposed {delta.get('nodes')} node(s)"
        case "admission":
            return f"  {delta.get('status')}" + (f": {error}" if error else "")
        case "start":
            return f"    {node} started"
        case "end":
            return f"    {node} done in {event.get('duration_ms') or 0:.0f} ms"
        case "error":
            return f"    {node} failed: {error}"
        case "round":
            return f"round {delta.get('round')}: {'executed' if delta.get('executed') else 'not executed'}"
    return None
