"""What a run takes over from its caller, or from the task whose subgraph it is."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore
from langgraph.types import Durability

from grapharc._engines.direct.askers import OpenRuns
from grapharc._langgraph import keys
from grapharc._langgraph.config import chosen_checkpoint, inherited_config
from grapharc._langgraph.tasks import counters_of
from grapharc._limits.metering import MeterCallbackHandler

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
    control: RunControl | None = None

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
            task[keys.RUNTIME].control,
        )

    @property
    def is_nested(self) -> bool:
        return self.scratchpad is not None

    @property
    def questions(self) -> Any:
        """Those of the enclosing task, if that is stored and resumes."""
        return counters_of(self.scratchpad) if self.is_resuming else None


class InheritedConfig:
    __slots__ = (
        "_callbacks",
        "_enclosing",
        "_given",
        "checkpoint_id",
        "config",
        "configurable",
        "nesting",
        "store",
    )

    def __init__(self, given: RunnableConfig | None, store: BaseStore | None, nesting: Nesting) -> None:
        self._enclosing = var_child_runnable_config.get()
        self._given = given or {}
        self.configurable = self._given.get("configurable", {})
        self.checkpoint_id = chosen_checkpoint(given)
        self.store = store
        self.nesting = nesting
        self.config = inherited_config(given) if given or self._enclosing else _top_level()
        # This captures an enclosing run's meter, before a node here puts its own in that place.
        self._callbacks = CallbackManager.configure(inheritable_callbacks=self.config.get("callbacks"))

    def obstacle(self) -> str | None:
        """Handlers other than our own expect the chain events that only LangGraph sends."""
        for handler in self._callbacks.handlers:
            if type(handler) not in (MeterCallbackHandler, OpenRuns):
                return f"the callback handler {type(handler).__name__} is active"
        return None

    def has_own_recursion_limit(self) -> bool:
        return "recursion_limit" in self._given or "recursion_limit" in (self._enclosing or {})

    def callbacks_for_task(self, callbacks: Any, open_runs: OpenRuns | None) -> CallbackManager:
        """`callbacks` are those of its caller, if the task is a call of a `@task`."""
        inherited: list[BaseCallbackHandler] = getattr(
            callbacks or self._callbacks, "inheritable_handlers", callbacks
        )
        handlers = [handler for handler in inherited if type(handler) is not OpenRuns]
        handlers += [open_runs] if open_runs else []
        return CallbackManager(handlers, handlers.copy(), parent_run_id=uuid4())
