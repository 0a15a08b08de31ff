"""Builds, on demand, the config that LangGraph would have given a task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from time import time
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import ExecutionInfo, Runtime

from grapharc import _langgraph
from grapharc._engines.direct.scheduler import Task

if TYPE_CHECKING:
    from grapharc._engines.direct.task_runner import TaskRunner


class LazyConfig(dict[str, Any]):
    """A task's config. Most nodes never look at theirs, so it is filled in when first read."""

    __slots__ = ("task", "work")

    work: TaskRunner
    task: Task

    def _fill(self) -> None:
        if not dict.__len__(self):
            dict.update(self, _task_config(self.work, self.task))


def _filling(name: str) -> Callable[..., Any]:
    def method(self: LazyConfig, *args: Any) -> Any:
        self._fill()
        return getattr(dict, name)(self, *args)

    return method


# With `__iter__` overridden, `dict(config)` and `{**config}` go through these methods too.
for _name in (
    *("__contains__", "__eq__", "__getitem__", "__iter__", "__len__", "__or__", "__repr__"),
    *("copy", "get", "items", "keys", "values"),
):
    setattr(LazyConfig, _name, _filling(_name))


def task_id(task: Task) -> str:
    if task.id is None:
        task.id = str(uuid4())
    return task.id


def _task_config(work: TaskRunner, task: Task) -> RunnableConfig:
    steps, ctx, name = work.steps, work.run.ctx, task.station.name
    identity, checkpoint_id = task_id(task), str(uuid4())
    namespace = f"{name}:{identity}"

    def read(select: str | Sequence[str], fresh: bool = False) -> Any:
        values = steps.merged((task,)) if fresh else steps.values
        return values.get(select) if isinstance(select, str) else steps.select(select, values)

    def send(pairs: Sequence[tuple[str, Any]]) -> None:
        task.pushed = [*task.pushed, *pairs]

    info = ExecutionInfo(checkpoint_id, namespace, identity, ctx.thread_id, node_first_attempt_time=time())
    runtime: Runtime[Any] = Runtime(
        store=work.surroundings.store,
        stream_writer=work.write_custom,
        execution_info=info,
        control=work.control,
    )
    inherited = work.surroundings.config
    config: RunnableConfig = {
        **inherited,
        "tags": list(inherited["tags"]),
        "callbacks": work.surroundings.callbacks_for_task(),
        "metadata": {
            "thread_id": ctx.thread_id,
            **inherited["metadata"],
            "langgraph_step": steps.number,
            "langgraph_node": name,
            "langgraph_triggers": _langgraph.task_triggers(name, task.position),
            "langgraph_path": _langgraph.task_path(name, task.position),
            "langgraph_checkpoint_ns": namespace,
        },
        "configurable": {
            **work.surroundings.given.get("configurable", {}),
            "thread_id": ctx.thread_id,
            "checkpoint_ns": namespace,
            "checkpoint_id": None,
            "checkpoint_map": {"": checkpoint_id},
            _langgraph.CONTEXT_KEY: ctx,
            **_langgraph.task_keys(
                task_id=identity,
                step=steps.number,
                last_step=steps.limit,
                runtime=runtime,
                read=read,
                send=send,
                call=work.calls().start,
            ),
        },
    }
    # These name the run, and not each call within it.
    config.pop("run_id", None)
    config.pop("run_name", None)
    if work.max_concurrency is not None:
        config["max_concurrency"] = work.max_concurrency
    if not work.surroundings.has_own_recursion_limit():
        # A chain that the node calls keeps its own default.
        del config["recursion_limit"]
    node = task.station.node
    return _langgraph.with_checked_send(config, partial(node.check_pushed, steps.stored)) if node else config
