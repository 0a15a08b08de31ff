"""A resume that had to wait is meant for the pause that its caller knew of, and for no later one."""

from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command

from grapharc._engines.direct import PendingWrites
from grapharc._errors import StaleResumeError, quote
from grapharc._langgraph.checkpoints import due_nodes, looks_like_interrupt_id
from grapharc._locks.acquisition import Acquisition


def bound_to_its_pause(
    given: Command[Any] | None, wait: Acquisition, now: CheckpointTuple | None, called_at: str
) -> Command[Any] | None:
    """`called_at` sorts among checkpoint ids as the time of the call."""
    if now is None:
        return given
    # The run that was cancelled may have had an answer, which this one then replaces.
    replaces = wait.on_busy == "cancel"
    before, after = _questions(wait.seen, replaces), _questions(now, replaces)
    still_open = {
        key for key, progress in after.items() if progress and before.get(key, progress) == progress
    }
    resume = given and given.resume

    if given and isinstance(resume, dict) and resume and all(map(looks_like_interrupt_id, resume)):
        if answers := {key: answer for key, answer in resume.items() if key in still_open}:
            return replace(given, resume=answers)
    elif resume is not None and resume != {} and (before or after):
        shown, too_late = _asked_by_rivals(wait)
        known = {key for key, progress in before.items() if progress} - too_late
        if still_open and (still_open == known or (len(known) < 2 and still_open <= shown)):
            return given
    elif not due_nodes(now.checkpoint["channel_values"]):
        if resume is None:
            return given
    elif _was_cut_short(wait) or (
        wait.seen and wait.seen.checkpoint["id"] == now.checkpoint["id"] < called_at
    ):
        return given
    raise StaleResumeError(
        f"thread {quote(wait.holder.thread_id)} went on while this resume waited for it, so the resume "
        "has answered nothing and run nothing; get_state() shows where the thread is now, "
        "and the input None goes on with a run that broke off"
    )


def _asked_by_rivals(wait: Acquisition) -> tuple[set[str], set[str]]:
    """What they had asked by the time of the call, and what was new after that but before the read."""
    shown, too_late = set(), set()
    for rival, (at_call, at_read) in wait.asked.items():
        shown.update(rival.asked[:at_call])
        too_late |= set(rival.asked[at_call:at_read]) - _questions(rival.start, False).keys()
    return shown, too_late - shown


def _was_cut_short(wait: Acquisition) -> bool:
    """Then the thread stands where a run broke off, and not at a pause."""
    return not (wait.has_waited_for_lease or any(one.has_paused or one.has_returned for one in wait.awaited))


def _questions(saved: CheckpointTuple | None, replaces: bool) -> dict[str, tuple[int, bool] | bool]:
    """Those of unfinished tasks, each with how far its task has come, or False if it has its answer."""
    found: dict[str, tuple[int, bool] | bool] = {}
    for task in PendingWrites(saved).tasks.values():
        passed_down = (task.questions or {}).get("passed_down", ())
        for question in () if task.outputs else task.interrupts:
            is_open = not (task.was_answered or question.id in passed_down)
            found[question.id] = replaces or (is_open and (len(task.answers), task.error is None))
    return found
