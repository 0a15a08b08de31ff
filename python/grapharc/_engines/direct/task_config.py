"""Builds, on demand, the config that LangGraph would have given a task."""

from collections.abc import Callable, Sequence
from functools import partial
from time import time
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import ExecutionInfo, RunControl, Runtime

from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._execution.node import check_pushed
from grapharc._execution.run import Run
from grapharc._langgraph.config import CONTEXT_KEY, with_checked_send
from grapharc._langgraph.tasks import task_keys


class LazyConfig(dict[str, Any]):
    """A task's config. Most nodes never look at theirs, so it is filled in when first read."""

    __slots__ = ("configs", "task")

    configs: "TaskConfigs"
    task: Task

    def _fill(self) -> None:
        if not dict.__len__(self):
            dict.update(self, self.configs.build(self.task))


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


class TaskConfigs:
    def __init__(
        self,
        run: Run,
        scheduler: Scheduler,
        inherited: InheritedConfig,
        emit: Callable[[str, Any], None],
        functional_tasks: FunctionalTasks,
    ) -> None:
        self._ctx = run.ctx
        self._scheduler = scheduler
        self._inherited = inherited
        self._emit = emit
        self.functional_tasks = functional_tasks
        self.control = RunControl()
        self.max_concurrency = run.meter.budget.max_concurrency or inherited.config.get("max_concurrency")

    def activate(self, task: Task) -> Any:
        """Make the task's config that of the current context."""
        config: Any = LazyConfig()
        config.configs, config.task = self, task
        var_child_runnable_config.set(config)
        return config

    def build(self, task: Task) -> RunnableConfig:
        scheduler, ctx, name = self._scheduler, self._ctx, task.node.name
        identity, checkpoint_id = scheduler.id_of(task), scheduler.checkpoint_id()
        namespace = f"{name}:{identity}"

        def read(select: str | Sequence[str], fresh: bool = False) -> Any:
            values = scheduler.merged((task,)) if fresh else scheduler.state.values
            return values.get(select) if isinstance(select, str) else scheduler.select(select, values)

        def send(pairs: Sequence[tuple[str, Any]]) -> None:
            task.pushed = [*task.pushed, *pairs]

        info = ExecutionInfo(
            checkpoint_id, namespace, identity, ctx.thread_id, node_first_attempt_time=time()
        )
        runtime: Runtime[Any] = Runtime(
            store=self._inherited.store,
            stream_writer=partial(self._emit, "custom"),
            execution_info=info,
            control=self.control,
        )
        inherited = self._inherited.config
        config: RunnableConfig = {
            **inherited,
            "tags": list(inherited["tags"]),
            "callbacks": self._inherited.callbacks_for_task(),
            "metadata": {
                "thread_id": ctx.thread_id,
                **inherited["metadata"],
                "langgraph_step": scheduler.state.step,
                "langgraph_node": name,
                "langgraph_triggers": task.triggers,
                "langgraph_path": task.path,
                "langgraph_checkpoint_ns": namespace,
            },
            "configurable": {
                **self._inherited.given.get("configurable", {}),
                "thread_id": ctx.thread_id,
                "checkpoint_ns": namespace,
                "checkpoint_id": None,
                "checkpoint_map": {"": checkpoint_id},
                CONTEXT_KEY: ctx,
                **task_keys(
                    task_id=identity,
                    step=scheduler.state.step,
                    last_step=inherited["recursion_limit"],
                    runtime=runtime,
                    read=read,
                    send=send,
                    call=self.functional_tasks.start,
                ),
            },
        }
        # These name the run, and not each call within it.
        config.pop("run_id", None)
        config.pop("run_name", None)
        if self.max_concurrency is not None:
            config["max_concurrency"] = self.max_concurrency
        if not self._inherited.has_own_recursion_limit():
            # A chain that the node calls keeps its own default.
            del config["recursion_limit"]
        node = task.node.spec
        return (
            with_checked_send(config, partial(check_pushed, node, scheduler.plan.schema, scheduler.stored))
            if node
            else config
        )
