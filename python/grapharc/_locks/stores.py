"""Whether two savers keep their threads in the same place."""

import time
from collections.abc import Callable, Hashable
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from grapharc._locks.leasing import LeasingSaver

# Checkpoints are saved in the background, so a run's first may take a moment to appear.
_FIRST_CHECKPOINT_SECONDS = 2.0


def is_same_store(saver: Any, other: Any) -> bool | None:
    """None if only their contents can tell."""
    if saver is other:
        return True
    key, other_key = _key(saver), _key(other)
    return None if key is None or other_key is None else key == other_key


def _key(saver: Any) -> Hashable:
    if isinstance(saver, LeasingSaver):
        return saver.store_key
    return id(saver.storage) if type(saver) is InMemorySaver else None


def sees_thread(saver: Any, other: Any, thread_id: str, is_moot: Callable[[], bool] = bool) -> bool | None:
    """Whether `saver` finds the latest checkpoint that `other` has, if one comes. It blocks.

    Asking works for every kind of database, and for any number of connections to it.
    """
    give_up = time.monotonic() + _FIRST_CHECKPOINT_SECONDS
    address = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    while (latest := other.get_tuple(address)) is None:
        if time.monotonic() > give_up or is_moot():
            return None
        time.sleep(0.002)
    return saver.get_tuple(latest.config) is not None
