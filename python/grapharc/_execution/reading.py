"""What a body reads of the state through LangGraph's config, as `ToolNode` does for its tools, is a copy."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from grapharc._langgraph import keys
from grapharc._state.isolation import COPYING, Isolation
from grapharc._state.views import View

Read = Callable[..., Any]


def copying_read(read: Read, channels: Collection[str], isolation: Isolation) -> Read:
    # `ToolNode` takes the channels' names from the second argument of this partial.
    return partial(_copied, read, channels, isolation)


def _copied(
    read: Read,
    channels: Collection[str],
    isolation: Isolation,
    select: str | Sequence[str],
    fresh: bool = False,
) -> Any:
    found = read(select, fresh)
    return isolation.detach(found) if isinstance(select, str) else isolation.detach_fields(found)


def state_reader(read: Read, view: View) -> Callable[[], Any]:
    """For a worker whose tools ask for the state, which its payload is not. `read` gives copies."""
    return lambda: view.build(read([*view.channels, *view.managed]))


def with_copying_reads(config: RunnableConfig, channels: Collection[str], view: View) -> RunnableConfig:
    configurable = config["configurable"]
    read = copying_read(configurable[keys.READ], channels, COPYING)
    read_state = configurable.get(keys.READ_STATE) and state_reader(read, view)
    return {**config, "configurable": {**configurable, keys.READ: read, keys.READ_STATE: read_state}}
