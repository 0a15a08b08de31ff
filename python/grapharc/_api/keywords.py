"""The keywords that every entry point shares with LangGraph's."""

import warnings
from collections.abc import Collection
from dataclasses import is_dataclass
from typing import Any, TypedDict, get_args

from langgraph.types import Durability
from pydantic import BaseModel

from grapharc._engines.base import Pauses, RunOptions
from grapharc._errors import listing
from grapharc._langgraph.config import inherited_context
from grapharc._locks.acquisition import OnBusy


class RunKeywords(TypedDict, total=False):
    context: Any
    checkpoint_id: str | None
    durability: Durability | None
    interrupt_before: Pauses
    interrupt_after: Pauses
    on_busy: OnBusy | None
    busy_timeout: float | None
    actor: str | None


def with_keywords(options: RunOptions, given: Any, nodes: Collection[str]) -> RunOptions:
    """A stream hands all others on to LangGraph."""
    if not given:
        return options
    streaming = dict(given)
    ours = {name: streaming.pop(name) for name in RunKeywords.__annotations__ if name in streaming}
    if streaming and options.entry.endswith("invoke"):
        raise TypeError(f"{options.entry}() got an unexpected keyword argument {next(iter(streaming))!r}")
    if ours.get("durability") not in (None, *get_args(Durability)):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', got {ours['durability']!r}")
    for keyword in ("interrupt_before", "interrupt_after"):
        ours[keyword], unknown = pauses(ours.get(keyword), nodes)
        if unknown:
            warnings.warn(f"{keyword} names unknown nodes: {listing(unknown)}", stacklevel=3)
    return options._replace(streaming=streaming, **ours)


def with_context(options: RunOptions, schema: type[Any] | None) -> RunOptions:
    """The run's own context, as an instance of `schema`, or else that of the graph around it."""
    context = options.context
    if isinstance(context, dict) and schema and (issubclass(schema, BaseModel) or is_dataclass(schema)):
        context = schema(**context)
    # LangGraph takes an empty context for none, and the engines have to agree.
    context = context or inherited_context(options.config)
    return options if context is options.context else options._replace(context=context)


def pauses(names: Pauses, nodes: Collection[str]) -> tuple[Pauses, list[str]]:
    """`names` as a list unless it is "*", and those among them that are no node."""
    if not names or names == "*":
        return names, []
    listed = [names] if isinstance(names, str) else list(names)
    return listed, [name for name in listed if name not in nodes]
