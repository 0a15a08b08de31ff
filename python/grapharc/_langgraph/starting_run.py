"""Where a LangGraph run that is just starting will be stored.

No callback is told that. A run's metadata keeps its caller's thread id whatever thread it is given, and
never names its saver. So this reads both from the frame of `Pregel.stream`, which has settled them by the
time that it reports its start, and has loaded nothing yet.
"""

from types import FrameType
from typing import Any, NamedTuple

from langchain_core.callbacks import CallbackManager
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from grapharc._langgraph import keys


class RootRun(NamedTuple):
    """A run that is stored in the root namespace of its thread."""

    saver: BaseCheckpointSaver[Any]
    thread_id: str


def starting_root_run(frame: FrameType | None) -> RootRun | None:
    """`frame` is the caller of a handler's `on_chain_start`. None if anything else is starting."""
    while frame is not None and frame.f_globals.get("__name__") == CallbackManager.__module__:
        frame = frame.f_back
    if (
        frame is None
        or frame.f_code.co_name not in ("stream", "astream")
        or frame.f_globals.get("__name__") != Pregel.__module__
    ):
        return None
    names = frame.f_locals
    saver, configurable = names.get("checkpointer"), names.get("config", {}).get("configurable", {})
    # LangGraph ignores the namespace of a run that belongs to no task.
    has_namespace = keys.TASK_ID in configurable and configurable.get("checkpoint_ns")
    if has_namespace or not isinstance(saver, BaseCheckpointSaver):
        return None
    return RootRun(saver, str(configurable.get("thread_id")))
