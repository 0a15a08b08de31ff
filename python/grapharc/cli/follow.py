"""`grapharc trace --follow`: prints each event of a trace as it is written."""

import select
import sys
import time
from collections.abc import Callable
from pathlib import Path

from grapharc.cli.output import CommandError, one_line, tell
from grapharc.observe._follow import follow
from grapharc.observe.trace import TraceEvent, TraceReadError

_POLL_SECONDS = 0.1
_STDOUT = 1


def print_as_written(
    path: Path, run_id: str | None, thread_id: str | None, show: Callable[[TraceEvent], None]
) -> None:
    """A bad line is reported and passed over, since the lines to come are what is waited for."""

    def skip(error: TraceReadError) -> None:
        tell([one_line(f"warning: skipped line {error.line_number} of {path}, which is no event")])

    try:
        for event in follow(
            path, run_id, wait=_wait, on_bad_line=skip, on_note=lambda note: tell([one_line(note)])
        ):
            if thread_id in (None, event.thread_id):
                show(event)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"cannot follow the trace file: {path}: {error.strerror or error}") from error


def _wait() -> None:
    """Ends the command if the output's reader has gone, even if no event comes that would show it."""
    if sys.platform == "win32" or sys.stdout is not sys.__stdout__:
        time.sleep(_POLL_SECONDS)
        return
    output = select.poll()
    output.register(_STDOUT, select.POLLERR)
    for _, happened in output.poll(_POLL_SECONDS * 1000):
        if happened & (select.POLLERR | select.POLLHUP):
            raise BrokenPipeError
        # On macOS, a terminal cannot be polled.
        time.sleep(_POLL_SECONDS)
