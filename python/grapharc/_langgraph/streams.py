"""The handlers and the channel through which LangGraph streams what happens inside a node."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import _set_config_context
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langgraph._internal._config import get_callback_manager_for_config
from langgraph._internal._runnable import _split_handlers, _trace_payload
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2
from langgraph.pregel._tools import StreamToolCallHandler
from langgraph.pregel.protocol import StreamProtocol

# The namespace of the graph that it comes from, its mode, and its payload.
Chunk = tuple[tuple[str, ...], str, Any]

_HANDLERS = {"messages": StreamMessagesHandler, "tools": StreamToolCallHandler}
HANDLER_MODES = frozenset(_HANDLERS)
_KINDS = tuple(_HANDLERS.values())


def stream_handlers(
    modes: Collection[str], deliver: Callable[[Chunk], None], subgraphs: bool, namespace: str
) -> list[Any]:
    own = tuple(namespace.split("|")) if namespace else ()
    return [kind(deliver, subgraphs, parent_ns=own) for mode, kind in _HANDLERS.items() if mode in modes]


def is_for_another_graph(handler: BaseCallbackHandler, modes: Collection[str]) -> bool:
    """Whether a graph with a thread of its own keeps its runs from this handler of an enclosing stream."""
    if "messages" in modes and isinstance(handler, StreamMessagesHandlerV2):
        return True
    return isinstance(handler, StreamMessagesHandler | StreamToolCallHandler) and not handler.subgraphs


def output_taps(handlers: Iterable[BaseCallbackHandler]) -> list[Any]:
    """Those that want a run's output as a stream, as that of `astream_events` does."""
    return [
        one
        for one in handlers
        if hasattr(one, "tap_output_aiter")
        and not isinstance(one, _KINDS)
        and isinstance(one, _StreamingCallbackHandler)
    ]


def graph_callbacks(config: RunnableConfig) -> CallbackManager:
    """With the tags and the metadata that tracing tools expect of a LangGraph run."""
    manager = get_callback_manager_for_config(config)
    if "ls_integration" not in manager.metadata:
        manager.add_metadata({"ls_integration": "langgraph"})
    return manager


def trace_under(config: RunnableConfig) -> None:
    """In the current context, LangSmith's `@traceable` nests under the run that `config` belongs to."""
    _set_config_context(config)


def set_state_mapper(graph: Any, build: Callable[[dict[str, Any]], Any]) -> None:
    graph._output_mapper = graph._state_mapper = build


class SharedStream(StreamProtocol):
    """What subgraphs stream to. LangGraph's call it, and ours, whose chunks are copies already, use `put`."""

    __slots__ = ("put",)

    def __init__(
        self, put: Callable[[Chunk], None], modes: Collection[Any], copy: Callable[[str, Any], Any]
    ) -> None:
        super().__init__(lambda chunk: put((chunk[0], chunk[1], copy(chunk[1], chunk[2]))), set(modes))
        self.put = put


def as_each_sees_it(
    handlers: list[BaseCallbackHandler], value: Any, process: Callable[[Any], Any] | None
) -> list[tuple[list[BaseCallbackHandler], Any]]:
    """A node's input or output, for each group of handlers. Its trace policy holds for tracers alone."""
    if (recorded := _trace_payload(value, process)) is value:
        return [(handlers, value)]
    others, tracers = _split_handlers(CallbackManager(handlers))
    return [(others.handlers, value), (tracers.handlers, recorded)]
