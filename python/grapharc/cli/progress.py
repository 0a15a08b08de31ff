"""A line on the terminal that says how far a long read has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


@contextmanager
def reading(total_bytes: int, *, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the size of each read. The line is wiped at the end."""
    visible = wanted and sys.stderr.isatty()
    done, line, due = 0, "", monotonic() + _QUIET_SECONDS

    def advance(size: int) -> None:
        nonlocal done, line, due
        done += size
        if visible and monotonic() >= due:
            # A pipe has no size, and a live file outgrows its own.
            share = f" ({done / total_bytes:.0%})" if 0 < done <= total_bytes else ""
            line = f"reading the trace: {done / 1e6:,.0f} MB{share}".ljust(len(line))
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            due = monotonic() + _REDRAW_SECONDS

    try:
        yield advance
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
