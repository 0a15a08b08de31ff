"""How a call meets its thread: it resumes it, replays or forks it, or gives it new input."""

from collections.abc import Iterator
from typing import Any

from langgraph.constants import START
from langgraph.errors import EmptyInputError
from langgraph.types import Command

from grapharc._engines.direct.message_ids import named_input
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.storage.checkpointer import Checkpointer
from grapharc._engines.direct.storage.checkpoints import CheckpointBuilder, input_outcome
from grapharc._engines.direct.storage.pending import PendingWrites, route_writes, split_writes
from grapharc._engines.direct.storage.thread import StoredThread
from grapharc._engines.direct.task import Task
from grapharc._execution.inputs import Input
from grapharc._graph.routes import detach_payloads
from grapharc._langgraph.checkpoints import (
    NULL_TASK_ID,
    Write,
    interrupt_id,
    new_replay_state,
    with_message_ids,
)


class Start:
    def __init__(
        self,
        scheduler: Scheduler,
        thread: StoredThread,
        builder: CheckpointBuilder,
        checkpointer: Checkpointer,
    ) -> None:
        self._scheduler = scheduler
        self._thread = thread
        self._builder = builder
        self._checkpointer = checkpointer
        self._pending = PendingWrites(thread.saved)

    def take(self, given: Input) -> None:
        """Bring the scheduler's state to where the first step starts. A refusal stores nothing."""
        thread, checkpointer, nesting = self._thread, self._checkpointer, self._thread.nesting
        command = given if isinstance(given, Command) else None
        has_answer = nesting.is_resuming or (command is not None and command.resume is not None)
        resumes = self._builder.has_versions and (nesting.is_resuming or given is None or command is not None)
        travels = bool(thread.checkpoint_id or nesting.replay) and not has_answer
        checkpointer.replay_state = nesting.replay

        if not resumes:
            self._apply(self._pending.commands)
            self._leave_pending_writes()
            self._take_input(given)
            if nesting.answers is not None:
                # The caller may have answered before the question was asked.
                checkpointer.answers = nesting.answers
            if travels and not nesting.is_nested:
                checkpointer.replay_state = new_replay_state(self._scheduler.checkpoint_id())
            return

        assert thread.saved is not None
        is_edit = thread.saved.metadata.get("source") in ("update", "fork")
        forks = travels and (thread.is_superseded or not is_edit)
        checkpointer.is_resuming, checkpointer.is_replaying = True, travels or thread.is_superseded
        checkpointer.saved = {} if forks else dict(self._pending.tasks)
        self._scheduler.former = {key: task.former for key, task in checkpointer.saved.items() if task.former}
        if travels:
            self._pending.forget_answers()
            # An edit was made after the subgraphs of its parent checkpoint had run.
            bound = (is_edit and thread.saved.parent_config) or thread.saved.config
            checkpointer.replay_state = nesting.replay or new_replay_state(
                bound["configurable"]["checkpoint_id"]
            )
        self._bind_answers(command)

        writes = self._writes_of(command)
        self._apply(self._pending.commands + writes)
        self._builder.note_resume()
        if checkpointer.is_replaying:
            self._leave_pending_writes()
        if forks:
            checkpointer.note_unreplayable(name for name, _ in writes)
            self._next_checkpoint()
            checkpointer.save("fork")
        elif writes:
            # A saver keeps the earlier ones by position.
            checkpointer.saves.put_writes(
                NULL_TASK_ID, self._scheduler.plan.tracked(self._pending.commands + writes)
            )

    def _leave_pending_writes(self) -> None:
        if (saved := self._thread.saved) is not None and saved.pending_writes:
            self._checkpointer.note_unreplayable(channel for _, channel, _ in saved.pending_writes)

    def _writes_of(self, command: Command[Any] | None) -> list[Write]:
        if command is None:
            return []
        plan = self._scheduler.plan
        if command.resume is None and not (command.update or command.goto):
            raise EmptyInputError("Received empty Command input")
        fields = with_message_ids(plan.channels, (command.update or {}).items())
        goto = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        routes = route_writes(plan, detach_payloads(goto), START)  # type: ignore[arg-type]
        return routes + [(name, plan.encode(name, value)) for name, value in fields]

    def _apply(self, writes: list[Write]) -> None:
        if not writes:
            return
        scheduler, state = self._scheduler, self._scheduler.state
        task = Task(scheduler.plan.nodes[START], None, None)
        task.pushed, routes = split_writes(scheduler.plan, writes)
        scheduler.apply_command(task, routes)
        self._builder.note_command(state, dict(task.pushed), routes)

    def _bind_answers(self, command: Command[Any] | None) -> None:
        checkpointer, nesting, pending = self._checkpointer, self._thread.nesting, self._pending
        if nesting.questions is not None:
            checkpointer.answers, checkpointer.passed_down = (
                nesting.questions.given,
                nesting.questions.passed_down,
            )
            return
        answers = checkpointer.answers
        answers.are_revised = self._thread.is_superseded
        shown, known = self._open_questions()
        if command is not None and command.resume is not None:
            answers.bind(command.resume, shown, known)
        elif pending.unaddressed_answer is not None and self._was_never_used(shown):
            answers.bind(pending.unaddressed_answer, shown, known)
        checkpointer.passed_down = dict(answers)

    def _open_questions(self) -> tuple[set[str], set[str]]:
        """The ids that the caller was shown, and all that an answer may name."""
        tasks, revises = self._pending.tasks, self._thread.is_superseded
        waiting = {key: task for key, task in tasks.items() if revises or not task.outputs}
        known = {question.id for task in waiting.values() for question in task.interrupts}
        shown: set[str] = set()
        for task in self._due_tasks() if known else ():
            if saved := waiting.get(self._scheduler.id_of(task)):
                shown.update(question.id for question in saved.interrupts)
                namespace = self._scheduler.namespace_of(task)
                known.update(interrupt_id(namespace, slot) for slot in range(len(saved.answers) * revises))
        return shown, known

    def _was_never_used(self, shown: set[str]) -> bool:
        """LangGraph was killed between storing the answer and giving it to the node."""
        own = {interrupt_id(self._scheduler.namespace_of(task), 0) for task in self._due_tasks()}
        return (
            len(shown) == 1
            and shown <= own
            and not any(task.answers for task in self._pending.tasks.values())
        )

    def _due_tasks(self) -> Iterator[Task]:
        """Without their inputs, which may not be valid."""
        state, nodes = self._scheduler.state, self._scheduler.plan.nodes
        for name in self._scheduler.due_nodes() | ({START} if state.input else set()):
            yield Task(nodes[name], None, None)
        for position, send in enumerate(state.sends):
            yield Task(nodes[send[0] if isinstance(send, tuple) else send.node], None, position)

    def _take_input(self, given: Input) -> None:
        if given is None or isinstance(given, Command):
            raise EmptyInputError(f"Received no input for {START}")
        scheduler, state = self._scheduler, self._scheduler.state
        scheduler.drop(due := list(self._due_tasks()))
        dropped = [(task.node.name, task.triggers) for task in due]
        given = named_input(scheduler.plan, given)
        if isinstance(given, dict):
            has_unnamed = scheduler.plan.schema.has_unnamed_messages(given)
            given = dict(with_message_ids(scheduler.plan.channels, given.items()) if has_unnamed else given)
        state.input = input_outcome(scheduler.plan, given)
        self._builder.note_input(state, given, dropped)
        self._next_checkpoint()
        self._checkpointer.save("input")

    def _next_checkpoint(self) -> None:
        state = self._scheduler.state
        state.step, state.checkpoint_id = state.step + 1, None
