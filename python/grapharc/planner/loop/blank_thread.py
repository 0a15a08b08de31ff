"""Gives a round a blank thread, even if an earlier run has used that id.

Input alone cannot do that: it reaches neither a field without a value nor a join that was left half
full. An empty checkpoint on top of the thread does, and the history below it stays.
"""

from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    empty_checkpoint,
)
from langgraph.constants import START

from grapharc._waits import Wait, Waits


def blank_thread(saver: BaseCheckpointSaver[Any], thread_id: str) -> Waits[None]:
    config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    latest = yield Wait(partial(saver.get_tuple, config), partial(saver.aget_tuple, config))
    if latest is not None:
        blank = _blank_after(latest, saver)
        yield Wait(partial(saver.put, *blank), partial(saver.aput, *blank))


def _blank_after(
    latest: CheckpointTuple, saver: BaseCheckpointSaver[Any]
) -> tuple[RunnableConfig, Checkpoint, CheckpointMetadata, ChannelVersions]:
    # Some savers store values by version, so versions must go on rising, and one channel carries that.
    # A reduced field must not: with a version and no value, LangGraph rebuilds it from the history.
    highest = max(latest.checkpoint["channel_versions"].values(), default=None)
    versions: ChannelVersions = {START: saver.get_next_version(highest, None)}
    checkpoint = empty_checkpoint()
    checkpoint.update({"v": latest.checkpoint["v"], "channel_versions": versions})
    metadata = CheckpointMetadata(source="update", step=latest.metadata.get("step", -1) + 1, parents={})
    return latest.config, checkpoint, metadata, versions
