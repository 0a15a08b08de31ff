"""Picks a run's engine, before it starts and from an allowlist."""

import os
import warnings
from functools import cache
from typing import Any, Literal, get_args

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config, get_store

from grapharc._engines.base import Engine, RunOptions
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._engines.direct import (
    DirectEngine,
    InheritedConfig,
    Nesting,
    StoredThread,
    obstacle_in,
    obstacle_in_call,
)
from grapharc._engines.direct.channels import LIVE_CLASSES
from grapharc._engines.langgraph import LangGraphEngine, Thread, with_journal
from grapharc._engines.outdated import check_due_nodes, warn_of_gone_fields
from grapharc._execution.context import RunContext
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph import deltas, keys, version
from grapharc._langgraph.config import at_checkpoint, callers_part, inherited_context
from grapharc._langgraph.managed import STEP_MANAGERS
from grapharc._langgraph.tasks import with_subgraph_number
from grapharc._limits.budget import BudgetMeter
from grapharc._savers.reading import is_on_savers_loop
from grapharc._subgraphs.journal import Journal
from grapharc._waits import Waits

EngineName = Literal["auto", "direct", "langgraph"]

_NAMES = get_args(EngineName)
_ROOT = Nesting()


class EngineChoice:
    def __init__(self, graph: CompiledSpec, compiled_with: str) -> None:
        self._graph = graph
        self.compiled_with = _checked_name(compiled_with, "engine")
        self._obstacle = None if compiled_with == "langgraph" else _obstacle_in_graph(graph.spec)

    def for_call(
        self, name: str, options: RunOptions, thread_id: str, meter: BudgetMeter, saver: Any, *, is_new: bool
    ) -> Waits[Engine]:
        """A thread that `is_new` has a random id, and so nothing to load."""
        graph, options = self._graph, self._with_compiled_pauses(options)
        if options.is_subgraph:
            reason = "it is nested as a LangGraph subgraph"
            return LangGraphEngine(graph.inner, graph.spec, options.config, options, reason, nested=True)
        config = self._config_of(options)
        if (requested := self._requested()) == "langgraph":
            obstacle: str | None = "that engine was asked for"
        else:
            inherited = self._inherited(
                config, Nesting(options.durability) if options.durability else _ROOT, thread_id
            )
            thread, obstacle = None, self._obstacle_in(options, inherited)
            if not obstacle and saver is not None:
                if saver is True:
                    raise RuntimeError("checkpointer=True cannot be used for root graphs.")
                thread = StoredThread(
                    saver, inherited, meter, may_be_edited=not graph.spec.schema.isolation.copies
                )
                thread.stamp = graph.spec.stamp or None
                # The load is where an async saver refuses a call that would block its loop.
                if (
                    not is_new
                    or inherited.checkpoint_id
                    or (not options.is_async and is_on_savers_loop(saver))
                ):
                    yield from thread.load()
                obstacle = self._obstacle_in_thread(thread, options)
                if not obstacle and graph.plan.deltas:
                    yield from thread.replay(graph.plan.deltas)
            if not obstacle:
                if options.durability and thread is None:
                    warnings.warn("`durability` has no effect when no checkpointer is present.", stacklevel=2)
                return DirectEngine(graph.plan, inherited, options, thread)
            if requested == "direct":
                raise ValueError(
                    f"the direct engine cannot serve {options.entry}() on graph {name!r}: {obstacle}"
                )
        stored = Thread(saver, thread_id, meter, is_new) if isinstance(saver, BaseCheckpointSaver) else None
        return self._on_langgraph(config, options, str(obstacle), thread_id, stored)

    def _config_of(self, options: RunOptions) -> RunnableConfig | None:
        config = callers_part(options.config) if options.config else None
        return at_checkpoint(config, options.checkpoint_id) if options.checkpoint_id else config

    def _inherited(self, config: RunnableConfig | None, nesting: Nesting, thread_id: str) -> InheritedConfig:
        return InheritedConfig(config, self._graph.options.get("store"), nesting, thread_id)

    def _obstacle_in_thread(self, thread: StoredThread, options: RunOptions) -> str | None:
        plan = self._graph.plan
        if plan.deltas and thread.nesting.durability == "exit":
            return 'it stores a DeltaChannel with durability="exit"'
        return thread.saved and obstacle_in(plan, thread.saved.checkpoint)

    def _on_langgraph(
        self,
        config: RunnableConfig | None,
        options: RunOptions,
        reason: str,
        thread_id: str,
        thread: Thread | None,
    ) -> Engine:
        graph = self._graph
        return LangGraphEngine(graph.inner_for(thread_id), graph.spec, config, options, reason, thread=thread)

    def for_subgraph(self, parent: RunContext, meter: BudgetMeter, journal: Journal | None) -> Waits[Engine]:
        """From inside the parent's node."""
        graph, options = (
            self._graph,
            self._with_compiled_pauses(
                RunOptions("invoke", context=inherited_context(None), journal=journal)
            ),
        )
        # Under a "sync" that it inherits, LangGraph would wait for a save that never began.
        configurable: dict[str, Any] = {keys.DURABILITY: "async"} if graph.checkpointer is False else {}
        if parent.engine != "direct":
            # Its saver, streams and callbacks reach the child only through LangGraph.
            obstacle: str | None = "its parent runs on LangGraph"
        elif self.compiled_with == "langgraph":
            obstacle = "that engine was asked for"
        else:
            task = get_config()["configurable"]
            number = task[keys.SCRATCHPAD].subgraph_counter()
            nesting = Nesting.under(task, number, remembers=graph.checkpointer is True)
            inherited = InheritedConfig(
                callers_part({"configurable": task}), get_store(), nesting, task["thread_id"]
            )
            thread, obstacle = yield from self._nested_thread(task, inherited, options, meter)
            if not obstacle:
                return DirectEngine(graph.plan, inherited, options, thread)
            configurable[keys.SCRATCHPAD] = with_subgraph_number(nesting.scratchpad, number)
        config: RunnableConfig = {"configurable": configurable}
        inner = graph.inner if journal is None else with_journal(graph.inner, lambda: journal)
        return LangGraphEngine(inner, graph.spec, config, options, str(obstacle), nested=True)

    def _nested_thread(
        self, task: dict[str, Any], inherited: InheritedConfig, options: RunOptions, meter: BudgetMeter
    ) -> Waits[tuple[StoredThread | None, str | None]]:
        """Where a subgraph of `task` is stored, if it is, and why the direct engine cannot serve it."""
        graph, nesting = self._graph, inherited.nesting
        obstacle = self._obstacle_in(options, inherited)
        if obstacle or (saver := graph.lent(task[keys.CHECKPOINTER])) is None:
            return None, obstacle
        thread = StoredThread(saver, inherited, meter, may_be_edited=not graph.spec.schema.isolation.copies)
        answers = nesting.questions and nesting.questions.given
        yield from thread.load(answers if answers and answers.are_revised else ())
        if thread.saved is not None:
            warn_of_gone_fields(graph.spec, thread.saved)
            if nesting.is_resuming:
                check_due_nodes(graph.spec, thread.saved, task["thread_id"], nesting.namespace)
        return thread, self._obstacle_in_thread(thread, options)

    def _with_compiled_pauses(self, options: RunOptions) -> RunOptions:
        compiled = self._graph.options
        if (
            not (compiled.get("interrupt_before") or compiled.get("interrupt_after"))
            or self._graph.is_changed_by_hand()
        ):
            return options
        return options._replace(
            interrupt_before=options.interrupt_before or compiled.get("interrupt_before"),
            interrupt_after=options.interrupt_after or compiled.get("interrupt_after"),
        )

    def _requested(self) -> str:
        """The argument of `compile` wins over the environment."""
        if self.compiled_with != "auto":
            return self.compiled_with
        return _checked_name(os.environ.get("GRAPHARC_ENGINE") or "auto", "GRAPHARC_ENGINE")

    def _obstacle_in(self, options: RunOptions, inherited: InheritedConfig) -> str | None:
        if self._graph.is_changed_by_hand():
            return "`inner` was changed by hand"
        obstacle = self._obstacle or obstacle_in_call(options) or inherited.obstacle()
        return obstacle or (_obstacle_to_deltas(inherited) if self._graph.plan.deltas else None)


def _obstacle_to_deltas(inherited: InheritedConfig) -> str | None:
    if inherited.nesting.is_nested:
        return "it is a subgraph with a DeltaChannel"
    if inherited.configurable.get("run_id"):
        return "the ids of a DeltaChannel's input messages are to be made from a `run_id`"
    return None


def _checked_name(name: str, source: str) -> str:
    if name not in _NAMES:
        raise ValueError(f"{source} must be 'auto', 'direct' or 'langgraph', got {name!r}")
    return name


@cache
def _untested(installed: str) -> str:
    """Cached, so that a process is warned once."""
    series = " and ".join(version.TESTED_SERIES)
    warnings.warn(
        f"GraphARC's direct engine was tested with LangGraph {series}, and this is {installed}. "
        "Graphs will run on LangGraph's own, slower scheduler.",
        stacklevel=1,
    )
    return f"it was not tested with LangGraph {installed}"


def _obstacle_in_graph(spec: GraphSpec) -> str | None:
    """Why the direct engine can serve no run of this graph, if there is a reason."""
    if not version.is_tested_series():
        return _untested(version.LANGGRAPH_VERSION)
    served = (LastValue, BinaryOperatorAggregate, *(() if spec.schema.is_strict else LIVE_CLASSES))
    for name, channel in spec.channels.items():
        if type(channel) is DeltaChannel:
            if spec.schema.is_strict:
                return f"the field {name!r} of strict state has a DeltaChannel"
            if not deltas.has_known_format():
                return f"LangGraph {version.LANGGRAPH_VERSION} stores a DeltaChannel by other rules"
        elif type(channel) not in served:
            return f"the field {name!r} has a custom channel"
    for view in spec.views.values():
        for name, manager in view.managed.items():
            if manager not in STEP_MANAGERS:
                return f"LangGraph manages the field {name!r}"
    return None
