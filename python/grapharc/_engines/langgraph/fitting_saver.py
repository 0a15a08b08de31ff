"""Gives LangGraph a checkpoint that an earlier graph wrote in a form that today's can go on from."""

from collections.abc import AsyncIterator, Callable, Container, Iterator
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._langgraph.checkpoints import INTERRUPT, edge_target, join_parts
from grapharc._savers.proxy import SaverProxy


class FittingSaver(SaverProxy):
    def __init__(
        self, saver: Any, channels: Container[str], check: Callable[[CheckpointTuple], None] | None = None
    ) -> None:
        super().__init__(saver)
        self._channels = channels
        self._check = check

    def get_tuple(self, config: Any) -> Any:
        return self._fitted(self.__wrapped__.get_tuple(config))

    async def aget_tuple(self, config: Any) -> Any:
        return self._fitted(await self.__wrapped__.aget_tuple(config))

    def list(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        """A subgraph of a replay is loaded this way."""
        return map(self._fitted, self.__wrapped__.list(*args, **kwargs))

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for saved in [saved async for saved in self.__wrapped__.alist(*args, **kwargs)]:
            yield self._fitted(saved)

    def _fitted(self, saved: CheckpointTuple | None) -> CheckpointTuple | None:
        if saved is None:
            return None
        if self._check is not None:
            self._check(saved)
        versions, seen = saved.checkpoint["channel_versions"], saved.checkpoint["versions_seen"]
        if not (gone := {name: one for name, one in versions.items() if name not in self._channels}):
            return saved
        # Under its version, some savers would find the last value of a dropped edge or join again.
        dropped = {name for name in gone if edge_target(name) or join_parts(name)}
        changes: Any = {
            "channel_versions": {name: one for name, one in versions.items() if name not in dropped},
            # A resume marks only the graph's own channels as seen. Any other would make it pause again.
            "versions_seen": seen | {INTERRUPT: seen.get(INTERRUPT, {}) | gone},
        }
        return saved._replace(checkpoint=saved.checkpoint | changes)
