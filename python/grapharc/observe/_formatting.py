"""Replays and diffs as text for a terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from grapharc.observe._audit import is_edit
from grapharc.observe._event import TraceEvent
from grapharc.observe._replay import NodeExecution, ReplayedRun, in_order
from grapharc.observe._values import printable_lines

if TYPE_CHECKING:
    from grapharc.observe._diff import NodeDiff, RunDiff

_DETAIL = " " * 8


def format_replay(run: ReplayedRun, *, deltas: bool = True) -> str:
    """A line for each execution, with its error, its writes and its sub-events below it."""
    header = f"run {run.run_id} · graph {run.graph}"
    if run.thread_id and run.thread_id != run.run_id:
        header += f" · thread {run.thread_id}"
    if len(run.attempts) > 1:
        header += f" · attempts {run.attempts}"
    if run.actor is not None:
        header += f" · by {run.actor}"
    tree, body = list(_as_tree(run)), list[str]()
    depths = {id(execution): depth for execution, depth in tree}
    for each in in_order(run, (execution for execution, _ in tree)):
        if isinstance(each, TraceEvent):
            body += _audit_lines(each, deltas)
        else:
            body += ("    " * depths[id(each)] + line for line in _execution_lines(each, deltas))
    stopped = run.termination_reason or "not recorded"
    return printable_lines(
        [header, *body, f"  {len(run.path)} nodes · {run.tokens} tokens · stopped: {stopped}"]
    )


def _as_tree(run: ReplayedRun) -> Iterator[tuple[NodeExecution, int]]:
    """Each execution and its depth, with children after their own parent even if workers interleaved."""
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for position, parent in enumerate(run.parent_positions()):
        children[parent].append(position)
    stack = [(position, 0) for position in reversed(children[None])]
    while stack:
        position, depth = stack.pop()
        yield run.executions[position], depth
        stack += ((child, depth + 1) for child in reversed(children.get(position, ())))


def _execution_lines(execution: NodeExecution, deltas: bool) -> Iterator[str]:
    spent = "-" if execution.duration_ms is None else f"{execution.duration_ms:.1f}ms"
    if execution.tokens:
        spent += f", {execution.tokens} tok"
    yield f"  {execution.step:>3} {_mark(execution):<3} {execution.node} ({spent})"
    if execution.error:
        yield f"{_DETAIL}error: {execution.error}"
    if deltas:
        yield from _entry_lines("answer", execution.answers)
        yield from _entry_lines("question", execution.questions)
        yield from _write_lines(execution.state_delta)
    for event in execution.sub_events:
        yield f"{_DETAIL}· {event.phase} {event.node}" + (f": {event.error}" if event.error else "")


def _audit_lines(event: TraceEvent, deltas: bool) -> Iterator[str]:
    yield " ".join([f"      {event.phase}", *([event.node] if is_edit(event) else []), *audit_notes(event)])
    if event.error:
        yield f"{_DETAIL}error: {event.error}"
    if deltas:
        yield from _entry_lines("answer", event.answers or [])
        yield from _write_lines(event.state_delta or {})


def audit_notes(event: TraceEvent) -> Iterator[str]:
    """The short ones among the keys that tell of a call."""
    if event.outcome:
        yield event.outcome
    if event.next:
        yield f"(next: {', '.join(event.next)})"
    if event.goto:
        yield f"(goto: {', '.join(event.goto)})"
    if event.checkpoint_ns:
        yield f"in {event.checkpoint_ns}"
    if event.actor is not None:
        yield f"by {event.actor}"


def _entry_lines(label: str, entries: list[dict[str, Any]]) -> Iterator[str]:
    return (f"{_DETAIL}{label}: {entry.get('value')!r}" for entry in entries)


def _write_lines(delta: dict[str, Any]) -> Iterator[str]:
    return (f"{_DETAIL}{key} = {delta[key]!r}" for key in sorted(delta))


def _mark(execution: NodeExecution) -> str:
    if execution.ok:
        return "ok"
    if execution.interrupted:
        return "INT"
    return "ERR" if execution.completed else "..."


def format_diff(diff: RunDiff) -> str:
    """The summary, then a line for each change of path, of a node's writes and of the final state."""
    return printable_lines(
        [
            diff.summary(),
            *(f"  {op.op}: {op.a_nodes} -> {op.b_nodes}" for op in diff.path_ops if op.op != "equal"),
            *(f"  {pair.node}: {'; '.join(_node_changes(pair))}" for pair in diff.changed_nodes),
            *(f"  state {key}: {a!r} -> {b!r}" for key, (a, b) in diff.state_changes.items()),
        ]
    )


def _node_changes(pair: NodeDiff) -> Iterator[str]:
    if pair.changed_keys:
        yield f"changed {pair.changed_keys}"
    if pair.only_in_a_keys:
        yield f"only in A {pair.only_in_a_keys}"
    if pair.only_in_b_keys:
        yield f"only in B {pair.only_in_b_keys}"
    if pair.error_a != pair.error_b:
        yield f"error {pair.error_a!r} -> {pair.error_b!r}"
