"""Stops a plain LangGraph graph that a task calls from taking the checkpoints of that task's run for its own.

Such a child may hold the saver itself, and never touch the one that is lent to it. But it always inherits
the task's callbacks, and tells them of its start before it loads anything.
"""

import sys
from types import FrameType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from grapharc._errors import CheckpointCollisionError, quote
from grapharc._execution.run import Run
from grapharc._langgraph.starting_run import starting_root_run
from grapharc._locks.stores import is_same_store
from grapharc._savers.proxy import unwrapped
from grapharc._savers.reading import is_on_savers_loop


class CollisionGuard(BaseCallbackHandler):
    raise_error = True
    run_inline = True
    ignore_agent = ignore_chat_model = ignore_custom_event = True
    ignore_llm = ignore_retriever = ignore_retry = True

    def __init__(self, run: Run, saver: Any) -> None:
        self._run = run
        self._saver = saver

    def on_chain_start(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        self.check(sys._getframe(1), name)

    def check(self, caller: FrameType, name: str | None) -> None:
        """`caller` is that of a handler's `on_chain_start`."""
        child, run = starting_root_run(caller), self._run
        # Work that a node has left behind may go on with the thread once the run is over.
        if child is None or run.closed or child.thread_id != str(run.ctx.thread_id):
            return
        if _would_collide(unwrapped(child.saver), unwrapped(self._saver), child.thread_id):
            raise CheckpointCollisionError(
                f"checkpoint collision: graph {name!r} was called within graph {run.ctx.graph!r} with that "
                f"run's checkpointer, its thread {quote(child.thread_id)} and no checkpoint_ns, so it would "
                "take its parent's checkpoints for its own. Pass it the node's config unchanged or none, "
                "give it a thread_id of its own, or wrap it in grapharc.isolated()"
            )


def _would_collide(saver: Any, parents: Any, thread_id: str) -> bool:
    """Only on evidence, since a child may well have this thread id in a database of its own."""
    if (is_same := is_same_store(saver, parents)) is not None:
        return is_same
    if (connection := getattr(saver, "conn", None)) is not None and connection is getattr(
        parents, "conn", None
    ):
        return True
    if is_on_savers_loop(saver) or is_on_savers_loop(parents):
        return False
    try:
        latest = saver.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}})
        return latest is not None and parents.get_tuple(latest.config) is not None
    except NotImplementedError:
        return False
