"""Pending writes of our own, which LangGraph passes over.

Each is stored under an id that no task has, on a channel whose write a saver replaces.
"""

from typing import Any, Literal
from uuid import UUID, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from grapharc._langgraph.checkpoints import ERROR, INTERRUPT, NULL_TASK_ID, RESUME, Write
from grapharc._savers.proxy import SaverProxy

# `questions` says who asked what. `unrouted` holds the writes of a node whose router then failed.
# `former` has the namespace and the path of a task from before its node was renamed.
Kind = Literal["questions", "unrouted", "former"]

_MARK = "grapharc_annex"


def annex(task_id: str, kind: Kind, content: Any) -> tuple[str, list[Write]]:
    """The id and the writes to store."""
    return str(uuid5(UUID(task_id), kind)), [(RESUME, {_MARK: kind, "task": task_id, "content": content})]


def read_annex(channel: str, value: Any) -> tuple[str, Kind, Any] | None:
    """The task that a pending write is an annex of, with its kind and its content."""
    if channel == RESUME and isinstance(value, dict) and _MARK in value:
        return value["task"], value[_MARK], value["content"]
    return None


class UnroutedWritesShown(SaverProxy):
    """For reading a thread's present state: the writes of a node whose router failed are a part of it."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return _with_unrouted(self.__wrapped__.get_tuple(config), config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return _with_unrouted(await self.__wrapped__.aget_tuple(config), config)


def _with_unrouted(saved: CheckpointTuple | None, config: RunnableConfig) -> CheckpointTuple | None:
    if saved is None or not saved.pending_writes or config["configurable"].get("checkpoint_id"):
        return saved
    pending = saved.pending_writes
    finished = {task for task, channel, _ in pending if channel not in (ERROR, INTERRUPT, RESUME)}
    annexes = filter(None, (read_annex(channel, value) for _, channel, value in pending))
    unrouted = [
        write
        for task, kind, writes in annexes
        if kind == "unrouted" and task not in finished
        for write in writes
    ]
    # As a caller's writes, they count while their task is still shown as due.
    return saved._replace(
        pending_writes=[*pending, *((NULL_TASK_ID, channel, value) for channel, value in unrouted)]
    )
