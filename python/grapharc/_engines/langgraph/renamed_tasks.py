"""LangGraph knows a question by its task's place, which has changed if the task's node was renamed."""

from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command, Interrupt

from grapharc._errors import ThreadVersionError, quote
from grapharc._langgraph.checkpoints import INTERRUPT, RESUME, due_nodes, interrupt_id
from grapharc._savers.annex import read_annex


def with_current_ids(given: Any, saved: CheckpointTuple | None) -> Any:
    if saved is None or not (given is None or isinstance(given, Command)):
        return given
    writes = saved.pending_writes or []
    latest = {(task, channel): value for task, channel, value in writes}
    ids: dict[str, list[str]] = {}
    for task, kind, former in filter(None, (read_annex(channel, value) for _, channel, value in writes)):
        asked = latest.get((task, INTERRUPT), ()) if kind == "former" else ()
        slots = range(len(latest.get((task, RESUME), ())) + 1)
        # A task's namespace has its node's name, and only one of these is that.
        places = [f"{node}:{task}" for node in set(due_nodes(saved.checkpoint["channel_values"]))]
        for question in [asked] if isinstance(asked, Interrupt) else asked:
            own = {
                interrupt_id(place, slot): slot for place in (former["namespace"], *places) for slot in slots
            }
            if question.id not in own:
                raise ThreadVersionError(
                    f"thread {quote(saved.config['configurable']['thread_id'])} is paused within the renamed "
                    f"node {former['namespace'].partition(':')[0]!r}, where only the direct engine can go on"
                )
            ids[question.id] = [interrupt_id(place, own[question.id]) for place in places]
    if not (ids and given and isinstance(given.resume, dict)):
        return given
    return replace(
        given, resume={new: answer for old, answer in given.resume.items() for new in ids.get(old, [old])}
    )
