"""The saver of a subgraph that keeps a journal on LangGraph."""

from functools import wraps
from typing import Any

from grapharc._savers.proxy import SaverProxy
from grapharc._subgraphs.journal import Journal, with_entries_seen


class JournalSaver(SaverProxy):
    def __init__(self, saver: Any, journal: Journal) -> None:
        super().__init__(saver)
        self._journal = journal

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name not in ("put", "aput"):
            return found
        return wraps(found)(
            lambda config, checkpoint, *rest: found(config, with_entries_seen(checkpoint), *rest)
        )

    def get_tuple(self, config: Any) -> Any:
        self._journal.note_loaded(saved := self.__wrapped__.get_tuple(config))
        return saved

    async def aget_tuple(self, config: Any) -> Any:
        self._journal.note_loaded(saved := await self.__wrapped__.aget_tuple(config))
        return saved
