"""Builds, on demand, the config that LangGraph would have given a task."""

from collections.abc import Callable, Sequence
from functools import partial
from time import time
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import START, TAG_HIDDEN
from langgraph.runtime import DEFAULT_RUNTIME, ExecutionInfo, RunControl, Runtime

from grapharc._engines.direct.askers import OpenRuns
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.run_tree import ChainRun, RunTree
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.storage.checkpointer import Checkpointer
from grapharc._engines.direct.task import Task
from grapharc._execution.collision import CollisionGuard
from grapharc._execution.node import checked_pushes
from grapharc._execution.reading import copying_read, state_reader
from grapharc._execution.run import Run
from grapharc._langgraph import keys
from grapharc._langgraph.config import CONTEXT_KEY
from grapharc._langgraph.lazy_config import LazyConfig
from grapharc._langgraph.streams import SharedStream, trace_under
from grapharc._langgraph.tasks import PlainCounters, task_keys


class TaskConfig(LazyConfig):
    __slots__ = ("chain_run", "configs", "task")

    configs: "TaskConfigs"
    task: Task
    chain_run: ChainRun | None

    def build(self) -> RunnableConfig:
        return self.configs.build(self.task, self.chain_run)


class TaskConfigs:
    # Gives the run's `FunctionalTasks`.
    calls: Callable[[], Any]

    def __init__(
        self,
        run: Run,
        scheduler: Scheduler,
        inherited: InheritedConfig,
        checkpointer: Checkpointer | None,
        last_step: int,
        control: RunControl,
        runtime: Callable[..., Runtime[Any]],
        run_tree: RunTree | None,
        stream: SharedStream | None,
    ) -> None:
        """`runtime` makes a task's from its control and its execution info. `stream` is for subgraphs."""
        self._run, self._ctx = run, run.ctx
        self._scheduler = scheduler
        self._inherited = inherited
        self._checkpointer = checkpointer
        self._last_step = last_step
        self._runtime = runtime
        self._stream = stream
        self.run_tree = run_tree
        self.control = control
        nesting = inherited.nesting
        # A subgraph that stores nothing on its way would lose its work.
        self.may_drain = not nesting.is_nested or (checkpointer is not None and nesting.durability != "exit")
        self.max_concurrency = run.meter.budget.max_concurrency or inherited.config.get("max_concurrency")

    def activate(self, task: Task) -> Any:
        """Make the task's config that of the current context."""
        config: Any = TaskConfig()
        config.configs, config.task, config.chain_run = self, task, task.chain_run
        var_child_runnable_config.set(config)
        if self.run_tree is not None and self.run_tree.has_langsmith:
            trace_under(config)
        return config

    def build(self, task: Task, chain_run: ChainRun | None, callbacks: Any = None) -> RunnableConfig:
        """`callbacks` are those of its caller, if the task is a call of a `@task`."""
        inherited, metadata = self._inherited, self._inherited.metadata_for(task, self._scheduler)
        if isinstance(callbacks, BaseCallbackManager):
            callbacks = callbacks.copy()
        elif self.run_tree is not None and chain_run is not None:
            callbacks = self.run_tree.callbacks_within(task, chain_run)
        else:
            callbacks = inherited.untraced_callbacks()
        for handler in [handler for handler in callbacks.handlers if type(handler) is OpenRuns]:
            callbacks.remove_handler(handler)
            # A stored subgraph has its parent's thread, and so guards that itself.
            if self._checkpointer is None or not inherited.nesting.is_nested:
                callbacks.add_handler(handler.guard)
        if self._checkpointer is None:
            task.counters = task.counters or PlainCounters(inherited.nesting.scratchpad)
        else:
            open_runs = self._checkpointer.questions_of(task).open_runs
            open_runs.guard = CollisionGuard(self._run, self._checkpointer.task_keys()[keys.CHECKPOINTER])
            callbacks.add_handler(open_runs)
        config: RunnableConfig = {
            **inherited.config,
            "tags": [*inherited.config["tags"], *[TAG_HIDDEN] * (task.node.name == START)],
            "callbacks": callbacks,
            "metadata": metadata,
            "configurable": self._configurable(task, metadata["langgraph_checkpoint_ns"]),
        }
        # These name the run, and not each call within it.
        config.pop("run_id", None)
        config.pop("run_name", None)
        if inherited.is_resolved and not config["tags"]:
            del config["tags"]
        if self.max_concurrency is not None:
            config["max_concurrency"] = self.max_concurrency
        if not inherited.has_own_recursion_limit():
            # A chain that the node calls keeps its own default.
            del config["recursion_limit"]
        return config

    def _configurable(self, task: Task, namespace: str) -> dict[str, Any]:
        scheduler, ctx, nesting = self._scheduler, self._ctx, self._inherited.nesting
        identity, checkpoint_id = scheduler.id_of(task), scheduler.checkpoint_id()
        attempt, first_time = task.attempt or (1, time())
        thread_id, run_id = self._inherited.thread_id, self._inherited.config.get("run_id")
        info = ExecutionInfo(
            checkpoint_id,
            namespace,
            identity,
            thread_id,
            str(run_id) if run_id else None,
            node_attempt=attempt,
            node_first_attempt_time=first_time,
        )
        # A subgraph's heartbeats are those of the node that it runs in.
        heartbeat = (nesting.runtime or DEFAULT_RUNTIME).heartbeat
        runtime = self._runtime(control=self.control, execution_info=info, heartbeat=heartbeat)
        # A `@task` reads and writes as the node that called it.
        owner, checkpoints = task, {**nesting.parents, nesting.namespace: checkpoint_id}
        while owner.caller is not None:
            owner = owner.caller
            checkpoints[scheduler.namespace_of(owner)] = checkpoint_id
        plan, node = scheduler.plan, task.node.spec
        read = copying_read(partial(self._read, owner), plan.channels, plan.schema.isolation)
        return {
            **self._inherited.configurable,
            **self._inherited.address,
            "checkpoint_ns": namespace,
            "checkpoint_id": None,
            "checkpoint_map": checkpoints,
            CONTEXT_KEY: ctx,
            keys.DIRECT_TASK: (identity, namespace),
            **task_keys(
                task_id=identity,
                step=scheduler.state.step,
                last_step=self._last_step,
                counters=task.counters,
                runtime=runtime,
                read=read,
                send=partial(self._send, owner),
                call=partial(self._start_call, task),
            ),
            keys.READ_STATE: state_reader(read, node.view) if node and task.position is not None else None,
            **({keys.STREAM: self._stream} if self._stream else {}),
            **({keys.DURABILITY: nesting.durability} if nesting.durability else {}),
            **(self._checkpointer.task_keys() if self._checkpointer else {}),
        }

    def _start_call(self, caller: Task, *arguments: Any, **options: Any) -> Any:
        if (calls := self.calls()) is None:
            raise RuntimeError("a @task cannot be called once its run has ended")
        return calls.start(caller, *arguments, **options)

    def _read(self, task: Task, select: str | Sequence[str], fresh: bool = False) -> Any:
        scheduler = self._scheduler
        values = scheduler.merged((task,)) if fresh else scheduler.state.values
        return values.get(select) if isinstance(select, str) else scheduler.select(select, values)

    def _send(self, task: Task, pairs: Sequence[tuple[str, Any]]) -> None:
        """LangGraph's own writes, such as the answer that `interrupt()` used, are known without this."""
        scheduler, node = self._scheduler, task.node.spec
        if node is None:
            pushes: Sequence[tuple[str, Any]] = [pair for pair in pairs if not pair[0].startswith("__")]
        else:
            pushes = checked_pushes(node, scheduler.plan.schema, scheduler.stored, pairs)
        if pushes:
            task.pushed = [*task.pushed, *pushes]
