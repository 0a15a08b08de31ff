"""How a thread's spend is stored, with nothing but a saver's public methods.

It has a namespace of its own, so that no fork, edit or migration of the thread's checkpoints touches it, and
pruning, which keeps each namespace's latest, keeps it. The checkpoint there holds a total. Each run adds a
pending write with its own figures, which it replaces as it goes, so runs in two processes lose nothing.
"""

from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, empty_checkpoint

from grapharc._langgraph.checkpoints import RESUME, Write
from grapharc._limits.budget import USD_PLACES
from grapharc.observe._values import known_total

NAMESPACE = "__grapharc_spend__"

_TOTAL = "grapharc_spend"
# The figures of the runs that had not ended when the total was made. A later write replaces them.
_UNFINISHED = "grapharc_unfinished"
# The ids count up, and sort before those of a graph's checkpoints.
_ID_PREFIX = "00000000-0000-6000-8000-"


class ThreadSpend(NamedTuple):
    tokens: int = 0
    cost_usd: float | None = None
    estimated_tokens: int = 0
    iterations: int = 0
    seconds: float = 0.0


def address(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    place = {"thread_id": thread_id, "checkpoint_ns": NAMESPACE}
    return {"configurable": place | {"checkpoint_id": checkpoint_id} if checkpoint_id else place}


def total_of(saved: CheckpointTuple) -> ThreadSpend:
    return _sum([saved.metadata.get(_TOTAL), *_shares(saved).values()])


def _shares(saved: CheckpointTuple) -> dict[str, Any]:
    carried: Any = saved.metadata.get(_UNFINISHED, {})
    return {**carried, **{run: share for run, _, share in saved.pending_writes or ()}}


def _sum(parts: list[Any]) -> ThreadSpend:
    return ThreadSpend(
        sum(part["tokens"] for part in parts),
        known_total((part["cost_usd"] for part in parts), USD_PLACES),
        sum(part["estimated_tokens"] for part in parts),
        sum(part["iterations"] for part in parts),
        round(sum(part["seconds"] for part in parts), 6),
    )


def successor(saved: CheckpointTuple | None) -> tuple[Checkpoint, CheckpointMetadata]:
    """A checkpoint whose total takes in the runs of `saved` that have ended."""
    number = 0 if saved is None else int(saved.checkpoint["id"].removeprefix(_ID_PREFIX)) + 1
    shares = {} if saved is None else _shares(saved)
    unfinished = {run: share for run, share in shares.items() if share.get(_UNFINISHED)}
    ended = [share for run, share in shares.items() if run not in unfinished]
    total = ThreadSpend() if saved is None else _sum([saved.metadata.get(_TOTAL), *ended])
    checkpoint = empty_checkpoint()
    checkpoint["id"] = f"{_ID_PREFIX}{number:012}"
    metadata: Any = {"source": "update", "step": number, "parents": {}, _TOTAL: total._asdict()}
    return checkpoint, metadata | {_UNFINISHED: unfinished}


def as_writes(share: ThreadSpend, *, has_ended: bool) -> list[Write]:
    """A saver replaces a task's earlier write to this channel."""
    return [(RESUME, share._asdict() | {_UNFINISHED: not has_ended})]
