"""The events that tell of a call on a thread, and not of any work that was done in it."""

from collections.abc import Iterable

from grapharc.observe._event import TraceEvent

RUN_START, RUN_END, EDIT, ANSWER = "run_start", "run_end", "edit", "answer"


def is_audit_event(event: TraceEvent) -> bool:
    """A program may use these phases for work of its own, but not with step 0, which no work has."""
    return event.step == 0 and event.phase in (RUN_START, RUN_END, EDIT, ANSWER)


def is_edit(event: TraceEvent) -> bool:
    return event.step == 0 and event.phase == EDIT


def is_outside_run(event: TraceEvent) -> bool:
    """An `update_state` has the id of the run whose checkpoint it edits, but may come days after it."""
    return event.attempt == 0 and is_edit(event)


def during_run(events: Iterable[TraceEvent]) -> list[TraceEvent]:
    return [event for event in events if not is_outside_run(event)]
