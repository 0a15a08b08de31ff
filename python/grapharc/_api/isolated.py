"""Keeping a sub-agent out of its caller's checkpoints."""

from typing import Any

from langchain_core.runnables import Runnable

from grapharc._api.compiled import CompiledGraphARC
from grapharc._subgraphs.isolated import Isolated


def isolated(runnable: Runnable[Any, Any] | CompiledGraphARC) -> Any:
    """`runnable`, but every call starts fresh and stores nothing, whatever config it is handed.

    Callbacks, tags, metadata and token metering still reach it.

    It takes any Runnable or a compiled GraphARC graph, for which `compile(checkpointer=False)` does the same.
    Its questions are returned to the caller, and cannot be resumed. As a subgraph it starts again from its
    first node when the parent resumes.
    """
    if isinstance(runnable, CompiledGraphARC):
        return runnable._without_checkpointer()
    if not isinstance(runnable, Runnable):
        raise TypeError(f"isolated() takes a Runnable or a compiled graph, got {type(runnable).__name__}")
    return Isolated(runnable)
