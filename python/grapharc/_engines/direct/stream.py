"""The stream modes `values` and `updates`."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from langgraph.constants import START
from langgraph.types import Interrupt

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler, writes_of
from grapharc._engines.direct.task import Task
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._langgraph.streams import Chunk


class Emitter:
    """One graph's way into a stream."""

    def __init__(
        self,
        modes: Collection[str],
        deliver: Callable[[Chunk], None],
        namespace: str,
        output_keys: str | Sequence[str] | None,
    ) -> None:
        self.modes = modes
        self.output_keys = output_keys
        self._deliver = deliver
        self._namespace = tuple(namespace.split("|")) if namespace else ()
        # Makes a call once all that came before it is stored.
        self.once_stored: Callable[[Callable[[], object]], object] = operator.call

    def emit(self, mode: str, payload: Any) -> None:
        if mode in self.modes:
            self._deliver((self._namespace, mode, payload))

    def shown(self, writes: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        keys = [self.output_keys] if isinstance(self.output_keys, str) else self.output_keys
        return writes if keys is None else [write for write in writes if write[0] in keys]


def output_of(scheduler: Scheduler, keys: str | Sequence[str] | None) -> Any:
    """A copy of the state, or of as much of it as `keys` names."""
    isolation = scheduler.plan.schema.isolation
    if isinstance(keys, str):
        return isolation.detach(scheduler.state.values.get(keys))
    return isolation.detach_fields(scheduler.select(scheduler.plan.channels if keys is None else keys))


class StateStream(Listener):
    def __init__(self, scheduler: Scheduler, emitter: Emitter) -> None:
        self._scheduler = scheduler
        self._emitter = emitter
        self._emit = emitter.emit
        _, self._detach, self._detach_fields = scheduler.plan.schema.isolation

    def on_task_end(self, task: Task) -> None:
        if "updates" not in self._emitter.modes or task.node.name == START:
            return
        cached = {"__metadata__": {"cached": True}} if task.is_restored or task.is_cached else {}
        if task.caller is None:
            self._emit("updates", {task.node.name: self._update_of(task), **cached})
        else:
            self._emit("updates", {task.node.name: self._detach(task.pushed[-1][1]), **cached})

    def _update_of(self, task: Task) -> Any:
        pairs = self._emitter.shown(task.writes())
        if isinstance(self._emitter.output_keys, str):
            values = [self._detach(value) for _, value in pairs]
            return values[0] if len(values) == 1 else values or None
        update = self._detach_fields(dict(pairs))
        return (
            [self._detach_fields({name: value}) for name, value in pairs]
            if len(update) < len(pairs)
            else update or None
        )

    def on_task_error(self, task: Task, error: BaseException) -> None:
        if task.has_outcome and (task.writes() or task.routes or task.node.edge_writes):
            self.on_task_end(task)

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        if interrupts and task.caller is None:
            # Its reader may answer at once, from another process.
            self._emitter.once_stored(partial(self._emit_questions, interrupts))

    def _emit_questions(self, interrupts: tuple[Interrupt, ...]) -> None:
        self._emit("updates", {INTERRUPT: interrupts})
        if "values" in self._emitter.modes:
            values = output_of(self._scheduler, self._emitter.output_keys)
            self._emit("values", {**(values if isinstance(values, dict) else {}), INTERRUPT: interrupts})

    def on_resume(self) -> None:
        self._emit_values()

    def _emit_values(self) -> None:
        if "values" in self._emitter.modes:
            self._emit("values", output_of(self._scheduler, self._emitter.output_keys))

    def on_step_end(self, tasks: Sequence[Task], was_written: bool) -> None:
        emitter = self._emitter
        if was_written and (emitter.output_keys is None or emitter.shown(list(writes_of(tasks).items()))):
            self._emit_values()

    def on_pause(self, has_questions: bool, was_written: bool) -> None:
        self.on_step_end(self._scheduler.tasks, was_written)
        if not has_questions:
            self._emit("updates", {INTERRUPT: ()})
