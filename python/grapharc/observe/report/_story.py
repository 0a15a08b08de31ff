"""What happened on a thread, run by run: inputs, questions, answers, edits, and who made each call."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from grapharc.observe._audit import RUN_END, RUN_START, is_audit_event, is_edit, is_outside_run
from grapharc.observe.replay import ReplayedRun
from grapharc.observe.trace import TraceEvent

Json = dict[str, Any]

# Values travel as text, because JavaScript would round large integers and reorder keys.
as_json = json.JSONEncoder(ensure_ascii=False, default=repr).encode

_MAX_PATH_SHOWN = 40


def story_of(runs: Sequence[ReplayedRun]) -> list[Json]:
    """The entries in order of time. There are none for a lone run that the rest of the page tells all of."""
    questions: dict[str, str] = {}
    parts = [list(_entries(run, questions)) for run in runs]
    entries = [entry for part in parts for entry in part]
    if len(runs) == 1 and not any("actor" in entry or entry["kind"] not in _PLAIN for entry in entries):
        return []
    # An edit of an old checkpoint is filed under that checkpoint's run.
    return sorted(entries, key=lambda entry: entry.pop("order"))


_PLAIN = ("run", "ran", "failed")


def _entries(run: ReplayedRun, questions: dict[str, str]) -> Iterator[Json]:
    """`questions` has those of the earlier runs by their ids, and gets this run's."""
    # Several calls may share a run id. Each begins with its topology.
    calls: set[object] = set()
    began, ran = "", list[TraceEvent]()
    # A subgraph's question or answer is on the events of its parents too.
    told: set[object] = set()
    innermost = {
        (event.attempt, str(answer.get("id"))): event.node
        for event in run.events
        for answer in event.answers or ()
    }

    def entry(event: TraceEvent, kind: str, **fields: Any) -> Json:
        order = event.ts if is_outside_run(event) else began
        fields |= {"kind": kind, "at": event.ts, "order": order, "run": event.run_id}
        return {key: value for key, value in fields.items() if value is not None}

    for event in run.events:
        found: list[Json] = []
        call = event.thread_id, event.attempt
        if (event.phase == "topology" and call not in calls) or not (calls or is_outside_run(event)):
            calls.add(call)
            if ran:
                yield entry(ran[0], "ran", text=_path(ran))
            began, ran, told = event.ts, [], set()
            yield entry(event, "run", actor=event.actor, text=event.graph)
        for question in event.questions or ():
            if (key := str(question.get("id"))) not in told:
                told.add(key)
                questions[key] = as_json(question.get("value"))
                found.append(entry(event, "asked", node=event.node, value=questions[key]))
        for answer in event.answers or ():
            if ("answer", key := str(answer.get("id"))) not in told:
                told.add(("answer", key))
                node = innermost[event.attempt, key] if event.phase == "start" else None
                given = {"value": as_json(answer.get("value")), "question": questions.get(key)}
                found.append(entry(event, "answered", node=node, actor=event.actor, **given))
        if event.phase == "error":
            found.append(entry(event, "failed", node=event.node, error=event.error))
        elif is_audit_event(event):
            found += (entry(event, kind, **fields) for kind, fields in _of_call(event))
        if found and ran:
            yield entry(ran[0], "ran", text=_path(ran))
            ran = []
        yield from found
        if event.phase == "end":
            ran.append(event)
    if ran:
        yield entry(ran[0], "ran", text=_path(ran))


def _of_call(event: TraceEvent) -> Iterator[tuple[str, Json]]:
    writes = [(key, as_json(value)) for key, value in (event.state_delta or {}).items()] or None
    goto = f"go to {', '.join(event.goto)}" if event.goto else None
    if is_edit(event):
        notes = [goto, event.checkpoint_ns and f"in the subgraph {event.checkpoint_ns}"]
        text = " · ".join(filter(None, notes)) or None
        yield "edited", {"node": event.node, "actor": event.actor, "writes": writes, "text": text}
    elif event.phase == RUN_START and (writes or goto):
        yield "input", {"writes": writes, "text": goto}
    elif event.phase == RUN_END:
        text = f"next: {', '.join(event.next)}" if event.next else None
        yield "ended", {"outcome": event.outcome, "text": text, "error": event.error}


def _path(endings: list[TraceEvent]) -> str:
    counts = [(node, len(list(same))) for node, same in groupby(event.node for event in endings)]
    shown = [node if count == 1 else f"{node} ×{count}" for node, count in counts[:_MAX_PATH_SHOWN]]  # noqa: RUF001
    if rest := sum(count for _, count in counts[_MAX_PATH_SHOWN:]):
        shown.append(f"{rest} more")
    return " → ".join(shown)
