"""The arguments that LangGraph gives a function by their names."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from inspect import Parameter
from types import UnionType
from typing import Any, Union, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.store.base import BaseStore
from langgraph.types import StreamWriter

from grapharc._callables import annotation_of, parameters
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
    bound = fn.keywords if isinstance(fn, partial) else {}
    wanted = []
    for place, parameter in enumerate(parameters(fn)):
        by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if place and by_keyword and parameter.name in _NODE_EXTRAS and parameter.name not in bound:
            if parameter.annotation is parameter.empty:
                # Without an annotation, a second positional parameter is the run's context.
                is_wanted = parameter.default is parameter.empty and (
                    place > 1 or parameter.kind is parameter.KEYWORD_ONLY
                )
            else:
                has_no_value = parameter.default is parameter.empty or parameter.default is None
                is_wanted = has_no_value and _has_langgraphs_type(fn, parameter)
            wanted += [parameter.name] * is_wanted
    return wanted


def _has_langgraphs_type(fn: Callable[..., Any], parameter: Parameter) -> bool:
    name, expected = _NODE_EXTRAS[parameter.name]
    if (annotation := annotation_of(fn, parameter.name)) is None:
        # It was imported for the type checker alone.
        return re.search(rf"\b{name}\b", str(parameter.annotation)) is not None
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return any(
        member == expected or expected in getattr(get_origin(member) or member, "__mro__", ())
        for member in members
    )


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
