"""A trace as the commands read it: with progress, command errors, and an account of skipped lines."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from grapharc.cli import progress
from grapharc.cli.output import Answer, CommandError, one_line
from grapharc.observe._replay import ReplayedRun, runs_on_thread
from grapharc.observe.reader import latest_run_ids, refuse, scan, scan_thread
from grapharc.observe.trace import TailRecorder, TraceEvent, TraceReadError

_MAX_LISTED = 20
_MAX_ID_SHOWN = 200

_Outcome = TypeVar("_Outcome", bound=Answer | CommandError)


class TraceFile(TailRecorder):
    def __init__(self, path: str, *, skip_bad_lines: bool, show_progress: bool) -> None:
        super().__init__(path)
        with self._errors_translated():
            mode = self.path.stat().st_mode
        self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)
        self._skip_bad_lines = skip_bad_lines
        self._show_progress = show_progress
        self._skipped_count = 0
        self._first_skipped: list[int] = []
        self._last_skipped = 0
        self._was_read = False
        self.lacked_a_run = False

    def read_events(self, run_id: str | None = None) -> list[TraceEvent]:
        if self._is_stream and self._was_read:
            raise CommandError(f"save the trace to a file: {self.path} can be read only once")
        self._was_read = True
        with self._reading() as advance:
            events = list(scan(self.path, run_id, self._skip if self._skip_bad_lines else refuse, advance))
        self.lacked_a_run |= not events
        return events

    def thread_of(self, run: ReplayedRun) -> list[ReplayedRun]:
        """All runs on the run's thread, or none if they cannot be had."""
        return [] if self._is_stream or run.thread_id is None else self.runs_on(run.thread_id)

    def runs_on(self, thread_id: str) -> list[ReplayedRun]:
        if self._is_stream:
            return runs_on_thread(self.read_events(), thread_id)
        with self._reading() as advance:
            return runs_on_thread(scan_thread(self.path, thread_id, advance), thread_id)

    def latest_runs(self, limit: int) -> list[str]:
        if self._is_stream:
            raise CommandError(f"give a run id: {self.path} can be read only once")
        with self._reading() as advance:
            run_ids = latest_run_ids(self.path, limit, advance)
        if not run_ids:
            # Tells a file that is no trace from an empty one.
            self.read_events()
        return run_ids

    def with_runs(self, outcome: _Outcome) -> _Outcome:
        """Add the runs that the file has, for someone who named none of them."""
        if self._is_stream:
            return outcome
        run_ids = self.latest_runs(_MAX_LISTED + 1)
        listed = run_ids[:_MAX_LISTED]
        more = len(run_ids) > _MAX_LISTED
        outcome.data |= {"runs": listed, "more_runs": more}
        outcome.notes += [
            "runs in the file, latest first:" if listed else "the file has no runs",
            *(f"  {one_line(run_id[:_MAX_ID_SHOWN])}" for run_id in listed),
            *(["  and earlier ones"] if more else []),
        ]
        return outcome

    def note_skipped_lines(self, outcome: Answer | CommandError) -> None:
        count, first = self._skipped_count, self._first_skipped
        if self._skip_bad_lines:
            outcome.data["skipped_lines"] = {"count": count, "first": first}
        if count:
            numbers = ", ".join(map(str, first)) + (", ..." if count > len(first) else "")
            lines = "line" if count == 1 else "lines"
            outcome.notes.append(f"warning: skipped {count} bad {lines} of {self.path}: {lines} {numbers}")

    def _skip(self, error: TraceReadError) -> None:
        # A command may read the file more than once.
        if error.line_number > self._last_skipped:
            self._last_skipped = error.line_number
            self._skipped_count += 1
            if len(self._first_skipped) < _MAX_LISTED:
                self._first_skipped.append(error.line_number)

    @contextmanager
    def _reading(self) -> Iterator[Callable[[int], None]]:
        with (
            self._errors_translated(),
            progress.reading(self.path.stat().st_size, wanted=self._show_progress) as advance,
        ):
            yield advance

    @contextmanager
    def _errors_translated(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            raise CommandError(f"no such trace file: {self.path}") from error
        except OSError as error:
            raise CommandError(f"unreadable trace file: {self.path}: {error.strerror or error}") from error
        except TraceReadError as error:
            raise CommandError(str(error)) from error
