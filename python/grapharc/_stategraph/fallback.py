"""A `StateGraph` on LangGraph's own scheduler, with the node contract around each node and router."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import run_in_executor
from langgraph.constants import START
from langgraph.types import RetryPolicy

from grapharc._engines.langgraph.engine import LangGraphEngine
from grapharc._engines.langgraph.run_state import RunState
from grapharc._engines.langgraph.tasks import RUN_KEY, Tasks, guard_thread
from grapharc._engines.saver_watch import SaverWatch
from grapharc._execution.branch import acall_branch, call_branch
from grapharc._execution.inputs import Input
from grapharc._execution.node import NodeRunner, Outcome
from grapharc._execution.policies import is_retried_by
from grapharc._execution.returned import returned_value
from grapharc._graph.branches import Branch
from grapharc._graph.nodes import GraphNode
from grapharc._graph.routes import Destinations
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.pregel import PASS_ON, branch_of, standing_in_for, with_path
from grapharc._state.revalidation import Snapshot
from grapharc._stategraph.node import FallbackNode


def with_contract(graph: Any, spec: GraphSpec) -> dict[str, Any]:
    """The graph's nodes, for a run that has its `RunState` in its config."""
    nodes = {}
    for name, node in graph.nodes.items():
        # LangGraph then decides whether a failure ends the run.
        may_recover = bool(node.retry_policy or graph.retry_policy or node.error_handler_node)
        tasks = _Tasks(spec, may_recover)
        changes: dict[str, Any] = {"writers": [tasks.for_writer(name, one) for one in node.writers]}
        if name != START:
            changes["bound"] = tasks.for_runnable(spec.nodes[name], node.bound)
            # The routers keep their numbers among the task's steps.
            changes["writers"][:0] = [PASS_ON] * (spec.nodes[name].body_steps - 1)
            changes["retry_policy"] = node.retry_policy and list(map(_within_budget, node.retry_policy))
        nodes[name] = node.copy(changes)
    return nodes


def _within_budget(policy: RetryPolicy) -> RetryPolicy:
    return policy._replace(retry_on=lambda error: is_retried_by(policy, error))


class _Tasks(Tasks):
    def __init__(self, spec: GraphSpec, may_recover: bool) -> None:
        super().__init__(spec, lambda: None)
        self._may_recover = may_recover

    def _runner_for(self, node: GraphNode) -> NodeRunner:
        return FallbackNode(node, self._spec.schema)

    def _gate_of(self, state: RunState) -> Any:
        return nullcontext() if self._may_recover else state.gate

    def _as_result(self, outcome: Outcome) -> Any:
        return returned_value(outcome[0])

    def for_runnable(self, node: GraphNode, original: Runnable[Any, Any]) -> Runnable[Any, Any]:
        call, acall = self.both_forms(node)

        async def on_thread(given: Any, config: RunnableConfig) -> Any:
            return await run_in_executor(None, call, given, config)

        return standing_in_for(original, call, acall if node.can_await else on_thread)

    def for_writer(self, source: str, writer: Any) -> Any:
        if (parts := branch_of(writer)) is None:
            return writer
        path = parts.path

        def call(given: Any, config: RunnableConfig) -> Any:
            if (state := self._run_in(config)) is None:
                return path.invoke(given, config)
            guard_thread(state, config)
            with self._gate_of(state):
                return call_branch(_Path(source, path.invoke), state.run, Snapshot(given), {"config": config})

        async def acall(given: Any, config: RunnableConfig) -> Any:
            if (state := self._run_in(config)) is None:
                return await path.ainvoke(given, config)
            guard_thread(state, config)
            with self._gate_of(state):
                branch = _Path(source, path.ainvoke)
                return await acall_branch(branch, state.run, Snapshot(given), {"config": config})

        return with_path(writer, standing_in_for(path, call, acall))


class _Path(Branch):
    """LangGraph reads what it returns."""

    gives_its_copy_back = False

    def __init__(self, source: str, fn: Callable[..., Any]) -> None:
        super().__init__(source, fn, name="condition", role="router")

    def routes(self, destinations: Destinations, returned: Any) -> Any:
        return returned


class FallbackEngine(LangGraphEngine):
    def _task_config(self) -> RunnableConfig:
        return self._given_config

    def _storing(self, config: RunnableConfig, saver: Any, watch: SaverWatch) -> RunnableConfig:
        """A subgraph stores in what its parent lends it, as it is."""
        return config if self._nested else super()._storing(config, saver, watch)

    def _config(self, state: RunState, given: Input) -> RunnableConfig:
        config = copy(self._given_config)
        config["configurable"] = {**config["configurable"], RUN_KEY: state}
        if (limit := state.run.meter.budget.max_concurrency) is not None:
            config["max_concurrency"] = limit
        return config
