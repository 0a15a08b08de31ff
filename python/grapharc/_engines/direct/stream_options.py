"""What a stream was asked for, and the form in which its reader gets each chunk."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from langgraph.constants import START

from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._langgraph.checkpoints import INTERRUPT
from grapharc._langgraph.streams import HANDLER_MODES, Chunk
from grapharc._state.views import View

MODES = frozenset({"checkpoints", "custom", "debug", "tasks", "updates", "values", *HANDLER_MODES})
KEYWORDS = frozenset({"control", "output_keys", "stream_mode", "subgraphs", "version"})


def modes_of(keywords: Mapping[str, Any]) -> frozenset[str]:
    asked = keywords.get("stream_mode")
    return frozenset(["updates"] if asked is None else [asked] if isinstance(asked, str) else asked)


class StreamOptions:
    modes: frozenset[str] = frozenset()
    subgraphs = False
    output_keys: str | Sequence[str] | None = None
    format: Callable[[Chunk], Any]

    @property
    def is_live(self) -> bool:
        """Whether chunks come while a node runs, which therefore cannot have the reader's thread."""
        return self.subgraphs or "custom" in self.modes or not self.modes.isdisjoint(HANDLER_MODES)


class AskedStream(StreamOptions):
    def __init__(self, plan: ExecutionPlan, keywords: Mapping[str, Any]) -> None:
        self.modes = modes_of(keywords)
        self.subgraphs = bool(keywords.get("subgraphs"))
        self.output_keys = keys = keywords.get("output_keys")
        for key in [keys] if isinstance(keys, str) else keys or ():
            if key not in plan.channels:
                raise ValueError(f"Key {key} not in channels")
        self._schema = plan.schema
        # Only a list of modes labels its chunks. A tuple does not.
        is_labelled = isinstance(keywords.get("stream_mode"), list)
        if keywords.get("version") == "v2":
            self.format = self._as_part
        elif self.subgraphs:
            self.format = tuple if is_labelled else itemgetter(0, 2)
        else:
            self.format = itemgetter(1, 2) if is_labelled else itemgetter(2)

    def _as_part(self, chunk: Chunk) -> dict[str, Any]:
        namespace, mode, data = chunk
        part = {"type": mode, "ns": namespace, "data": data}
        if mode == "values":
            part["interrupts"] = data.pop(INTERRUPT, ()) if isinstance(data, dict) else ()
            part["data"] = _as_model(self._schema.output_view, data, namespace)
        elif mode == "checkpoints" or (mode == "debug" and data["type"] == "checkpoint"):
            checkpoint = data if mode == "checkpoints" else data["payload"]
            if START not in checkpoint["next"]:
                checkpoint["values"] = _as_model(self._schema.view, checkpoint["values"], namespace)
        return part


def _as_model(view: View, values: Any, namespace: tuple[str, ...]) -> Any:
    if not isinstance(values, dict):
        return values
    # LangGraph gives a subgraph's state the class of the outermost graph's, which may not fit it.
    with suppress(*[ValueError] * bool(namespace)):
        return view.build(values)
    return values


NO_STREAM = StreamOptions()
