"""Keeps a graph that a node calls out of the checkpoints of the runs that enclose it.

With an enclosing run's thread id and database, the child would load that run's checkpoint as its own,
do no work and return nothing. It gets a saver in memory instead, which lasts as long as the node.
"""

from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from grapharc._langgraph.config import is_of_a_task, stored_thread
from grapharc._locks.stores import is_same_store, sees_thread
from grapharc._savers.outages import explaining_outage, is_outage

Saver = BaseCheckpointSaver[Any]
Threads = tuple[tuple[Saver, str], ...]

# A run with a thread id of its own hides the config of those around it, so they are noted here too.
noted_threads: ContextVar[Threads] = ContextVar("grapharc_enclosing_threads", default=())
_stand_ins: ContextVar[tuple[tuple[object, str, Saver], ...]] = ContextVar("grapharc_stand_ins", default=())


def enclosing_threads() -> Threads:
    config = var_child_runnable_config.get()
    nearest = stored_thread(config) if config else None
    return (*noted_threads.get(), nearest) if nearest else noted_threads.get()


def savers_holding(thread_id: str) -> list[Saver]:
    return [saver for saver, thread in enclosing_threads() if thread == str(thread_id)]


def is_nested(given: RunnableConfig | None) -> bool:
    """Whether a call with this config is made by a node or a router, of any graph."""
    return bool(noted_threads.get()) or any(map(is_of_a_task, (given, var_child_runnable_config.get())))


def shares_storage(saver: Saver, others: list[Saver], thread_id: str) -> bool:
    """Whether `saver` sees what one of `others` stores. It may block. When in doubt, it does."""
    with explaining_outage(thread_id):
        return any(_shares(saver, other, thread_id) for other in others)


def _shares(saver: Saver, other: Saver, thread_id: str) -> bool:
    if (is_same := is_same_store(saver, other)) is not None:
        return is_same
    try:
        return sees_thread(saver, other, thread_id) is not False
    except Exception as error:
        # A graph with a database of its own would otherwise forget its thread without a word.
        if is_outage(error):
            raise
        return True


def new_stand_in(owner: object, saver: Saver, thread_id: str) -> None:
    """From now on, in this node's context, `owner` keeps the thread in memory."""
    others = (entry for entry in _stand_ins.get() if entry[:2] != (owner, thread_id))
    _stand_ins.set((*others, (owner, thread_id, InMemorySaver(serde=saver.serde))))


def stand_in(owner: object, thread_id: str | None) -> Saver | None:
    for entry in _stand_ins.get():
        if entry[:2] == (owner, thread_id):
            return entry[2]
    return None
