"""Tells a run's trace what only LangGraph knows: where the run starts from, and where it pauses."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent

from grapharc._execution.outcome import RunOutcome
from grapharc._execution.run import Run, enclosing_context
from grapharc._execution.run_trace import RunTrace
from grapharc._langgraph.checkpoints import INTERRUPT, due_nodes
from grapharc._savers.proxy import SaverProxy
from grapharc._savers.run_names import NamingSaver


class _TracedSaver(SaverProxy):
    def __init__(self, saver: Any, trace: RunTrace) -> None:
        super().__init__(saver)
        self._trace = trace

    def get_tuple(self, config: Any) -> Any:
        return self._loaded(self.__wrapped__.get_tuple(config))

    async def aget_tuple(self, config: Any) -> Any:
        return self._loaded(await self.__wrapped__.aget_tuple(config))

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self.__wrapped__.put(config, self._noted(checkpoint), metadata, new_versions)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return await self.__wrapped__.aput(config, self._noted(checkpoint), metadata, new_versions)

    def _loaded(self, saved: Any) -> Any:
        if (resumption := self._trace.resumption) is not None:
            resumption.note_loaded(saved)
        return saved

    def _noted(self, checkpoint: Any) -> Any:
        if (outcome := self._trace.outcome) is not None:
            outcome.note_due(due_nodes(checkpoint["channel_values"]))
        return checkpoint


def for_run(saver: Any, run: Run) -> Any:
    """`saver`, which names the run in its checkpoints and informs its trace, as far as the run needs that."""
    if run.names_checkpoints:
        saver = NamingSaver(saver, run.ctx.run_id)
    trace = run.trace
    return _TracedSaver(saver, trace) if trace and (trace.resumption or trace.outcome) else saver


class _PauseHandler(GraphCallbackHandler):
    run_inline = True

    def __init__(self, outcome: RunOutcome) -> None:
        self._outcome = outcome
        self._caller = enclosing_context()

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        # A graph that a node calls inherits the handler.
        if enclosing_context() is self._caller:
            self._outcome.has_stopped_unstored = True


def noting_unstored_pause(config: RunnableConfig, run: Run) -> RunnableConfig:
    """For a run that may pause between nodes, and has no checkpoint to show it."""
    if run.trace is None or run.trace.outcome is None:
        return config
    ours: RunnableConfig = {"callbacks": [_PauseHandler(run.trace.outcome)]}
    return {**config, "callbacks": merge_configs({"callbacks": config.get("callbacks")}, ours)["callbacks"]}


def noting_pause(detach: Callable[[Any], Any], run: Run) -> Callable[[Any], Any]:
    """A reader may close a stream as soon as it shows a pause, and so before LangGraph returns."""
    if run.trace is None or (outcome := run.trace.outcome) is None:
        return detach

    def note(chunk: Any) -> Any:
        data = chunk[-1] if type(chunk) is tuple else chunk
        if isinstance(data, dict) and data.get("type") == "updates":
            data = data.get("data")
        if isinstance(data, dict) and INTERRUPT in data:
            outcome.has_paused = True
        return detach(chunk)

    return note
