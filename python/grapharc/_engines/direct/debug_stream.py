"""The stream modes `tasks` and `checkpoints`, and `debug`, which holds both."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import EXCLUDED_METADATA_KEYS
from langgraph.constants import START
from langgraph.types import Interrupt

from grapharc._core import timestamp
from grapharc._engines.chunks import payload_detacher
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.storage.checkpointer import Checkpointer
from grapharc._engines.direct.storage.pending import SavedTask, split_writes
from grapharc._engines.direct.stream import Emitter
from grapharc._engines.direct.task import Task
from grapharc._state.revalidation import whole_of

MODES = frozenset({"checkpoints", "debug", "tasks"})


class DebugStream(Listener):
    def __init__(
        self,
        scheduler: Scheduler,
        emitter: Emitter,
        inherited: InheritedConfig,
        checkpointer: Checkpointer | None,
    ) -> None:
        self._scheduler = scheduler
        self._emitter = emitter
        self._checkpointer = checkpointer
        self._detach = payload_detacher(scheduler.plan.schema.isolation)
        config = inherited.config
        tags = [tag for tag in config["tags"] if not tag.startswith("seq:step")]
        self._metadata, self._tags = config["metadata"], {"tags": tags} if tags else {}

    def _emit(self, mode: str, kind: str, payload: Callable[[], dict[str, Any]]) -> None:
        modes = self._emitter.modes
        if mode in modes:
            self._emitter.emit(mode, self._detach(mode, payload()))
        if "debug" in modes:
            step = self._scheduler.state.step - (mode == "checkpoints")
            event = {"step": step, "timestamp": timestamp(), "type": kind}
            self._emitter.emit("debug", event | {"payload": self._detach(mode, payload())})

    def on_tasks_due(self, tasks: Sequence[Task]) -> None:
        if (checkpointer := self._checkpointer) is not None:
            self._emit("checkpoints", "checkpoint", lambda: self._checkpoint(checkpointer, tasks))

    def _checkpoint(self, checkpointer: Checkpointer, tasks: Sequence[Task]) -> dict[str, Any]:
        scheduler, metadata = self._scheduler, checkpointer.metadata
        config = checkpointer.saves.config["configurable"] | {"checkpoint_id": scheduler.checkpoint_id()}
        parent = checkpointer.saves.parent_config
        thread = config["thread_id"]
        return {
            "config": _with_map(config, metadata.get("parents")),
            "parent_config": parent and _with_map(parent["configurable"], metadata.get("parents")),
            "values": scheduler.select(scheduler.plan.channels),
            "metadata": dict(metadata),
            "next": [task.node.name for task in tasks],
            "tasks": [
                self._due(task, checkpointer.saved.get(scheduler.id_of(task)), thread) for task in tasks
            ],
        }

    def _due(self, task: Task, saved: SavedTask | None, thread_id: str) -> dict[str, Any]:
        scheduler, spec = self._scheduler, task.node.spec
        inner = {"configurable": {"thread_id": thread_id, "checkpoint_ns": scheduler.namespace_of(task)}}
        named, state = (
            {"id": scheduler.id_of(task), "name": task.node.name},
            inner if spec and spec.inner else None,
        )
        if saved is not None and saved.error is not None:
            return {**named, "error": saved.error, "state": state}
        writes = self._emitter.shown(split_writes(scheduler.plan, saved.outputs)[0]) if saved else []
        result: Any = _by_field(writes)
        if isinstance(key := self._emitter.output_keys, str):
            result = result.get(key)
        interrupts = tuple(map(asdict, saved.interrupts)) if saved else ()
        return {**named, **({"result": result} if result else {}), "interrupts": interrupts, "state": state}

    def on_step_start(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if task.node.name != START:
                self._emit("tasks", "task", partial(self._start, task))

    def _start(self, task: Task) -> dict[str, Any]:
        named = {"id": self._scheduler.id_of(task), "name": task.node.name}
        metadata = {**self._metadata, **((task.node.spec and task.node.spec.metadata) or {})}
        shown = {
            key: value for key, value in metadata.items() if key not in EXCLUDED_METADATA_KEYS
        } | self._tags
        return {
            **named,
            "input": whole_of(task.given),
            "triggers": task.triggers,
            **({"metadata": shown} if shown else {}),
        }

    def on_task_end(self, task: Task) -> None:
        if not (task.is_restored or task.is_cached):
            self._end(task, task.writes())

    def on_task_error(self, task: Task, error: BaseException) -> None:
        self._end(task, task.writes(), error=error)

    def on_task_pause(self, task: Task, interrupts: tuple[Interrupt, ...]) -> None:
        if interrupts and task.caller is None:
            self._emitter.once_stored(partial(self._end, task, [], interrupts=interrupts))

    def _end(
        self,
        task: Task,
        writes: list[tuple[str, Any]],
        error: BaseException | None = None,
        interrupts: Sequence[Interrupt] = (),
    ) -> None:
        if task.node.name == START:
            return
        named = {"id": self._scheduler.id_of(task), "name": task.node.name}
        ending = {"error": error, "result": _by_field(writes), "interrupts": list(map(asdict, interrupts))}
        self._emit("tasks", "task_result", lambda: named | ending)


def _with_map(configurable: dict[str, Any], parents: dict[str, str] | None) -> RunnableConfig:
    own = {configurable["checkpoint_ns"]: configurable["checkpoint_id"]}
    return {"configurable": configurable | ({"checkpoint_map": parents | own} if parents else {})}


def _by_field(writes: list[tuple[str, Any]]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for name, value in writes:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else {"$writes": values} for name, values in grouped.items()}
