"""Which events of a run belong together. Every reader that counts tokens starts from here."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from grapharc.observe._audit import is_audit_event
from grapharc.observe.trace import TraceEvent

# Programs compare these two with literals, so `interrupt` is only in `ENDING_PHASES`.
NODE_PHASES = frozenset({"start", "end", "error"})
"""The start of an execution, and its success or failure."""
TERMINAL_PHASES = frozenset({"end", "error"})
"""The endings of an execution that a resume does not take up."""
ENDING_PHASES = TERMINAL_PHASES | {"interrupt"}
"""Every way in which an execution can end."""


@dataclass(slots=True)
class Visit:
    """The events of one execution of a node. `index` is the place of its ending, or else of its start."""

    first: TraceEvent
    index: int
    ending: TraceEvent | None = None
    sub_events: list[TraceEvent] = field(default_factory=list)
    parent: "Visit | None" = None
    running_children: int = 0


def pair_events(events: Iterable[TraceEvent]) -> tuple[list[Visit], list[TraceEvent]]:
    """A run's visits by first event, and its orphans: the work that belongs to no visit."""
    visits: list[Visit] = []
    orphans: list[TraceEvent] = []
    running = _Running()
    started: dict[object, Visit] = {}
    for index, event in enumerate(events):
        if event.phase == "start":
            visits.append(Visit(event, index, parent=_parent_of(event, started)))
            started[event.thread_id, event.attempt, event.step] = visits[-1]
            running.add(visits[-1])
        elif event.phase in ENDING_PHASES:
            if not running.end(event, index):
                visits.append(Visit(event, index, event))
        elif is_audit_event(event):
            continue
        # A visit's ending covers its sub-events' tokens, and no ending covers those of `late`.
        elif event.phase != "late" and (owner := running.owner_of(event)):
            owner.sub_events.append(event)
        else:
            orphans.append(event)
    return visits, orphans


def _parent_of(start: TraceEvent, started: dict[object, Visit]) -> Visit | None:
    step = start.state_delta.get("parent_step") if start.state_delta else None
    return started.get((start.thread_id, start.attempt, step)) if type(step) is int else None


def split_runs(events: Iterable[TraceEvent]) -> dict[str, list[TraceEvent]]:
    """The events of each run, by first appearance."""
    return _split(events, attrgetter("run_id"))


def split_graphs(events: Iterable[TraceEvent]) -> dict[str, list[TraceEvent]]:
    """The events of each graph, by first appearance."""
    return _split(events, attrgetter("graph"))


def _split(events: Iterable[TraceEvent], key: Callable[[TraceEvent], str]) -> dict[str, list[TraceEvent]]:
    groups: defaultdict[str, list[TraceEvent]] = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return dict(groups)


class _Running:
    """The visits that have started and not ended. Each operation takes amortised constant time."""

    def __init__(self) -> None:
        self._by_identity: dict[object, deque[Visit]] = {}
        # Those that are not waiting for a subgraph's node.
        self._working = 0
        # Stacks in start order. A visit that has ended is dropped once it is on top.
        self._all: list[Visit] = []
        self._by_node: defaultdict[str, list[Visit]] = defaultdict(list)

    def add(self, visit: Visit) -> None:
        self._by_identity.setdefault(identity_of(visit.first), deque()).append(visit)
        self._all.append(visit)
        self._by_node[visit.first.node].append(visit)
        self._working += 1
        if parent := visit.parent:
            # Code inside a subgraph knows its node by the name that it has there.
            self._by_node[visit.first.node.removeprefix(f"{parent.first.node}/")].append(visit)
            self._working -= _is_working(parent)
            parent.running_children += 1

    def end(self, ending: TraceEvent, index: int) -> bool:
        """Close the visit that `ending` belongs to. False if none has started."""
        identity = identity_of(ending)
        started = self._by_identity.get(identity)
        if not started:
            return False
        visit = started.popleft()
        if not started:
            del self._by_identity[identity]
        self._working -= _is_working(visit)
        visit.ending, visit.index = ending, index
        if parent := visit.parent:
            parent.running_children -= 1
            self._working += _is_working(parent)
        return True

    def owner_of(self, event: TraceEvent) -> Visit | None:
        if named := _latest_running(self._by_node[event.node.partition(":")[0]]):
            return named
        return _latest_running(self._all) if self._working == 1 else None


def _is_working(visit: Visit) -> bool:
    return visit.ending is None and not visit.running_children


def identity_of(event: TraceEvent) -> object:
    """What a start and its ending share. Steps restart in each round of a planner, and on each thread."""
    return event.graph, event.thread_id, event.node, event.step, event.attempt


def _latest_running(stack: list[Visit]) -> Visit | None:
    while stack and stack[-1].ending is not None:
        stack.pop()
    return stack[-1] if stack else None
