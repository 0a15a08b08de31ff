"""The functions that LangGraph calls. Each finds its run and hands over to the contract."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.blueprint import Blueprint
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.branch import Branch, Router
from grapharc.runtime.contract.node import Node, Outcome
from grapharc.runtime.contract.routes import Route
from grapharc.runtime.contract.run import Run
from grapharc.runtime.contract.views import View
from grapharc.runtime.engines.internals import extras_for, read_state
from grapharc.runtime.errors import MissingRunContextError
from grapharc.runtime.meter import Budget, BudgetMeter

CONTEXT_KEY = "grapharc_ctx"
RUN_KEY = "__grapharc_run"


class Tasks:
    def __init__(self, blueprint: Blueprint, trace: Callable[[], TraceRecorder | None]) -> None:
        self._blueprint = blueprint
        self._trace = trace

    def for_node(self, node: Node) -> Callable[..., Any]:
        def arguments(given: Any, config: RunnableConfig) -> tuple[Run, Any, Any]:
            run = self._run_in(config)
            if run is None:
                raise MissingRunContextError(
                    f"node {node.name!r} was reached through `inner`, which would bypass budgets and the "
                    "trace; call invoke() or stream() on the compiled graph itself"
                )
            return run, given, partial(read_state, config, self._blueprint.schema.view.channels)

        def call(given: Any, config: RunnableConfig) -> Any:
            return _as_result(node.call(*arguments(given, config)))

        async def acall(given: Any, config: RunnableConfig) -> Any:
            return _as_result(await node.acall(*arguments(given, config)))

        return acall if node.is_async else call

    def for_branch(self, branch: Branch, view: View) -> Callable[..., Any]:
        extras = extras_for(branch.fn)
        # LangGraph wants the mapping's keys, because it labels the edges of its drawings with them.
        keys = {target: key for key, target in branch.mapping.items()} if isinstance(branch, Router) else {}

        def as_choices(routes: list[Route]) -> list[Any]:
            return [keys[route] if isinstance(route, str) else route for route in routes]

        def call(values: Any, config: RunnableConfig) -> Any:
            run = self._run_in(config) or self._idle_run()
            return as_choices(branch.call(run, view, values, extras(config)))

        async def acall(values: Any, config: RunnableConfig) -> Any:
            run = self._run_in(config) or self._idle_run()
            return as_choices(await branch.acall(run, view, values, extras(config)))

        return acall if branch.is_async else call

    def _run_in(self, config: RunnableConfig) -> Run | None:
        configurable = config.get("configurable", {})
        run: Run | None = configurable.get(RUN_KEY)
        destinations = self._blueprint.destinations
        if run is not None and run.destinations is destinations:
            return run
        # `inner` was called with the context of another run, or with one made by hand.
        ctx = configurable.get(CONTEXT_KEY)
        return None if ctx is None else Run(ctx, self._trace(), destinations)

    def _idle_run(self) -> Run:
        """For edges that are followed outside any run, as `update_state` does."""
        ctx = RunContext(run_id="", graph="", meter=BudgetMeter(Budget()))
        return Run(ctx, None, self._blueprint.destinations)


def _as_result(outcome: Outcome) -> Any:
    update, routes = outcome
    return Command(update=update, goto=routes) if routes else update
