"""What a run inherits from its caller, and the config that its node bodies can ask for."""

from __future__ import annotations

from functools import cache
from uuid import uuid4

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import BaseStore

from grapharc._langgraph.config import inherited_config
from grapharc._limits.metering import MeterCallbackHandler

# With no runnable around it, every run inherits the same.
_top_level = cache(inherited_config)


class InheritedConfig:
    __slots__ = ("_callbacks", "_enclosing", "config", "given", "store")

    def __init__(self, given: RunnableConfig | None, store: BaseStore | None) -> None:
        self._enclosing = var_child_runnable_config.get()
        self.given = given or {}
        self.store = store
        self.config = inherited_config(given) if given or self._enclosing else _top_level()
        # This captures an enclosing run's meter, before a node here puts its own in that place.
        self._callbacks = CallbackManager.configure(inheritable_callbacks=self.config.get("callbacks"))

    def obstacle(self) -> str | None:
        """Handlers other than our meters expect the chain events that only LangGraph sends."""
        for handler in self._callbacks.handlers:
            if type(handler) is not MeterCallbackHandler:
                return f"the callback handler {type(handler).__name__} is active"
        return None

    def has_own_recursion_limit(self) -> bool:
        return "recursion_limit" in self.given or "recursion_limit" in (self._enclosing or {})

    def callbacks_for_task(self) -> CallbackManager:
        handlers = self._callbacks.inheritable_handlers
        return CallbackManager(handlers.copy(), handlers.copy(), parent_run_id=uuid4())
