"""The keywords that every entry point takes for a stored thread."""

import warnings
from collections.abc import Collection
from typing import Any, TypedDict, get_args

from langgraph.types import Durability

from grapharc._engines.base import Pauses, RunOptions
from grapharc._errors import listing


class ThreadKeywords(TypedDict, total=False):
    checkpoint_id: str | None
    durability: Durability | None
    interrupt_before: Pauses
    interrupt_after: Pauses


def with_keywords(options: RunOptions, given: Any, nodes: Collection[str]) -> RunOptions:
    """A stream hands all others on to LangGraph."""
    if not given:
        return options
    streaming = dict(given)
    ours = {name: streaming.pop(name) for name in ThreadKeywords.__annotations__ if name in streaming}
    if streaming and options.entry.endswith("invoke"):
        raise TypeError(f"{options.entry}() got an unexpected keyword argument {next(iter(streaming))!r}")
    if ours.get("durability") not in (None, *get_args(Durability)):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', got {ours['durability']!r}")
    for keyword in ("interrupt_before", "interrupt_after"):
        ours[keyword], unknown = pauses(ours.get(keyword), nodes)
        if unknown:
            warnings.warn(f"{keyword} names unknown nodes: {listing(unknown)}", stacklevel=3)
    return options._replace(streaming=streaming, **ours)


def pauses(names: Pauses, nodes: Collection[str]) -> tuple[Pauses, list[str]]:
    """`names` as a list unless it is "*", and those among them that are no node."""
    if not names or names == "*":
        return names, []
    listed = [names] if isinstance(names, str) else list(names)
    return listed, [name for name in listed if name not in nodes]
