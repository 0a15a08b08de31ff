"""The listener that stores a run, and gives a resumed one back what its tasks had stored."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.errors import is_invalid_resume
from langgraph.types import Interrupt

from grapharc._engines.direct.askers import tool_calls_in
from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler, writes_of
from grapharc._engines.direct.storage.answers import Answers
from grapharc._engines.direct.storage.checkpoints import CheckpointBuilder
from grapharc._engines.direct.storage.deltas import SnapshotSchedule
from grapharc._engines.direct.storage.pending import SavedTask, route_writes, split_writes
from grapharc._engines.direct.storage.questions import Questions
from grapharc._engines.direct.storage.saves import Saves
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.direct.task import Task
from grapharc._graph.routes import detach_payloads
from grapharc._langgraph import keys
from grapharc._langgraph.checkpoints import (
    DELTA_COUNTERS,
    ERROR,
    INTERRUPT,
    NO_WRITES,
    RESUME,
    RETURN,
    Write,
    with_message_ids,
)
from grapharc._savers.annex import annex
from grapharc._savers.proxy import as_lent
from grapharc._state.isolation import detach
from grapharc._waits import Wait, Waits

_NOTHING_SAVED = SavedTask()


class Checkpointer(Listener):
    # These hold for the first step of a resumed run.
    is_resuming = False
    # Whether tasks that have finished before run again.
    is_replaying = False
    replay_state: Any = None

    def __init__(
        self, scheduler: Scheduler, thread: StoredThread, builder: CheckpointBuilder, saves: Saves
    ) -> None:
        self.saves = saves
        # That of the checkpoint which the current step starts from.
        self.metadata: CheckpointMetadata = thread.saved.metadata if thread.saved else {}
        self.saved: dict[str, SavedTask] = {}
        self.answers = Answers()
        self.passed_down: Mapping[str, Any] = {}
        self._scheduler = scheduler
        self._plan = scheduler.plan
        self._thread = thread
        self._builder = builder
        self._snapshots = SnapshotSchedule(self._plan.deltas, thread.saved) if self._plan.deltas else None

    def save(self, source: Literal["input", "loop", "fork"]) -> None:
        """Make a checkpoint of the scheduler's state."""
        scheduler = self._scheduler
        self.metadata = {
            "source": source,
            "step": scheduler.state.step - 1,
            "parents": self._thread.nesting.parents,
        }
        if (snapshots := self._snapshots) is not None:
            self._builder.note_snapshots(snapshots.advance(self._builder.versioned))
            if snapshots.counters:
                self.metadata[DELTA_COUNTERS] = snapshots.counters
        self.saves.put(scheduler.checkpoint_id(), self.metadata)

    def note_unreplayable(self, channels: Iterable[str]) -> None:
        """What is stored for these on the current checkpoint is not what goes into the next."""
        if self._snapshots is not None:
            self._snapshots.demand(channels)

    def task_keys(self) -> dict[str, Any]:
        """What the graphs that a task calls need, to be stored under it."""
        found = {
            keys.CHECKPOINTER: as_lent(self._thread.threaded_saver),
            keys.REPLAY_STATE: self.replay_state,
        }
        if self.is_resuming:
            found |= {keys.RESUMING: True, keys.RESUME_MAP: self.answers}
        return found

    def questions_of(self, task: Task) -> Questions:
        if task.counters is None:
            identity = self._scheduler.id_of(task)
            caller = None if task.caller is None else self.questions_of(task.caller)
            questions = Questions(
                self._scheduler.namespace_of(task),
                self.saved.get(identity, _NOTHING_SAVED),
                self.answers,
                self.passed_down if caller is None else caller.passed_down,
                partial(self._tool_calls, task),
                self._is_stored_as,
            )
            # Two threads of one node may get here at once.
            task.counters = task.counters or questions
        found: Questions = task.counters
        return found

    def _tool_calls(self, task: Task) -> set[str]:
        sent = task.position is not None and tool_calls_in([self._builder.payload(task.position)])
        return sent or tool_calls_in(self._scheduler.state.values.values())

    def _is_stored_as(self, value: Any, stored: Any) -> bool:
        serde = self._thread.saver.serde
        with suppress(Exception):
            loaded = serde.loads_typed(serde.dumps_typed(value))
            # A NaN is unequal to itself.
            return bool(loaded == stored or serde.dumps_typed(loaded) == serde.dumps_typed(stored))
        return False

    def on_step_start(self, tasks: Sequence[Task]) -> None:
        if self.saved:
            for task in tasks:
                if (saved := self.saved.get(self._scheduler.id_of(task))) is not None:
                    self._restore(task, saved)

    def _restore(self, task: Task, saved: SavedTask) -> None:
        if not self.is_replaying and (outputs := saved.outputs or saved.unrouted):
            if task.caller is None:
                task.pushed, task.routes = split_writes(self._plan, outputs)
            else:
                task.pushed = [(RETURN, dict(outputs).get(RETURN))]
            task.update, task.has_outcome = None, True
            task.is_restored = bool(saved.outputs) and not saved.lacks_routing(task.node)
        if saved.interrupts and not task.is_restored:
            self._store_answers(task, saved)

    def _store_answers(self, task: Task, saved: SavedTask) -> None:
        """Before the task runs, so that they outlive a crash."""
        questions = self.questions_of(task)
        if questions.has_new_answer:
            # A question that stands alone, outside a list, has been answered.
            self._put(task, [(INTERRUPT, saved.interrupts[0]), (RESUME, list(questions.stored_answers))])
        elif any(question.id in self.answers for question in saved.interrupts):
            self._store_annex(task, "questions", questions.annex())

    def on_task_end(self, task: Task) -> None:
        if task.is_restored:
            return
        saved = self.saved.get(self._scheduler.id_of(task)) if self.saved else None
        writes = self._writes(task) + task.node.edge_writes
        if saved is not None and saved.outputs and not self.is_replaying:
            # A saver keeps the earlier writes by position, so the routes go after them.
            later = route_writes(self._plan, task.routes)
            writes = [(NO_WRITES, None)] * (len(saved.outputs) + len(saved.answers) + 1) + later
        elif not writes or (saved is not None and saved.error is not None and task.node.branches):
            writes.append((NO_WRITES, None))
        self._put(task, writes)

    def _writes(self, task: Task) -> list[Write]:
        plan = self._plan
        if task.caller is not None:
            return [(RETURN, detach(task.pushed[-1][1]))]
        if task.update and plan.schema.has_unnamed_messages(task.update):
            task.update |= with_message_ids(plan.channels, task.update.items())
            task.preview = None
        writes = task.writes()
        if plan.stored_form is not None:
            writes = [(name, plan.encode(name, value)) for name, value in writes]
        if task.routes:
            # They are encoded later, when whoever made them may have edited them.
            if plan.schema.isolation.copies:
                task.routes = detach_payloads(task.routes)
            writes += route_writes(plan, task.routes)
        return writes

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        if interrupts:
            self.questions_of(task).note_pause(interrupts)
            self._put_unfinished(task, (INTERRUPT, detach(interrupts)))

    def on_task_error(self, task: Task, error: BaseException) -> None:
        if task.has_outcome and task.node.branches:
            # Stored as the task's own, they would make LangGraph take it for finished.
            self._store_annex(task, "unrouted", self._plan.tracked(self._writes(task)) or [(NO_WRITES, None)])
        if is_invalid_resume(error):
            self.questions_of(task).drop_last_answer()
        if not isinstance(error, KeyboardInterrupt | SystemExit):
            self._put_unfinished(task, (ERROR, error))

    def _put_unfinished(self, task: Task, ending: Write) -> None:
        writes = [ending]
        if (questions := task.counters) is not None:
            self._store_annex(task, "questions", questions.annex())
            earlier = self.saved.get(self._scheduler.id_of(task), _NOTHING_SAVED)
            if questions.stored_answers or earlier.answers or earlier.interrupts:
                writes.append((RESUME, list(questions.stored_answers)))
        self._put(task, writes)

    def _put(self, task: Task, writes: list[Write]) -> None:
        self.saves.put_writes(self._scheduler.id_of(task), self._plan.tracked(writes), task.path_text)

    def _store_annex(self, task: Task, kind: Literal["questions", "unrouted"], content: Any) -> None:
        if content:
            self.saves.put_writes(*annex(self._scheduler.id_of(task), kind, content))

    def on_step_end(self, tasks: Sequence[Task], was_written: bool) -> None:
        writes = writes_of(tasks) if was_written else {}
        self._builder.note_step(self._scheduler.state, tasks, writes)
        if self._snapshots is not None:
            self._snapshots.note_step(writes)
            # Tasks that are no longer due, such as a `Send` that a command has replaced.
            for identity in self.saved.keys() - map(self._scheduler.id_of, tasks) if self.saved else ():
                self._snapshots.demand(name for name, _ in self.saved[identity].outputs)
        self.save("loop")
        if self.is_resuming:
            self.is_resuming = self.is_replaying = False
            self.saved, self.answers, self.passed_down = {}, Answers(), {}

    def between_steps(self) -> Wait | None:
        return self.saves.between_steps()

    def before_pause(self) -> Wait | None:
        return self.saves.before_pause()

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        # Nothing ever reads a subgraph that has finished under a task's id.
        return self.saves.close(
            error, keeps_held=error is not None or ":" not in self._thread.nesting.namespace
        )
