"""Chunks, events and callback runs in a form that two runs can be compared in."""

import dataclasses
import re
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from pydantic import BaseModel

_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\b[0-9a-f]{32}\b")


def canonical(value):
    """Without ids, times, the order of keys, and the private keys of a config."""
    if isinstance(value, BaseModel):
        return type(value).__name__, canonical(dict(value))
    if dataclasses.is_dataclass(value):
        return type(value).__name__, canonical(
            {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        )
    if isinstance(value, dict):
        if any(map(_ID.search, value)):
            return sorted(repr(canonical(pair)) for pair in value.items())
        # To name the outermost graph's namespace is to name none. The LangGraph engine does so beside a
        # checkpoint's id, and LangGraph then keeps it in the metadata of every run below.
        has_namespace = value.get("checkpoint_ns") and not {"checkpoint_id", "langgraph_node"} <= value.keys()
        return {
            key: sorted(item) if key == "tags" else canonical(item)
            for key, item in sorted(value.items())
            if key != "timestamp"
            and not key.startswith(("__grapharc", "grapharc_ctx", "__pregel"))
            and (key != "checkpoint_ns" or has_namespace)
        }
    if isinstance(value, list | tuple):
        return type(value)(map(canonical, value))
    if isinstance(value, BaseException):
        return type(value).__name__
    if value is None or isinstance(value, int):
        return value
    return _ID.sub("id", str(value) if isinstance(value, str | UUID) else repr(value))


class RunRecorder(BaseCallbackHandler):
    """Each run with the names of those above it, how it started and how it ended."""

    raise_error = True

    def __init__(self):
        self._runs = {}

    def _start(self, serialized, given, *, run_id, parent_run_id, tags, metadata, name=None, **_):
        above = self._runs[parent_run_id]["path"] if parent_run_id else ()
        start = {"tags": tags, "metadata": metadata, "input": given}
        self._runs[run_id] = {
            "path": (*above, name or (serialized or {}).get("name", "Unnamed")),
            **canonical(start),
            "end": "never",
        }

    def _end(self, outcome, *, run_id, **_):
        self._runs[run_id]["end"] = canonical(outcome)

    on_chain_start = on_chat_model_start = on_tool_start = _start
    on_chain_end = on_chain_error = on_llm_end = on_tool_end = on_tool_error = _end

    def tree(self):
        return list(self._runs.values())
