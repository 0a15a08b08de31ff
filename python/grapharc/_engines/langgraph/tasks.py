"""The functions that LangGraph calls. Each finds its run and hands over to the contract."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command, Send

from grapharc._engines.langgraph.saver_watch import unwatched
from grapharc._engines.langgraph.strict_channels import current_run
from grapharc._engines.langgraph.task_gate import TaskGate
from grapharc._errors import MissingRunContextError
from grapharc._execution.branch import Branch, Router
from grapharc._execution.context import RunContext
from grapharc._execution.enclosure import enclosing_threads, noted_threads
from grapharc._execution.node import Node, Outcome
from grapharc._execution.run import Run
from grapharc._graph.routes import Route
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph import (
    CONTEXT_KEY,
    extras_for,
    is_worker,
    lent_saver,
    pick_extras,
    read_state,
    two_way_node,
    with_checked_send,
    with_saver,
)
from grapharc._limits.budget import Budget, BudgetMeter, current_scope
from grapharc._limits.cancellation import CancelScope
from grapharc._limits.metering import current_handler
from grapharc._state.fields import Stored
from grapharc._state.views import View
from grapharc.observe.trace import TraceRecorder

RUN_KEY = "__grapharc_run"


class Tasks:
    def __init__(self, spec: GraphSpec, trace: Callable[[], TraceRecorder | None]) -> None:
        self._spec = spec
        self._trace = trace

    def for_node(self, node: Node) -> Any:
        def enter(config: RunnableConfig, *, is_async: bool) -> tuple[Run, TaskGate, Stored]:
            run, gate = self._run_in(config)
            if run is None:
                raise MissingRunContextError(
                    f"node {node.name!r} was reached through `inner`, which would bypass budgets and the "
                    "trace; call invoke() or stream() on the compiled graph itself"
                )
            gate.admit(config, is_async=is_async)
            stored = partial(read_state, config, self._spec.schema.view.channels)
            # What a body does with the saver is its own affair: a failure there may be retried.
            lent = with_saver(config, unwatched(lent_saver(config)))
            var_child_runnable_config.set(with_checked_send(lent, partial(node.check_pushed, stored)))
            run.prepare_node_context()
            current_run.set(None)
            noted_threads.set(enclosing_threads())
            return run, gate, stored

        def as_result(run: Run, config: RunnableConfig, outcome: Outcome) -> Any:
            if self._spec.schema.is_strict and outcome[0]:
                run.writers.append((node.name, outcome[0]))
            return _as_result(run, config, outcome)

        def call(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                run, gate, stored = enter(config, is_async=False)
                with gate:
                    return as_result(run, config, node.call(run, given, stored))

        async def acall(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                run, gate, stored = enter(config, is_async=True)
                with gate:
                    return as_result(run, config, await gate.tracking(node.acall(run, given, stored)))

        if node.can_await and not node.is_async:
            return two_way_node(call, acall, node.name)
        return acall if node.is_async else call

    def for_branch(self, branch: Branch, view: View) -> Callable[..., Any]:
        extras = extras_for(branch.fn)
        # LangGraph wants the mapping's keys, because it labels the edges of its drawings with them.
        keys = {target: key for key, target in branch.mapping.items()} if isinstance(branch, Router) else {}

        def as_choices(run: Run, routes: list[Route]) -> Any:
            _announce(run, routes)
            choices = [keys[route] if isinstance(route, str) else _as_send(route) for route in routes]
            # Callbacks see this as the router's output.
            is_one_key = len(routes) == 1 and isinstance(routes[0], str) and not isinstance(choices[0], tuple)
            return choices[0] if is_one_key else choices

        def call(values: Any, config: RunnableConfig) -> Any:
            run, gate = self._run_in(config)
            run = run or self._idle_run()
            with gate:
                return as_choices(run, branch.call(run, view.build, values, pick_extras(extras, config)))

        async def acall(values: Any, config: RunnableConfig) -> Any:
            run, gate = self._run_in(config)
            run = run or self._idle_run()
            with gate:
                return as_choices(
                    run, await branch.acall(run, view.build, values, pick_extras(extras, config))
                )

        return acall if branch.is_async else call

    def _run_in(self, config: RunnableConfig) -> tuple[Run | None, TaskGate]:
        configurable = config.get("configurable", {})
        destinations = self._spec.destinations
        ours: tuple[Run, TaskGate] | None = configurable.get(RUN_KEY)
        if ours is not None and ours[0].destinations is destinations:
            return ours
        # `inner` was called with the context of another run, with one made by hand, or with none.
        ctx = configurable.get(CONTEXT_KEY)
        return ctx and Run(ctx, self._trace(), destinations), TaskGate(CancelScope())

    def _idle_run(self) -> Run:
        """For edges that are followed outside any run, as `update_state` does."""
        ctx = RunContext(run_id="", graph="", meter=BudgetMeter(Budget()))
        return Run(ctx, None, self._spec.destinations)


class _MeteringRestored:
    """When events are streamed, LangGraph runs a node's routers in the node's own context."""

    def __enter__(self) -> None:
        self._before = current_handler.get(), current_scope.get()

    def __exit__(self, *exception: object) -> None:
        current_handler.set(self._before[0])
        current_scope.set(self._before[1])


def _as_send(route: Send | tuple[str, Any]) -> Send:
    return Send(*route) if isinstance(route, tuple) else route


def _announce(run: Run, routes: Sequence[Route]) -> None:
    if run.progress is not None:
        run.progress.expect(sum(not isinstance(route, str) for route in routes))


def _as_result(run: Run, config: RunnableConfig, outcome: Outcome) -> Any:
    update, routes = outcome
    _announce(run, routes)
    if run.progress is not None and is_worker(config):
        run.progress.tick()
    return Command(update=update, goto=cast(Any, routes)) if routes else update
