"""A run rebuilt from its events. Nothing is executed."""

import operator
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import chain
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from grapharc import _core
from grapharc._errors import GraphARCError
from grapharc._names import public_module
from grapharc._redaction.marker import MASK
from grapharc.observe._pairing import ENDING_PHASES, Visit, pair_events, split_runs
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
        times = [time for event in self.events if (time := unix_nanos(event.ts)) is not None]
        return round((max(times) - min(times)) / 1e6, 2) if len(times) > 1 else None

    @property
    def recorded_cost_usd(self) -> float | None:
        costs = [execution.cost_usd for execution in self.executions]
        return known_total(costs + [event.cost_usd for event in self.orphan_sub_events], 6)

    @property
    def errors(self) -> list[NodeExecution]:
        return [execution for execution in self.executions if execution.error is not None]

    @property
    def termination_reason(self) -> str | None:
        return termination_reason(each.state_delta for each in reversed(_outermost(self.executions)))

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
        """What `executions[:upto]` wrote. The run's input is not traced, so it is not part of this."""
        writes: defaultdict[str, list[Any]] = defaultdict(list)
        for execution in _outermost(self.executions[:upto]):
            if execution.ok:
                for key, value in execution.state_delta.items():
                    if _is_marked(value, OVERWRITE_KEY):
                        writes[key] = [value[OVERWRITE_KEY]]
                    elif _is_marked(value, SERIES_KEY) and isinstance(value[SERIES_KEY], list):
                        writes[key] += value[SERIES_KEY] or [value]
                    else:
                        writes[key].append(value)
        return {key: _fold(values, (reducers or {}).get(key)) for key, values in writes.items()}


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
    """Rebuild, whole, each run that has an event on the thread."""
    events = load_events(source)
    runs = split_runs(events)
    on_thread = dict.fromkeys(event.run_id for event in events if event.thread_id == thread_id)
    return [replay_events(run_id, runs[run_id]) for run_id in on_thread]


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
        attempts=sorted({event.attempt for event in events}),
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
        }
    return NodeExecution(
        node=first.node,
        step=first.step,
        attempt=first.attempt,
        index=visit.index,
        started_at=first.ts,
        sub_events=visit.sub_events,
        parent_step=visit.parent.first.step if visit.parent else None,
        **outcome,
    )
