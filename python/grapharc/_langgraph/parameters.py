"""The arguments that LangGraph gives a function by their names."""

import re
from collections.abc import Callable, Iterable
from inspect import Parameter
from types import UnionType
from typing import Any, ForwardRef, Union, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.store.base import BaseStore
from langgraph.types import StreamWriter

from grapharc._callables import annotation_of, leaves_open, parameters
from grapharc._langgraph import keys

# What a router may ask for by name, and the types that its annotation must then mention.
_EXTRAS = {
    "config": ("RunnableConfig",),
    "writer": ("StreamWriter", "Callable"),
    "store": ("BaseStore",),
    "runtime": ("",),
    "previous": ("",),
}
_NODE_EXTRAS: dict[str, tuple[str, Any]] = {
    "config": ("RunnableConfig", RunnableConfig),
    "runtime": ("Runtime", Runtime),
    "store": ("BaseStore", BaseStore),
    "writer": ("StreamWriter", StreamWriter),
}


def extras_for(router: Callable[..., Any]) -> list[str]:
    """The keywords that `router` wants filled from its task's config."""
    return [parameter.name for parameter in parameters(router)[1:] if _is_extra(parameter)]


def _is_extra(parameter: Parameter) -> bool:
    by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    types = _EXTRAS.get(parameter.name, ()) if by_keyword else ()
    return any(parameter.annotation is parameter.empty or name in str(parameter.annotation) for name in types)


def extras_for_node(fn: Callable[..., Any]) -> list[str]:
    """Those of a node's function. A parameter that has a value of its own keeps it."""
    return [
        parameter.name
        for place, parameter in enumerate(parameters(fn))
        if place and _is_node_extra(fn, place, parameter) and leaves_open(fn, parameter.name)
    ]


def _is_node_extra(fn: Callable[..., Any], place: int, parameter: Parameter) -> bool:
    by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    if not by_keyword or parameter.name not in _NODE_EXTRAS:
        return False
    if place == 1 and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
        # The run's context would go here otherwise, so a default never applies.
        return _has_langgraphs_type(fn, parameter)
    if parameter.default is parameter.empty:
        # LangGraph fills `runtime` whatever its annotation.
        by_name = parameter.annotation is parameter.empty or parameter.name == "runtime"
        return by_name or _has_langgraphs_type(fn, parameter)
    return parameter.default is None and _has_langgraphs_type(fn, parameter)


def _has_langgraphs_type(fn: Callable[..., Any], parameter: Parameter) -> bool:
    return _mentions(annotation_of(fn, parameter.name) or parameter.annotation, *_NODE_EXTRAS[parameter.name])


def _mentions(annotation: Any, name: str, expected: Any) -> bool:
    if isinstance(annotation, str | ForwardRef):
        # It was imported for the type checker alone.
        return re.search(rf"\b{name}\b", str(annotation)) is not None
    if (origin := get_origin(annotation)) in (Union, UnionType):
        return any(_mentions(member, name, expected) for member in get_args(annotation))
    return annotation == expected or expected in getattr(origin or annotation, "__mro__", ())


def call_with_extras(fn: Callable[..., Any], names: list[str], /, *args: Any) -> Any:
    return fn(*args, **pick_extras(names, get_config()))


async def acall_with_extras(fn: Callable[..., Any], names: list[str], /, *args: Any) -> Any:
    return await fn(*args, **pick_extras(names, get_config()))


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
