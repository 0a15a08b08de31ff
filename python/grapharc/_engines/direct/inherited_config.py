"""What a run takes over from its caller, or from the task whose subgraph it is."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.callbacks import GraphCallbackHandler
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.types import Durability

from grapharc._engines.direct.askers import OpenRuns
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._execution.collision import CollisionGuard
from grapharc._langgraph import keys
from grapharc._langgraph.config import chosen_checkpoint, inherited_config
from grapharc._langgraph.pregel import default_recursion_limit
from grapharc._langgraph.streams import HANDLER_MODES, SharedStream, graph_callbacks, is_for_another_graph
from grapharc._langgraph.tasks import counters_of
from grapharc._limits.metering import MeterCallbackHandler
from grapharc.observe._observer import ModelObserver

# With no runnable around it, every run inherits the same.
_top_level = cache(inherited_config)


class Nesting(NamedTuple):
    """A run's place among the graphs of its thread."""

    durability: Durability | None = None
    namespace: str = ""
    # The checkpoint that each enclosing graph is at, by its namespace.
    parents: dict[str, str] = {}
    # The rest is that of the task which the run is a subgraph of.
    scratchpad: Any = None
    is_resuming: bool = False
    replay: Any = None
    runtime: Runtime[Any] | None = None
    stream: SharedStream | None = None

    @classmethod
    def under(cls, task: Mapping[str, Any], number: int, *, remembers: bool) -> "Nesting":
        """For the `number`th graph that a task calls. One that `remembers` is stored under no task's id."""
        namespace, replay = task["checkpoint_ns"], task.get(keys.REPLAY_STATE)
        if remembers:
            namespace = "|".join(part.partition(":")[0] for part in namespace.split("|"))
        return cls(
            task.get(keys.DURABILITY),
            f"{namespace}|{number}" if number else namespace,
            task["checkpoint_map"],
            task[keys.SCRATCHPAD],
            bool(task.get(keys.RESUMING)) and replay is None,
            replay,
            task[keys.RUNTIME],
            task.get(keys.STREAM),
        )

    @property
    def is_nested(self) -> bool:
        return self.scratchpad is not None

    @property
    def questions(self) -> Any:
        """Those of the enclosing task, if that is stored and resumes."""
        return counters_of(self.scratchpad) if self.is_resuming else None

    @property
    def answers(self) -> Any:
        """Those of the call, if the enclosing task is stored."""
        return getattr(self.scratchpad and counters_of(self.scratchpad), "given", None)


class InheritedConfig:
    __slots__ = (
        "_enclosing",
        "_given",
        "_handlers",
        "_inheritable",
        "address",
        "checkpoint_id",
        "config",
        "configurable",
        "is_resolved",
        "nesting",
        "store",
        "thread_id",
    )

    def __init__(
        self,
        given: RunnableConfig | None,
        store: BaseStore | None,
        nesting: Nesting,
        thread_id: Any,
        *,
        is_resolved: bool = False,
    ) -> None:
        """A config that `is_resolved` has all that it inherits. Only then may there be no thread."""
        self.thread_id = thread_id
        self.is_resolved = is_resolved
        self.address = {} if is_resolved else {"thread_id": thread_id}
        self._enclosing = var_child_runnable_config.get()
        self._given = given or {}
        self.configurable = self._given.get("configurable", {})
        self.checkpoint_id = chosen_checkpoint(given)
        self.store = store
        self.nesting = nesting
        if is_resolved:
            self.config = self._given
        else:
            self.config = inherited_config(given) if given or self._enclosing else _top_level()
        # This captures an enclosing run's meter, before a node here puts its own in that place.
        self._find_handlers()

    def _find_handlers(self) -> None:
        manager = CallbackManager.configure(inheritable_callbacks=self.config.get("callbacks"))
        self._handlers, self._inheritable = tuple(manager.handlers), tuple(manager.inheritable_handlers)

    def take_callbacks(self, config: RunnableConfig) -> None:
        """Those that `astream_events` has added its handler to, with the run id that it waits for."""
        self.config = {**self.config, "callbacks": config["callbacks"], "run_id": config.get("run_id")}
        self._find_handlers()

    def obstacle(self) -> str | None:
        for handler in self._handlers:
            if isinstance(handler, GraphCallbackHandler):
                return f"the handler {type(handler).__name__} listens for LangGraph's own lifecycle events"
        return None

    def graph_callbacks(self, modes: Collection[str]) -> CallbackManager | None:
        """Those of the graph's own run, unless nothing listens for it and nothing within it is streamed."""
        if not (self._handlers and foreign_handlers(self._handlers)) and HANDLER_MODES.isdisjoint(modes):
            return None
        config = self.config
        callbacks, metadata = config.get("callbacks"), {**self.address, **config["metadata"]}
        manager = graph_callbacks(
            {
                **config,
                "callbacks": callbacks and callbacks.copy(),
                "metadata": metadata,
                "configurable": self.configurable | self.address,
            }
        )
        # The meter of an enclosing run, and what a context variable has added.
        for handler in self._inheritable:
            if type(handler) not in map(type, manager.handlers):
                manager.add_handler(handler)
        if not self.nesting.is_nested:
            for handler in [one for one in manager.handlers if is_for_another_graph(one, modes)]:
                manager.remove_handler(handler)
        return manager

    def metadata_for(self, task: Task, scheduler: Scheduler) -> dict[str, Any]:
        return {
            **self.address,
            **self.config["metadata"],
            "langgraph_step": scheduler.state.step,
            "langgraph_node": task.node.name,
            "langgraph_triggers": task.triggers,
            "langgraph_path": task.path,
            "langgraph_checkpoint_ns": scheduler.namespace_of(task),
            **((task.node.spec and task.node.spec.metadata) or {}),
        }

    def has_own_recursion_limit(self) -> bool:
        if self.is_resolved:
            return self.config["recursion_limit"] != default_recursion_limit()
        return "recursion_limit" in self._given or "recursion_limit" in (self._enclosing or {})

    def untraced_callbacks(self) -> CallbackManager:
        """For a task that no handler is told of. A custom event still needs a parent run."""
        return CallbackManager(list(self._inheritable), list(self._inheritable), parent_run_id=uuid4())


def foreign_handlers(handlers: Iterable[BaseCallbackHandler]) -> list[BaseCallbackHandler]:
    """Ours have no use for the events of a graph, a task or a branch."""
    ours = (CollisionGuard, MeterCallbackHandler, OpenRuns)
    return [one for one in handlers if type(one) not in ours and not isinstance(one, ModelObserver)]
