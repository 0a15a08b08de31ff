"""`astream_events`. LangChain makes the events, from callbacks and from a Runnable's stream."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from grapharc._engines.chunks import detach_event
from grapharc._engines.direct.listener import Listener
from grapharc._graph.spec import GRAPH_NAME
from grapharc._limits.bounded import to_the_end
from grapharc._waits import Wait

# The keywords of `astream_events` that are its own, and not those of the stream under it.
KEYWORDS = frozenset(
    {"version", *(f"{way}_{what}" for way in ("include", "exclude") for what in ("names", "tags", "types"))}
)


class Reader(Listener):
    """Holds the run between steps until the reader has caught up. LangChain's own queue has no bound."""

    def __init__(self) -> None:
        self.is_waiting = asyncio.Event()

    def between_steps(self) -> Wait:
        return Wait(lambda: None, self._caught_up)

    async def _caught_up(self) -> None:
        # Events that are on their way reach the queue in the next turn of the loop.
        await asyncio.sleep(0)
        while not self.is_waiting.is_set():
            await self.is_waiting.wait()


class _Graph(Runnable[Any, Any]):
    def __init__(self, stream: Callable[[RunnableConfig], AsyncGenerator[Any, None]]) -> None:
        self.name = GRAPH_NAME
        self._stream = stream

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        raise NotImplementedError("it only streams")

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self._stream(config or {})


async def events_of(
    stream: Callable[[RunnableConfig, Listener], AsyncGenerator[Any, None]],
    given: Any,
    config: RunnableConfig,
    keywords: Mapping[str, Any],
) -> AsyncGenerator[Any, None]:
    """`stream` is given `config` with LangChain's handler added, and a listener to add to its run."""
    reader, running = Reader(), None

    def start(with_handler: RunnableConfig) -> AsyncGenerator[Any, None]:
        nonlocal running
        running = asyncio.current_task()
        return stream(with_handler, reader)

    own = {name: value for name, value in keywords.items() if name in KEYWORDS}
    events: Any = _Graph(start).astream_events(given, config, **own)
    try:
        async with aclosing(events):
            reader.is_waiting.set()
            async for event in events:
                reader.is_waiting.clear()
                yield detach_event(event)
                reader.is_waiting.set()
    finally:
        # LangChain has cancelled it, but gives up waiting at a second cancellation.
        if running is not None and not running.done():
            await to_the_end(running)
