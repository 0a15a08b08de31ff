"""The functions that LangGraph calls. Each finds its run and hands over to the contract."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from grapharc._engines.langgraph.run_state import RunState
from grapharc._engines.langgraph.strict_channels import current_run
from grapharc._engines.runners import runner_for
from grapharc._errors import MissingRunContextError
from grapharc._execution.branch import acall_branch, call_branch
from grapharc._execution.collision import CollisionGuard
from grapharc._execution.context import RunContext
from grapharc._execution.enclosure import enclosing_threads, noted_threads
from grapharc._execution.node import NodeRunner, Outcome
from grapharc._execution.reading import with_copying_reads
from grapharc._execution.run import Run
from grapharc._execution.run_trace import RunTrace
from grapharc._graph.branches import Branch
from grapharc._graph.nodes import GraphNode
from grapharc._graph.routes import Route
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.config import CONTEXT_KEY, lent_saver, read_state, with_saver
from grapharc._langgraph.parameters import pick_extras
from grapharc._langgraph.tasks import is_worker, two_way_node
from grapharc._limits.budget import Budget, BudgetMeter, current_scope
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.metering import current_handler
from grapharc._savers.proxy import as_lent
from grapharc._state.fields import Stored
from grapharc._state.revalidation import Snapshot, StateReader
from grapharc._state.views import View
from grapharc.observe.trace import TraceRecorder

RUN_KEY = "__grapharc_run"


class Tasks:
    def __init__(self, spec: GraphSpec, recorder: Callable[[], TraceRecorder | None]) -> None:
        self._spec = spec
        self._recorder = recorder

    def _runner_for(self, node: GraphNode) -> NodeRunner:
        return runner_for(node, self._spec.schema, holds_writes=True)

    def _gate_of(self, state: RunState) -> AbstractContextManager[None]:
        return state.gate

    def _as_result(self, outcome: Outcome) -> Any:
        update, routes = outcome
        return Command(update=update, goto=cast(Any, routes)) if routes else update

    def for_node(self, node: GraphNode) -> Any:
        call, acall = self.both_forms(node)
        if node.can_await and not node.is_async:
            return two_way_node(call, acall, node.name)
        return acall if node.is_async else call

    def both_forms(self, node: GraphNode) -> tuple[Callable[..., Any], Callable[..., Any]]:
        schema, runner = self._spec.schema, self._runner_for(node)
        has_router = any(branch.source == node.name for branch in self._spec.branches.values())

        def enter(config: RunnableConfig, *, is_async: bool) -> tuple[RunState, Stored]:
            if (state := self._run_in(config)) is None:
                raise MissingRunContextError(
                    f"node {node.name!r} was reached through `inner`, which would bypass budgets and the "
                    "trace; call invoke() or stream() on the compiled graph itself"
                )
            state.gate.admit(config, is_async=is_async)
            stored = partial(read_state, config, schema.view.channels)
            # What a body does with the saver is its own affair: a failure there may be retried.
            lent = with_saver(config, as_lent(lent_saver(config)))
            if schema.isolation.copies:
                lent = with_copying_reads(lent, self._spec.channels, node.view)
            var_child_runnable_config.set(lent)
            guard_thread(state, var_child_runnable_config.get() or {})
            state.run.prepare_node_context()
            current_run.set(None)
            noted_threads.set(enclosing_threads())
            return state, stored

        def as_result(state: RunState, config: RunnableConfig, outcome: Outcome) -> Any:
            if has_router and state.gate.is_cancelling:
                # Cancelled in the router, it would be stored as finished, and a resume would end here.
                raise TaskSkipped
            update, routes = outcome
            if schema.is_strict and update:
                state.writers.append((node.name, update))
            _announce(state, routes)
            if state.progress is not None and is_worker(config):
                state.progress.tick()
            return self._as_result(outcome)

        def call(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                state, stored = enter(config, is_async=False)
                with self._gate_of(state), state.gate.nodes_at_work:
                    return as_result(state, config, runner.call(state.run, _as_input(given, config), stored))

        async def acall(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                state, stored = enter(config, is_async=True)
                with self._gate_of(state), state.gate.nodes_at_work:
                    outcome = await state.gate.tracking(
                        runner.acall(state.run, _as_input(given, config), stored)
                    )
                    return as_result(state, config, outcome)

        return call, acall

    def for_branch(self, branch: Branch, view: View) -> Callable[..., Any]:
        extras, reads = branch.extras(), view.reads_of(branch.fn)

        def as_choices(state: RunState, routes: list[Route]) -> Any:
            _announce(state, routes)
            return branch.choices(routes)

        def call(values: Any, config: RunnableConfig) -> Any:
            state = self._run_in(config) or self._idle_run()
            guard_thread(state, var_child_runnable_config.get() or {})
            with state.gate:
                given = StateReader(view), values, reads
                routes = call_branch(branch, state.run, given, pick_extras(extras, config))
                return as_choices(state, routes)

        async def acall(values: Any, config: RunnableConfig) -> Any:
            state = self._run_in(config) or self._idle_run()
            guard_thread(state, var_child_runnable_config.get() or {})
            with state.gate:
                given = StateReader(view), values, reads
                routes = await acall_branch(branch, state.run, given, pick_extras(extras, config))
                return as_choices(state, routes)

        return acall if branch.is_async else call

    def _run_in(self, config: RunnableConfig) -> RunState | None:
        configurable = config.get("configurable", {})
        destinations = self._spec.destinations
        ours: RunState | None = configurable.get(RUN_KEY)
        if ours is not None and ours.run.destinations is destinations:
            return ours
        # `inner` was called with the context of another run, with one made by hand, or with none.
        if (ctx := configurable.get(CONTEXT_KEY)) is None:
            return None
        recorder, secrets = self._recorder(), self._spec.secrets
        trace = None if recorder is None else RunTrace(ctx, recorder, secrets)
        return RunState(Run(ctx, trace, destinations, secrets))

    def _idle_run(self) -> RunState:
        """For edges that are followed outside any run, as `update_state` does."""
        ctx = RunContext(run_id="", graph="", meter=BudgetMeter(Budget()))
        return RunState(Run(ctx, None, self._spec.destinations, self._spec.secrets))


class _MeteringRestored:
    """When events are streamed, LangGraph runs a node's routers in the node's own context."""

    def __enter__(self) -> None:
        self._before = current_handler.get(), current_scope.get()

    def __exit__(self, *exception: object) -> None:
        current_handler.set(self._before[0])
        current_scope.set(self._before[1])


def guard_thread(state: RunState, config: RunnableConfig) -> None:
    callbacks, saver = config.get("callbacks"), lent_saver(config)
    if saver is not None and isinstance(callbacks, BaseCallbackManager):
        callbacks.add_handler(CollisionGuard(state.run, saver))


def _as_input(given: Any, config: RunnableConfig) -> Any:
    return given if is_worker(config) else Snapshot(given)


def _announce(state: RunState, routes: Sequence[Route]) -> None:
    if state.progress is not None:
        state.progress.expect(sum(not isinstance(route, str) for route in routes))
