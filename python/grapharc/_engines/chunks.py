"""Copies what LangGraph streams, because it hands out the stored objects themselves."""

from collections.abc import Callable, Mapping
from typing import Any

from grapharc._state.isolation import Isolation, detach

# These hold the run's callbacks and savers, and no state.
_PLUMBING = frozenset({"config", "parent_config", "metadata"})
# How far into a chunk an uncopyable field can be: debug event, payload, tasks, task, result.
_FIELD_DEPTH = 5


def chunk_detacher(options: Mapping[str, Any]) -> Callable[[Any], Any]:
    """A function that copies the chunks of a stream that has these keywords."""
    modes = options.get("stream_mode") or "updates"
    if options.get("version") == "v2":
        return lambda part: {**part, "data": detach_payload(part["type"], part["data"])}
    if isinstance(modes, list):
        return lambda chunk: (*chunk[:-1], detach_payload(chunk[-2], chunk[-1]))
    # A tuple of modes gives chunks that do not say which mode they belong to.
    mode = modes if isinstance(modes, str) else None
    if options.get("subgraphs"):
        return lambda chunk: (chunk[0], detach_payload(mode, chunk[1]))
    return lambda chunk: detach_payload(mode, chunk)


def detach_event(event: Any) -> Any:
    if not event["event"].startswith("on_chain_"):
        return event
    return {**event, "data": _detach_parts(event["data"], _FIELD_DEPTH)}


def payload_detacher(isolation: Isolation) -> Callable[[str, Any], Any]:
    return detach_payload if isolation.copies else lambda mode, payload: payload


def detach_payload(mode: str | None, payload: Any) -> Any:
    if mode == "custom":
        return payload
    if mode not in ("values", "updates") and isinstance(payload, dict):
        if {"config", "values", "next"} <= payload.keys():
            return {
                key: part if key in _PLUMBING else _detach_parts(part, _FIELD_DEPTH)
                for key, part in payload.items()
            }
        if payload.get("type") == "checkpoint" and "payload" in payload:
            return {**payload, "payload": detach_payload("checkpoints", payload["payload"])}
        if isinstance(error := payload.get("error"), BaseException):
            # A copy of it would have no traceback.
            return _detach_parts(payload | {"error": None}, _FIELD_DEPTH) | {"error": error}
    return _detach_parts(payload, _FIELD_DEPTH)


def _detach_parts(value: Any, depth: int) -> Any:
    """A copy in which only what cannot be copied is shared."""
    copied = detach(value)
    if copied is not value or depth == 0:
        return copied
    if type(value) is dict:
        return {key: _detach_parts(part, depth - 1) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_detach_parts(part, depth - 1) for part in value)
    return value
