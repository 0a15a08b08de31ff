"""Tells apart the parts of one node that may each ask a question, such as parallel tool calls."""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any, TypedDict
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables.config import var_child_runnable_config

from grapharc._execution.collision import CollisionGuard


class Asker(TypedDict, total=False):
    """Who asked a question. It is empty for a node's own code, whose questions come in a fixed order."""

    call_id: str | None
    # The tool's name and its input.
    call: str
    # Whether it ran beside others, so that its place among the questions means nothing.
    is_concurrent: bool
    id: str
    value: Any


class OpenRuns(BaseCallbackHandler):
    """The tools and chains that are running in one task."""

    # It is told of each start from here, since a further handler would cost every model call its time.
    guard: CollisionGuard

    raise_error = True
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._runs: dict[UUID | None, tuple[UUID | None, Asker]] = {}

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        self.guard.check(sys._getframe(1), details.get("name"))
        self._runs[run_id] = parent_run_id, {}

    def on_tool_start(
        self,
        serialized: dict[str, Any] | None,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **details: Any,
    ) -> None:
        call = f"{(serialized or {}).get('name')}({input_str})"
        self._runs[run_id] = parent_run_id, {"call_id": details.get("tool_call_id"), "call": call}

    def _close(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._runs.pop(run_id, None)

    on_chain_end = on_chain_error = on_tool_end = on_tool_error = _close

    def asker(self, frame: FrameType | None) -> Asker:
        """Of the code that is running in `frame`."""
        config = var_child_runnable_config.get() or {}
        runs, run_id = self._runs.copy(), getattr(config.get("callbacks"), "parent_run_id", None)
        if run_id not in runs:
            return {"is_concurrent": True} if _was_spawned(frame) else {}
        asker: Asker = {}
        while run_id in runs:
            run_id, outer = runs.pop(run_id)
            asker = outer or asker
        return {**asker, "is_concurrent": True} if runs else asker.copy()


def _was_spawned(frame: FrameType | None) -> bool:
    """Whether it runs on a thread or in an asyncio task that the node started."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("grapharc._", "asyncio.events", "asyncio.runners")):
            return module.startswith("asyncio")
        frame = frame.f_back
    return True


def tool_calls_in(values: Iterable[Any]) -> set[str]:
    """The ids of the latest tool calls in a task's input. They are the same when it runs again."""
    ids: set[str] = set()
    for value in values:
        if isinstance(value, dict):
            is_call = value.get("type") == "tool_call" and isinstance(value.get("id"), str)
            ids |= (
                {value["id"]}
                if is_call
                else tool_calls_in(value[key] for key in ("tool_call", "messages") if key in value)
            )
        elif isinstance(value, list):
            latest = next((item for item in reversed(value) if isinstance(item, AIMessage)), None)
            ids |= tool_calls_in(
                latest.tool_calls if latest else (item for item in value if isinstance(item, dict))
            )
        elif isinstance(messages := getattr(value, "messages", None), list):
            ids |= tool_calls_in([messages])
    return ids
