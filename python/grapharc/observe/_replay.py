"""A run rebuilt from its events. Nothing is executed."""

import operator
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from grapharc import _core
from grapharc._errors import GraphARCError
from grapharc._names import public_module
from grapharc._redaction.marker import MASK
from grapharc.observe._audit import RUN_END, RUN_START, during_run, is_audit_event, is_edit, is_outside_run
from grapharc.observe._pairing import ENDING_PHASES, Visit, pair_events
from grapharc.observe._values import OVERWRITE_KEY, SERIES_KEY, known_total, termination_reason, unix_nanos
from grapharc.observe.trace import TraceEvent, TraceRecorder, load_events

Source = TraceRecorder | str | os.PathLike[str]
Reducer = Callable[[Any, Any], Any]


@public_module("grapharc.observe.replay")
class ReplayError(GraphARCError):
    """The trace has no such run or thread, or two runs cannot be compared."""


@public_module("grapharc.observe.replay")
class NodeExecution(BaseModel):
    """One execution of a node. `index` is the place of its ending, or else its start, in the run's events."""

    # Every user of a trace imports this module, and few of them replay.
    model_config = ConfigDict(defer_build=True)

    node: str
    step: int
    attempt: int
    index: int
    started_at: str
    ended_at: str | None = None
    duration_ms: float | None = None
    tokens: int = 0
    cost_usd: float | None = None
    state_delta: dict[str, Any] = Field(default_factory=dict)
    error: str | None = None
    ok: bool = False
    completed: bool = False
    sub_events: list[TraceEvent] = Field(default_factory=list)
    interrupted: bool = Field(default=False, exclude_if=operator.not_)
    # For a node of a subgraph, the step of the execution that ran the subgraph.
    parent_step: int | None = Field(default=None, exclude_if=lambda step: step is None)
    # What it asked if it was interrupted, and what it was resumed with. Each has an `id` and a `value`.
    questions: list[dict[str, Any]] = Field(default_factory=list, exclude_if=operator.not_)
    answers: list[dict[str, Any]] = Field(default_factory=list, exclude_if=operator.not_)

    @property
    def failed(self) -> bool:
        """Whether it ended in an error. One that was interrupted, or still runs, has not."""
        return self.completed and not self.ok and not self.interrupted

    @property
    def sub_tokens(self) -> int:
        """The tokens of the sub-events, which `tokens` already includes."""
        return sum(event.tokens or 0 for event in self.sub_events)


@public_module("grapharc.observe.replay")
class ReplayedRun(BaseModel):
    """A run's executions in start order, and the events that belong to none of them."""

    model_config = ConfigDict(defer_build=True)

    run_id: str
    graph: str
    thread_id: str | None = None
    attempts: list[int] = Field(default_factory=list)
    executions: list[NodeExecution] = Field(default_factory=list)
    orphan_sub_events: list[TraceEvent] = Field(default_factory=list)
    events: list[TraceEvent] = Field(default_factory=list)

    @property
    def path(self) -> list[str]:
        """The nodes that reached an ending of any kind."""
        return [execution.node for execution in self.executions if execution.completed]

    @property
    def tokens(self) -> int:
        """Those of its executions and its orphans."""
        in_nodes = sum(execution.tokens for execution in self.executions)
        return in_nodes + sum(event.tokens or 0 for event in self.orphan_sub_events)

    @property
    def node_ms(self) -> float:
        """The time of the orphans, and of the executions that did not fail. A child's is in its parent's."""
        durations = [each.duration_ms for each in _outermost(self.executions) if each.ok or each.interrupted]
        durations += [event.duration_ms for event in self.orphan_sub_events]
        return known_total(durations, 2) or 0.0

    @property
    def wall_ms(self) -> float | None:
        """From the earliest timestamp to the latest, if there are two."""
        times = [time for event in during_run(self.events) if (time := unix_nanos(event.ts)) is not None]
        return round((max(times) - min(times)) / 1e6, 2) if len(times) > 1 else None

    @property
    def recorded_cost_usd(self) -> float | None:
        """The cost that is on the trace, or `None` if there is none."""
        costs = [execution.cost_usd for execution in self.executions]
        return known_total(costs + [event.cost_usd for event in self.orphan_sub_events], 6)

    @property
    def errors(self) -> list[NodeExecution]:
        """The executions that failed."""
        return [execution for execution in self.executions if execution.error is not None]

    @property
    def termination_reason(self) -> str | None:
        """The last value that a node wrote to a field of that name."""
        return termination_reason(each.state_delta for each in reversed(_outermost(self.executions)))

    @property
    def actor(self) -> str | None:
        """Who started the run, if the call named anyone."""
        return next((event.actor for event in during_run(self.events) if event.actor is not None), None)

    @property
    def outcome(self) -> str | None:
        """How an audited run ended. It is `None` while the run goes on, and if its process was killed."""
        bounds = (each for each in reversed(self.events) if each.phase in (RUN_START, RUN_END))
        return next((event.outcome for event in bounds), None)

    @property
    def edits(self) -> list[TraceEvent]:
        """The edit in the run's `Command`, and each `update_state` of a checkpoint that the run wrote."""
        return list(filter(is_edit, self.events))

    def parent_positions(self) -> list[int | None]:
        """For each of `executions`, the position of the one that ran it as part of a subgraph."""
        latest: dict[object, int] = {}
        positions: list[int | None] = []
        for position, each in enumerate(self.executions):
            thread = self.events[each.index].thread_id if 0 <= each.index < len(self.events) else None
            positions.append(latest.get((thread, each.attempt, each.parent_step)))
            latest[thread, each.attempt, each.step] = position
        return positions

    def ending_of(self, execution: NodeExecution) -> TraceEvent | None:
        """The event that ended `execution`, which also names its graph, thread and model."""
        # A run built by hand need not carry its events.
        if not 0 <= execution.index < len(self.events):
            return None
        event = self.events[execution.index]
        return event if event.phase in ENDING_PHASES and event.node == execution.node else None

    def replay_state(
        self, *, upto: int | None = None, reducers: Mapping[str, Reducer] | None = None
    ) -> dict[str, Any]:
        """What `executions[:upto]` wrote, and the edits before the next execution. The input is left out."""
        writes: defaultdict[str, list[Any]] = defaultdict(list)
        for delta in self._deltas(len(self.executions[:upto])):
            for key, value in delta.items():
                if _is_marked(value, OVERWRITE_KEY):
                    writes[key] = [value[OVERWRITE_KEY]]
                elif _is_marked(value, SERIES_KEY) and isinstance(value[SERIES_KEY], list):
                    writes[key] += value[SERIES_KEY] or [value]
                else:
                    writes[key].append(value)
        return {key: _fold(values, (reducers or {}).get(key)) for key, values in writes.items()}

    def _deltas(self, count: int) -> Iterator[dict[str, Any]]:
        for each in in_order(self, self.executions):
            if isinstance(each, TraceEvent):
                if is_edit(each) and each.state_delta and not each.checkpoint_ns:
                    yield each.state_delta
            elif (count := count - 1) < 0:
                return
            elif each.ok and each.parent_step is None:
                yield each.state_delta


def in_order(run: ReplayedRun, executions: Iterable[NodeExecution]) -> Iterator[NodeExecution | TraceEvent]:
    """The executions, with each of the run's audit events before the first that ended after it."""
    audit = deque((index, event) for index, event in enumerate(run.events) if is_audit_event(event))
    for execution in executions:
        while audit and audit[0][0] < execution.index:
            yield audit.popleft()[1]
        yield execution
    yield from (event for _, event in audit)


def _is_marked(value: object, key: str) -> bool:
    return isinstance(value, dict) and len(value) == 1 and key in value


def _outermost(executions: list[NodeExecution]) -> list[NodeExecution]:
    """A subgraph has a state of its own, and what comes back from it is its parent's write."""
    return [execution for execution in executions if execution.parent_step is None]


def _fold(values: list[Any], reducer: Reducer | None) -> Any:
    if reducer is None:
        return values[-1]
    # No reducer can merge a write that the trace withholds.
    if MASK in values:
        return MASK
    # Adding one list at a time would copy the result once for each worker.
    if reducer is operator.add and all(type(value) is list for value in values):
        return list(chain.from_iterable(values))
    # A reducer that works in place must not edit the run.
    return reduce(reducer, map(_core.deepcopy, values))


def replay(source: Source, run_id: str) -> ReplayedRun:
    """Rebuild one run. Raises `ReplayError` if the trace has no event of it."""
    return replay_events(run_id, events_of(source, run_id))


def replay_thread(source: Source, thread_id: str) -> list[ReplayedRun]:
    """Rebuild, whole, each run that has an event on the thread.

    An edit of a checkpoint that no traced run wrote goes with the run before it, or else with the first.
    """
    return runs_on_thread(load_events(source), thread_id)


def runs_on_thread(events: list[TraceEvent], thread_id: str) -> list[ReplayedRun]:
    on_thread = [event for event in events if event.thread_id == thread_id]
    run_ids = [event.run_id for event in during_run(on_thread) or on_thread[:1]]
    runs: dict[str, list[TraceEvent]] = {run_id: [] for run_id in run_ids}
    latest = run_ids[0] if run_ids else ""
    for event in events:
        if event.run_id in runs:
            runs[event.run_id].append(event)
            if event.thread_id == thread_id and not is_outside_run(event):
                latest = event.run_id
        elif event.thread_id == thread_id:
            runs[latest].append(event)
    return [replay_events(*run) for run in runs.items()]


def events_of(source: Source, run_id: str) -> list[TraceEvent]:
    """The events of a run that must exist."""
    return _required(run_id, load_events(source, run_id))


def replay_events(run_id: str, events: list[TraceEvent]) -> ReplayedRun:
    """Rebuild a run from its events, for a caller that has read them already."""
    visits, orphans = pair_events(_required(run_id, events))
    return ReplayedRun(
        run_id=run_id,
        graph=events[0].graph,
        thread_id=events[0].thread_id,
        attempts=sorted({event.attempt for event in during_run(events)}),
        executions=[_execution(visit) for visit in visits],
        orphan_sub_events=orphans,
        events=events,
    )


def as_run(source: Source | ReplayedRun, run_id: str | None) -> ReplayedRun:
    if isinstance(source, ReplayedRun):
        return source
    if run_id is None:
        raise TypeError("a recorder or a path needs a run_id; only a ReplayedRun stands alone")
    return replay(source, run_id)


def _required(run_id: str, events: list[TraceEvent]) -> list[TraceEvent]:
    if not events:
        raise ReplayError(f"no events for run_id {run_id!r}")
    return events


def _execution(visit: Visit) -> NodeExecution:
    first, ending = visit.first, visit.ending
    outcome: dict[str, Any] = {}
    if ending is not None:
        outcome = {
            "ended_at": ending.ts,
            "duration_ms": ending.duration_ms,
            "tokens": ending.tokens or 0,
            "cost_usd": ending.cost_usd,
            "state_delta": ending.state_delta or {},
            "error": ending.error,
            "ok": ending.phase == "end",
            "completed": True,
            "interrupted": ending.phase == "interrupt",
            "questions": ending.questions or [],
        }
    return NodeExecution(
        node=first.node,
        step=first.step,
        attempt=first.attempt,
        index=visit.index,
        started_at=first.ts,
        sub_events=visit.sub_events,
        parent_step=visit.parent.first.step if visit.parent else None,
        answers=first.answers or [],
        **outcome,
    )
