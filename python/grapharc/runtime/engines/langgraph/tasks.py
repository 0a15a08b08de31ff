"""The functions that LangGraph calls. Each finds its run and hands over to the contract."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command, Send

from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.blueprint import Blueprint
from grapharc.runtime.context import RunContext
from grapharc.runtime.contract.branch import Branch, Router
from grapharc.runtime.contract.fields import Stored
from grapharc.runtime.contract.node import Node, Outcome
from grapharc.runtime.contract.routes import Route
from grapharc.runtime.contract.run import Run
from grapharc.runtime.contract.views import View
from grapharc.runtime.engines.internals import (
    CONTEXT_KEY,
    extras_for,
    pick_extras,
    read_state,
    with_checked_send,
)
from grapharc.runtime.engines.langgraph.gate import Gate
from grapharc.runtime.errors import MissingRunContextError
from grapharc.runtime.meter import Budget, BudgetMeter, current_scope
from grapharc.runtime.usage import current_handler

RUN_KEY = "__grapharc_run"


class Tasks:
    def __init__(self, blueprint: Blueprint, trace: Callable[[], TraceRecorder | None]) -> None:
        self._blueprint = blueprint
        self._trace = trace

    def for_node(self, node: Node) -> Callable[..., Any]:
        def enter(config: RunnableConfig) -> tuple[Run, Gate, Stored]:
            run, gate = self._run_in(config)
            if run is None:
                raise MissingRunContextError(
                    f"node {node.name!r} was reached through `inner`, which would bypass budgets and the "
                    "trace; call invoke() or stream() on the compiled graph itself"
                )
            gate.admit(config, is_async=node.is_async)
            stored = partial(read_state, config, self._blueprint.schema.view.channels)
            var_child_runnable_config.set(with_checked_send(config, partial(node.check_pushed, stored)))
            run.meter_this_context()
            return run, gate, stored

        def call(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                run, gate, stored = enter(config)
                with gate:
                    return _as_result(node.call(run, given, stored))

        async def acall(given: Any, config: RunnableConfig) -> Any:
            with _MeteringRestored():
                run, gate, stored = enter(config)
                with gate:
                    return _as_result(await node.acall(run, given, stored))

        return acall if node.is_async else call

    def for_branch(self, branch: Branch, view: View) -> Callable[..., Any]:
        extras = extras_for(branch.fn)
        # LangGraph wants the mapping's keys, because it labels the edges of its drawings with them.
        keys = {target: key for key, target in branch.mapping.items()} if isinstance(branch, Router) else {}

        def as_choices(routes: list[Route]) -> list[Any]:
            return [keys[route] if isinstance(route, str) else _as_send(route) for route in routes]

        def call(values: Any, config: RunnableConfig) -> Any:
            run, gate = self._run_in(config)
            with gate:
                return as_choices(
                    branch.call(run or self._idle_run(), view.build, values, pick_extras(extras, config))
                )

        async def acall(values: Any, config: RunnableConfig) -> Any:
            run, gate = self._run_in(config)
            with gate:
                routes = branch.acall(
                    run or self._idle_run(), view.build, values, pick_extras(extras, config)
                )
                return as_choices(await routes)

        return acall if branch.is_async else call

    def _run_in(self, config: RunnableConfig) -> tuple[Run | None, Gate]:
        configurable = config.get("configurable", {})
        destinations = self._blueprint.destinations
        ours: tuple[Run, Gate] | None = configurable.get(RUN_KEY)
        if ours is not None and ours[0].destinations is destinations:
            return ours
        # `inner` was called with the context of another run, with one made by hand, or with none.
        ctx = configurable.get(CONTEXT_KEY)
        return ctx and Run(ctx, self._trace(), destinations), Gate()

    def _idle_run(self) -> Run:
        """For edges that are followed outside any run, as `update_state` does."""
        ctx = RunContext(run_id="", graph="", meter=BudgetMeter(Budget()))
        return Run(ctx, None, self._blueprint.destinations)


class _MeteringRestored:
    """When events are streamed, LangGraph runs a node's routers in the node's own context."""

    def __enter__(self) -> None:
        self._before = current_handler.get(), current_scope.get()

    def __exit__(self, *exception: object) -> None:
        current_handler.set(self._before[0])
        current_scope.set(self._before[1])


def _as_send(route: Send | tuple[str, Any]) -> Send:
    return Send(*route) if isinstance(route, tuple) else route


def _as_result(outcome: Outcome) -> Any:
    update, routes = outcome
    return Command(update=update, goto=cast(Any, routes)) if routes else update
