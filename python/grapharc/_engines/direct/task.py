"""One node's turn in one step."""

from collections.abc import Collection, Sequence
from typing import Any

from grapharc._engines.direct.plan import PlanNode
from grapharc._graph.routes import Route
from grapharc._langgraph.checkpoints import PULL, PUSH, call_path, path_text, task_path, task_triggers


class Task:
    __slots__ = (
        "attempt",
        "busy",
        "caller",
        "chain_run",
        "counters",
        "given",
        "has_outcome",
        "id",
        "is_cached",
        "is_restored",
        "node",
        "number",
        "position",
        "preview",
        "pushed",
        "routes",
        "timeout",
        "unshared",
        "update",
    )

    # For a call of a `@task`, its place among its caller's calls.
    number: int

    def __init__(self, node: PlanNode, given: Any, position: int | None, unshared: bool = False) -> None:
        self.node = node
        self.given = given
        # Its place among the step's `Send`s, if it is one.
        self.position = position
        self.unshared = unshared
        self.update: dict[str, Any] | None = None
        self.routes: Sequence[Route] = ()
        # What the body wrote through its config, ahead of its update.
        self.pushed: Sequence[tuple[str, Any]] = ()
        # Whether the node is through, whatever becomes of its branches, and whether both were stored already.
        self.has_outcome = self.is_restored = False
        # Whether its writes and routes came from the cache.
        self.is_cached = False
        # The state with this task's writes alone, as its branches saw it.
        self.preview: dict[str, Any] | None = None
        self.timeout: Any = None
        # Its number, and when the first began, if the task may be retried as a whole.
        self.attempt: tuple[int, float] | None = None
        # What its config's scratchpad is made from.
        self.counters: Any = None
        # The task that called it, if it is a `@task`.
        self.caller: Task | None = None
        # The innermost run that callback handlers have been told of.
        self.chain_run: Any = None
        self.id: str | None = None
        # Who is running, for a deadline that has to give up on the thread.
        self.busy: str | None = None

    @property
    def path(self) -> tuple[Any, ...]:
        if self.caller is not None:
            return call_path(self.caller.path, self.number)
        return task_path(self.node.name, self.position)

    @property
    def path_text(self) -> str:
        return self.node.path_text if self.position is None and self.caller is None else path_text(self.path)

    @property
    def triggers(self) -> tuple[str, ...]:
        is_pushed = self.position is not None or self.caller is not None
        return task_triggers(self.node.name, 0) if is_pushed else self.node.triggers

    @property
    def address(self) -> str:
        """What its id is made from, besides its checkpoint and its name."""
        if self.caller is not None:
            return f"{PUSH}{self.caller.path_text}{self.number}"
        return PULL + "".join(self.node.triggers) if self.position is None else f"{PUSH}{self.position}"

    def writes(self) -> list[tuple[str, Any]]:
        return [*self.pushed, *(self.update or {}).items()]

    def without(self, fields: Collection[str]) -> "Task":
        """A stand-in that has made only the writes to other fields."""
        rest = Task(self.node, None, self.position)
        rest.update = self.update and {name: one for name, one in self.update.items() if name not in fields}
        if self.pushed:
            rest.pushed = [write for write in self.pushed if write[0] not in fields]
        return rest
