"""What a call brings to a stored thread, on the trace: its answers, and the edit in its `Command`."""

from collections.abc import Callable, Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from grapharc._langgraph.checkpoints import ERROR, INTERRUPT, RESUME, looks_like_interrupt_id
from grapharc._langgraph.config import current_task_id

# As the trace has them: each with an `id` and a `value`.
Entries = list[dict[str, Any]]


def questions_in(raised: object) -> Entries:
    """Those of a `GraphInterrupt` with this argument, which may have been raised by hand."""
    items = raised if isinstance(raised, list | tuple) else ()
    return [{"id": one.id, "value": one.value} for one in items if isinstance(one, Interrupt)]


def names_questions(resume: object) -> bool:
    return isinstance(resume, dict) and all(map(looks_like_interrupt_id, resume))


class Resumption:
    """Hands each answer to the `start` of the task that asked for it, once.

    Both engines store a task's questions under its id, and those of its subgraphs and `@task` calls too.
    """

    def __init__(
        self,
        named: Mapping[str, Any],
        unaddressed: Any,
        write_edit: Callable[[], None] | None = None,
        *,
        is_own: bool,
    ) -> None:
        """Answers that are not the run's own were given to a graph that it is a subgraph of."""
        self._named = dict(named)
        # At most one. A list, so that only one thread can take it.
        self._unaddressed = [] if unaddressed is None else [unaddressed]
        self._is_own = is_own
        self._has_loaded = False
        self._write_edit = write_edit
        self._edits: list[Callable[[], None]] = []
        self._asked_by_task: dict[str, list[str]] = {}
        self._open: set[str] = set()

    def note_loaded(self, saved: CheckpointTuple | None) -> None:
        """The first checkpoint that an engine loads is the one that it goes on from."""
        if self._has_loaded:
            return
        self._has_loaded = True
        finished = set()
        for task, channel, value in (saved and saved.pending_writes) or ():
            if channel == INTERRUPT:
                asked = questions_in([value] if isinstance(value, Interrupt) else value)
                self._asked_by_task[str(task)] = [question["id"] for question in asked]
            elif channel not in (RESUME, ERROR):
                finished.add(str(task))
        self._open = {
            question for task, ids in self._asked_by_task.items() if task not in finished for question in ids
        }
        if saved is not None and self._write_edit is not None:
            self._edits.append(self._write_edit)
            # An engine may refuse a bare answer to several questions, and the edit with it.
            if not (self._unaddressed and len(self._open) > 1):
                self._write_edits()

    def _write_edits(self) -> None:
        for write in _taken(self._edits):
            write()

    def take_answers(self) -> Entries:
        """Those for the task that is starting in the current context."""
        self._write_edits()
        if not (self._unaddressed or (self._named and self._asked_by_task)):
            return []
        asked = self._asked_by_task.pop(current_task_id(), [])
        if named := [question for question in asked if question in self._named]:
            self._open.difference_update(named)
            return [{"id": question, "value": self._named[question]} for question in named]
        if asked or (self._is_own and not self._open):
            # With no question open, it goes to the first that is asked.
            return [{"id": asked[0] if asked else None, "value": one} for one in _taken(self._unaddressed)]
        return []

    def left_over(self) -> Entries:
        """The answers to open questions that no `start` has. They may be stored, and used by a later run."""
        if not self._is_own:
            return []
        if len(self._open) == 1:
            self._named |= {next(iter(self._open)): one for one in _taken(self._unaddressed)}
        return [{"id": key, "value": value} for key, value in self._named.items() if key in self._open]


def _taken(items: list[Any]) -> list[Any]:
    """The one item of a list, unless another thread was quicker."""
    try:
        return [items.pop()]
    except IndexError:
        return []
