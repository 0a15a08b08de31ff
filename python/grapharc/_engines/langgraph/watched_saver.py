"""Puts LangGraph's calls of a saver under a `SaverWatch`."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

from grapharc._engines.saver_watch import SaverWatch
from grapharc._savers.proxy import SaverProxy

_SYNC_CALLS = frozenset({"get_tuple", "put", "put_writes"})
_ASYNC_CALLS = frozenset({"aget_tuple", "aput", "aput_writes"})


class WatchedSaver(SaverProxy):
    def __init__(self, saver: Any, watch: SaverWatch) -> None:
        super().__init__(saver)
        self._watch = watch
        # A saver with a lock takes one call at a time. Those that queue here instead can be turned back.
        takes_turns = hasattr(saver, "lock")
        self._turn = threading.Lock() if takes_turns else nullcontext()
        self._async_turn = asyncio.Lock() if takes_turns else nullcontext()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name in _SYNC_CALLS:
            return self._watching(name, found)
        return self._awatching(name, found) if name in _ASYNC_CALLS else found

    def _watching(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._turn, self._watch.calling(name):
                return method(*args, **kwargs)

        return call

    def _awatching(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        async def call(*args: Any, **kwargs: Any) -> Any:
            async with self._async_turn:
                with self._watch.calling(name):
                    return await method(*args, **kwargs)

        return call
