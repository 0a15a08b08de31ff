"""The arguments that LangGraph gives a function by their names."""

from collections.abc import Callable, Iterable
from inspect import Parameter
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import DEFAULT_RUNTIME

from grapharc._callables import parameters
from grapharc._langgraph import keys

# What a router may ask for by name, and the types that its annotation must then mention.
_EXTRAS = {
    "config": ("RunnableConfig",),
    "writer": ("StreamWriter", "Callable"),
    "store": ("BaseStore",),
    "runtime": ("",),
    "previous": ("",),
}


def extras_for(router: Callable[..., Any]) -> list[str]:
    """The keywords that `router` wants filled from its task's config."""
    return [parameter.name for parameter in parameters(router)[1:] if _is_extra(parameter)]


def _is_extra(parameter: Parameter) -> bool:
    by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    types = _EXTRAS.get(parameter.name, ()) if by_keyword else ()
    return any(parameter.annotation is parameter.empty or name in str(parameter.annotation) for name in types)


def pick_extras(names: Iterable[str], config: RunnableConfig) -> dict[str, Any]:
    runtime = config["configurable"].get(keys.RUNTIME, DEFAULT_RUNTIME)
    given = {
        "config": config,
        "writer": runtime.stream_writer,
        "store": runtime.store,
        "runtime": runtime,
        "previous": runtime.previous,
    }
    return {name: given[name] for name in names}
