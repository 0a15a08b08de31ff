"""Turns what a run does into the chunks of its stream."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from langgraph.constants import START
from langgraph.types import Interrupt

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._state.isolation import detach, detach_fields

Chunk = tuple[str, Any]


class StreamListener(Listener):
    def __init__(
        self, scheduler: Scheduler, modes: Collection[str], deliver: Callable[[Chunk], None]
    ) -> None:
        self._scheduler = scheduler
        self._modes = modes
        self._deliver = deliver
        # Makes a call once all that came before it is stored.
        self.once_stored: Callable[[Callable[[], object]], object] = operator.call

    def emit(self, mode: str, chunk: Any) -> None:
        if mode in self._modes:
            self._deliver((mode, chunk))

    def on_task_end(self, task: Task) -> None:
        if "updates" not in self._modes or task.node.name == START:
            return
        pairs = task.writes()
        if task.caller is not None:
            if not task.is_restored:
                self.emit("updates", {task.node.name: detach(pairs[-1][1])})
            return
        delta: Any = detach_fields(dict(pairs)) or None
        if delta and len(delta) < len(pairs):
            delta = [detach_fields({name: value}) for name, value in pairs]
        self.emit(
            "updates",
            {task.node.name: delta, **({"__metadata__": {"cached": True}} if task.is_restored else {})},
        )

    def on_task_error(self, task: Task, error: BaseException) -> None:
        if task.has_outcome and (task.writes() or task.routes or task.node.successors or task.node.joins):
            self.on_task_end(task)

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        if interrupts and task.caller is None:
            # Its reader may answer at once, from another process.
            self.once_stored(partial(self._emit_questions, interrupts))

    def _emit_questions(self, interrupts: tuple[Interrupt, ...]) -> None:
        self.emit("updates", {INTERRUPT: interrupts})
        self._emit_values({INTERRUPT: interrupts})

    def on_resume(self) -> None:
        self._emit_values({})

    def on_step_end(self, tasks: Sequence[Task], was_written: bool) -> None:
        if was_written:
            self._emit_values({})

    def on_pause(self, has_questions: bool, was_written: bool) -> None:
        self.on_step_end((), was_written)
        if not has_questions:
            self.emit("updates", {INTERRUPT: ()})

    def _emit_values(self, extra: dict[str, Any]) -> None:
        if "values" in self._modes:
            scheduler = self._scheduler
            self.emit("values", detach_fields(scheduler.select(scheduler.plan.channels)) | extra)
