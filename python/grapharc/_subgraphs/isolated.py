"""Runs a LangGraph or LangChain sub-agent apart from the checkpoints of whatever calls it."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from grapharc._langgraph.config import without_checkpoints


class Isolated(Runnable[Any, Any]):
    """Batches, event streams and the rest of `Runnable` are built on these four methods."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self.runnable = runnable
        self.name = runnable.get_name()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.runnable.invoke(input, _apart(config), **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.runnable.ainvoke(input, _apart(config), **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return self.runnable.stream(input, _apart(config), **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self.runnable.astream(input, _apart(config), **kwargs)


def _apart(config: RunnableConfig | None) -> RunnableConfig:
    apart = without_checkpoints(ensure_config(config))
    if "recursion_limit" not in (config or {}):
        # LangChain's default would replace the far higher one of a graph.
        apart.pop("recursion_limit", None)
    return apart
