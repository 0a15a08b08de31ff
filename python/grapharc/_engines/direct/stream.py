"""Turns what a run does into the chunks of its stream."""

from collections.abc import Callable, Collection
from typing import Any

from langgraph.types import Interrupt

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._state.isolation import detach_fields

Chunk = tuple[str, Any]


class StreamListener(Listener):
    def __init__(
        self, scheduler: Scheduler, modes: Collection[str], deliver: Callable[[Chunk], None]
    ) -> None:
        self._scheduler = scheduler
        self._modes = modes
        self._deliver = deliver

    def emit(self, mode: str, chunk: Any) -> None:
        if mode in self._modes:
            self._deliver((mode, chunk))

    def on_task_end(self, task: Task) -> None:
        if "updates" not in self._modes or task.node.spec is None:
            return
        pairs = task.writes()
        delta: Any = detach_fields(dict(pairs)) or None
        if delta and len(delta) < len(pairs):
            delta = [detach_fields({name: value}) for name, value in pairs]
        self.emit("updates", {task.node.name: delta})

    def on_task_error(self, task: Task, error: BaseException) -> None:
        if task.update or task.routes:
            self.on_task_end(task)

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        self.emit("updates", {INTERRUPT: interrupts})
        if interrupts:
            self._emit_values({INTERRUPT: interrupts})

    def on_values(self) -> None:
        self._emit_values({})

    def _emit_values(self, extra: dict[str, Any]) -> None:
        if "values" in self._modes:
            scheduler = self._scheduler
            self.emit("values", detach_fields(scheduler.select(scheduler.plan.channels)) | extra)
