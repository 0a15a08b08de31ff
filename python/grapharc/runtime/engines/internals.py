"""The one module that knows LangGraph's private config keys."""

from collections.abc import Callable, Iterable
from inspect import Parameter
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import DEFAULT_RUNTIME

from grapharc.runtime.callables import parameters

_READ = "__pregel_read"
_RUNTIME = "__pregel_runtime"

# What a router may ask for by name, and the type that its annotation must then mention.
_EXTRAS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "config": ("RunnableConfig", lambda config: config),
    "writer": ("StreamWriter|Callable", lambda config: _runtime(config).stream_writer),
    "store": ("BaseStore", lambda config: _runtime(config).store),
    "runtime": ("", lambda config: _runtime(config)),
    "previous": ("", lambda config: _runtime(config).previous),
}


def read_state(config: RunnableConfig, names: Iterable[str]) -> dict[str, Any]:
    """The stored fields as they were when the step began."""
    values: dict[str, Any] = config["configurable"][_READ](list(names), False)
    return values


def extras_for(router: Callable[..., Any]) -> Callable[[RunnableConfig], dict[str, Any]]:
    """A function that picks from a task's config the keywords that `router` asks for."""
    wanted = [parameter.name for parameter in parameters(router)[1:] if _is_extra(parameter)]
    return lambda config: {name: _EXTRAS[name][1](config) for name in wanted}


def _is_extra(parameter: Parameter) -> bool:
    if parameter.name not in _EXTRAS or parameter.kind not in (
        parameter.POSITIONAL_OR_KEYWORD,
        parameter.KEYWORD_ONLY,
    ):
        return False
    types = _EXTRAS[parameter.name][0].split("|")
    return parameter.annotation is parameter.empty or any(name in str(parameter.annotation) for name in types)


def _runtime(config: RunnableConfig) -> Any:
    return config["configurable"].get(_RUNTIME, DEFAULT_RUNTIME)
