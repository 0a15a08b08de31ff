"""From a call in LangGraph's form to a run that is ready to go."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from os import urandom
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from grapharc._api.keywords import with_context
from grapharc._api.launch import UNLIMITED, Launcher, Opened, usable
from grapharc._api.thread_store import ThreadStore
from grapharc._engines.base import RunOptions
from grapharc._execution.context import RunContext
from grapharc._execution.run import enclosing_context
from grapharc._langgraph import keys
from grapharc._langgraph.pregel import resolved_config
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._limits.nested_meter import NestedMeter
from grapharc._stategraph.engines import AdoptedChoice, AdoptedSpec
from grapharc._stategraph.obstacles import obstacles
from grapharc._threads.access import ThreadAccess
from grapharc._threads.versions import Upgrade
from grapharc._waits import Waits
from grapharc.observe.trace import TraceRecorder

# The keywords of a call that are fields of `RunOptions`. The others are those of LangGraph's stream.
_OUR_OWN = ("budget", "run_id", "on_start", "on_busy", "busy_timeout", "actor")
OPTIONS = ("context", "durability", "interrupt_before", "interrupt_after", *_OUR_OWN)


@dataclass
class Settings:
    """What `grapharc.compile` adds to LangGraph's options."""

    name: str
    budget: Budget | None
    trace: TraceRecorder | None
    context_schema: type[Any] | None
    engine: str
    access: ThreadAccess


class AdoptedLauncher(Launcher):
    _choice = AdoptedChoice
    # Without a trace, a `StateGraph` stores exactly what LangGraph does.
    _names_untraced_runs = False
    _graph: AdoptedSpec
    engines: AdoptedChoice

    def __init__(self, settings: Settings, graph: AdoptedSpec) -> None:
        threads = ThreadStore(graph, settings.access, Upgrade(), settings)
        super().__init__(settings, graph, threads, settings.engine)

    def opening(
        self, entry: str, given: Any, config: RunnableConfig | None, keywords: dict[str, Any]
    ) -> Waits[Opened]:
        graph = self._graph.graph
        config = resolved_config(graph.config, config)
        configurable = config["configurable"]
        if graph.checkpointer and not configurable:
            raise ValueError("Checkpointer requires a thread_id among the 'configurable' keys of the config")
        ours = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        if ours.get("run_id") is not None:
            ours["run_id"] = str(ours["run_id"])
        _warn_of_slips(keywords)
        if ours.get("durability") is None and keys.TASK_ID not in configurable:
            ours["durability"] = configurable.get(keys.DURABILITY)
        obstacle = next(obstacles(graph, given, configurable, keywords), None)
        if self.is_async and not entry.startswith("a"):
            obstacle = "it has async routers"
        options = RunOptions(
            entry,
            config=config,
            streaming=keywords,
            obstacle=obstacle,
            needs_checkpoint=isinstance(given, Command),
            **ours,
        )
        # Whoever lends it a saver sees to the thread.
        if keys.TASK_ID in configurable or keys.CHECKPOINTER in configurable:
            return self._nested(with_context(options, graph.context_schema), given)
        return self._opening(options, given)

    def _addressed(self, options: RunOptions) -> str | None:
        assert options.config is not None
        return None if options.config["configurable"].get("checkpoint_ns") else super()._addressed(options)

    def _nested(self, options: RunOptions, given: Any) -> Waits[Opened]:
        """Within a run of ours it is a part of that, and otherwise it has a budget and a trace of its own."""
        assert options.config is not None
        if self.threads.access.thread_budget is not None:
            raise self._thread_budget_error()
        parent, budget = enclosing_context(), options.budget or self.arc.budget
        if parent is None:
            meter = BudgetMeter(usable(budget or UNLIMITED))
        else:
            meter = NestedMeter(usable(budget), parent.meter) if budget else parent.meter
        engine = yield from self.engines.for_nested_call(options, meter)
        given = self.spec.schema.isolation.detach(given)
        if parent is not None:
            node = options.config["metadata"].get("langgraph_node", self.arc.name)
            return engine, self._run_within(parent, node, meter, engine, options.on_start), given
        run_id = options.run_id or urandom(6).hex()
        thread = options.config["configurable"].get("thread_id")
        ctx = RunContext(run_id=run_id, graph=self.arc.name, meter=meter, thread_id=str(thread or run_id))
        if self.arc.trace is None:
            return engine, self._new_run(ctx, engine, None, options.on_start), given
        return engine, self._traced_run(ctx, engine, self.arc.trace, options, given), given


def _warn_of_slips(keywords: Iterable[str]) -> None:
    """LangGraph passes over any keyword that it does not know, and hosts count on that."""
    for name in keywords:
        if meant := _close_to_ours(name):
            warnings.warn(f"the keyword {name!r} is ignored; did you mean {meant[0]!r}?", stacklevel=4)


@lru_cache
def _close_to_ours(name: str) -> list[str]:
    return get_close_matches(name, _OUR_OWN, 1, cutoff=0.8)
