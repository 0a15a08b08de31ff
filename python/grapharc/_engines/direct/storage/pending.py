"""What tasks have stored since a checkpoint was made."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import END
from langgraph.types import Interrupt, Send

from grapharc._engines.direct.plan import ExecutionPlan, PlanNode
from grapharc._graph.routes import Route, as_send
from grapharc._langgraph.checkpoints import (
    ERROR,
    INTERRUPT,
    NO_WRITES,
    NULL_TASK_ID,
    RESUME,
    TASKS,
    Write,
    edge_channel,
    edge_target,
)
from grapharc._savers.annex import read_annex


class SavedTask:
    interrupts: tuple[Interrupt, ...] = ()
    # As the saver gives it back, which is mostly its `repr`.
    error: Any = None
    # Whether it was run with an answer to its last question, as far as its `INTERRUPT` write shows.
    was_answered = False
    # Its annexes.
    questions: dict[str, Any] | None = None
    unrouted: list[Write] | None = None
    former: dict[str, str] | None = None

    def __init__(self) -> None:
        self.outputs: list[Write] = []
        self.answers: list[Any] = []

    def lacks_routing(self, node: PlanNode) -> bool:
        """LangGraph stores a node's writes when its router fails, and would then take it for finished."""
        if not (self.error is not None and node.branches):
            return False
        routes = [
            channel for channel, _ in self.outputs if channel in (TASKS, NO_WRITES) or edge_target(channel)
        ]
        return len(routes) <= len(set(node.successors))


class PendingWrites:
    def __init__(self, saved: CheckpointTuple | None) -> None:
        self.tasks: dict[str, SavedTask] = defaultdict(SavedTask)
        # Those of the callers' commands.
        self.commands: list[Write] = []
        # LangGraph stores an answer that names no question here, and leaves it there once it is used.
        self.unaddressed_answer: Any = None
        for task_id, channel, value in (saved and saved.pending_writes) or ():
            if found := read_annex(channel, value):
                setattr(self.tasks[found[0]], found[1], found[2])
            elif str(task_id) != NULL_TASK_ID:
                _note(self.tasks[str(task_id)], channel, value)
            elif channel == RESUME:
                self.unaddressed_answer = value
            else:
                self.commands.append((channel, value))

    def has_asked(self, ids: Collection[str]) -> bool:
        return any(question.id in ids for task in self.tasks.values() for question in task.interrupts)

    def forget_answers(self) -> None:
        self.unaddressed_answer = None
        for task in self.tasks.values():
            task.answers, task.interrupts, task.questions = [], (), None


def _note(task: SavedTask, channel: str, value: Any) -> None:
    if channel == INTERRUPT:
        task.was_answered = isinstance(value, Interrupt)
        task.interrupts = (value,) if task.was_answered else tuple(value)
    elif channel == RESUME:
        task.answers = value if isinstance(value, list) else [value]
    elif channel == ERROR:
        task.error = value
    else:
        task.outputs.append((channel, value))


def route_writes(plan: ExecutionPlan, routes: Iterable[Route], mark: Any = None) -> list[Write]:
    return [
        (edge_channel(route), mark) if isinstance(route, str) else (TASKS, plan.encode(TASKS, as_send(route)))
        for route in routes
        if route != END
    ]


def split_writes(plan: ExecutionPlan, writes: Iterable[Write]) -> tuple[list[Write], list[Route]]:
    """The writes to fields, and the routes. What today's graph has no place for is left out."""
    fields: list[Write] = []
    routes: list[Route] = []
    for channel, value in writes:
        if channel in plan.channels:
            fields.append((channel, plan.decode(channel, value)))
        elif channel == TASKS:
            if isinstance(value, Send) and value.node in plan.nodes:
                routes.append(plan.decode(TASKS, value))
        elif (target := edge_target(channel)) is not None and target in plan.nodes:
            routes.append(target)
    return fields, routes
