"""One attempt at a node, with a config of its own: its number, its progress and its pushed writes."""

from collections.abc import Sequence
from time import time
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import DEFAULT_RUNTIME

from grapharc._execution.node import NodeRunner, Outcome, checked_pushes
from grapharc._execution.run import Run
from grapharc._graph.nodes import GraphNode
from grapharc._langgraph import keys
from grapharc._langgraph.config import CheckedWrites
from grapharc._langgraph.lazy_config import LazyConfig
from grapharc._langgraph.progress import with_heartbeat, with_progress_reports
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.timeout import IdleClock, current_idle_clock
from grapharc._state.fields import Stored
from grapharc._state.schema import StateSchema


class Attempt:
    """What the block pushes is checked at once, but reaches the task only if the block does not fail.

    A thread that outlives the block keeps this attempt's config, so what it pushes goes nowhere.
    """

    __slots__ = (
        "_first_time",
        "_held",
        "_idle_clock",
        "_node",
        "_outer",
        "_schema",
        "_stored",
        "_token",
        "number",
    )

    def __init__(
        self, node: GraphNode, schema: StateSchema, stored: Stored, number: int = 1, first_time: float = 0
    ) -> None:
        self.number = number
        self._node = node
        self._schema = schema
        self._stored = stored
        self._first_time = first_time or time()
        self._held: list[tuple[str, Any]] | None = []
        self._idle_clock: IdleClock | None = None

    def next(self) -> "Attempt":
        return Attempt(self._node, self._schema, self._stored, self.number + 1, self._first_time)

    def for_handler(self) -> "Attempt":
        """An error handler sees the number of the attempt that failed."""
        return Attempt(self._node, self._schema, self._stored, self.number, self._first_time)

    def __enter__(self) -> None:
        if (limits := self._node.timeout) is not None and limits.idle is not None:
            self._idle_clock = IdleClock()
            current_idle_clock.set(self._idle_clock)
        self._outer: Any = var_child_runnable_config.get()
        config: Any = _AttemptConfig()
        config.attempt = self
        self._token = var_child_runnable_config.set(config)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        held, self._held = self._held, None
        if kind is GeneratorExit:
            # The collector is closing a task that was left behind, in some other task's context.
            return
        var_child_runnable_config.reset(self._token)
        # As in LangGraph, the result of a run that pauses shows what the paused node has pushed.
        has_paused = isinstance(error, GraphInterrupt) and not isinstance(error, TaskSkipped)
        if held and (error is None or has_paused):
            self._outer["configurable"][keys.SEND](CheckedWrites(held))

    def config(self) -> RunnableConfig:
        outer = self._outer["configurable"]
        runtime = outer.get(keys.RUNTIME, DEFAULT_RUNTIME)
        # Otherwise it is the engine that counts attempts.
        if runtime.execution_info is not None and self._node.has_policies:
            runtime = runtime.patch_execution_info(
                node_attempt=self.number, node_first_attempt_time=self._first_time
            )
        config: RunnableConfig = self._outer.copy()
        config["configurable"] = {**outer, keys.RUNTIME: runtime, keys.SEND: self._send}
        if (clock := self._idle_clock) is not None:
            config = with_heartbeat(config, clock.refresh)
            if self._node.timeout is not None and self._node.timeout.refreshes_itself:
                config = with_progress_reports(config, clock.refresh)
        return config

    def _send(self, pairs: Sequence[tuple[str, Any]]) -> None:
        if (held := self._held) is None:
            return
        # LangGraph's own, such as the answers that `interrupt()` has used, outlast a failure.
        if lasting := [pair for pair in pairs if pair[0].startswith("__")]:
            self._outer["configurable"][keys.SEND](lasting)
        held += checked_pushes(self._node, self._schema, self._stored, pairs)


class _AttemptConfig(LazyConfig):
    __slots__ = ("attempt",)

    attempt: Attempt

    def build(self) -> RunnableConfig:
        return self.attempt.config()


class OneAttempt:
    """Runs a node that has neither retries nor a handler."""

    def __init__(self, runner: NodeRunner, node: GraphNode, schema: StateSchema) -> None:
        self._runner = runner
        self._node = node
        self._schema = schema

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with Attempt(self._node, self._schema, stored):
            return self._runner.call(run, given, stored, unshared)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        with Attempt(self._node, self._schema, stored):
            return await self._runner.acall(run, given, stored, unshared)
