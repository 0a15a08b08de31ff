"""Where LangGraph keeps a task's writes in a cache."""

from collections.abc import Callable
from typing import Any

from langgraph.cache.base import FullKey, Namespace
from langgraph.types import CachePolicy
from xxhash import xxh3_128_hexdigest

_WRITES = "__pregel_ns_writes"
# For a function that has no name to go by.
UNNAMED = "__dynamic__"


def cache_name_of(function: Any) -> str:
    """`function` may be a node's runnable too, or a node of a compiled graph."""
    from langgraph.pregel._call import identifier

    return identifier(function) or UNNAMED


def node_namespace(cache_name: str, node: str) -> Namespace:
    return _WRITES, cache_name, node


def function_namespace(function: Callable[..., Any]) -> Namespace:
    return _WRITES, cache_name_of(function)


def node_in(namespace: Namespace) -> str | None:
    """None for that of a `@task`."""
    return namespace[2] if len(namespace) == 3 and namespace[0] == _WRITES else None


def cache_key(namespace: Namespace, policy: CachePolicy[Any], /, *args: Any, **kwargs: Any) -> FullKey:
    key = policy.key_func(*args, **kwargs)
    return namespace, xxh3_128_hexdigest(key.encode() if isinstance(key, str) else key)
