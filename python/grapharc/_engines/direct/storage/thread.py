"""Where a run is stored, and the checkpoint that it goes on from."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.storage.pending import PendingWrites
from grapharc._errors import unknown_checkpoint
from grapharc._langgraph.checkpoints import live_channels
from grapharc._limits.budget import BudgetMeter
from grapharc._savers.proxy import ThreadedSaver
from grapharc._savers.reading import within_budget
from grapharc._savers.stock import never_waits
from grapharc._waits import Wait, Waits, either
from grapharc.checkpoint import Saver


class StoredThread:
    saved: CheckpointTuple | None = None
    latest_id: str | None = None
    # Whether the thread has a later checkpoint than `saved`.
    is_superseded = False
    # It is raised once the run has begun, so that it is on the trace.
    failure: Exception | None = None
    # It is added to the metadata of each checkpoint.
    stamp: Any = None
    # The values of the `DeltaChannel`s at `saved`.
    replayed: Mapping[str, Any] = {}

    def __init__(
        self, saver: Any, inherited: InheritedConfig, meter: BudgetMeter, *, may_be_edited: bool = False
    ) -> None:
        """Values `may_be_edited` if nodes are given the stored objects themselves."""
        self.saver = saver
        self.threaded_saver: Any = (
            saver if type(saver) in (ThreadedSaver, Saver) or never_waits(saver) else ThreadedSaver(saver)
        )
        self.thread_id = inherited.thread_id
        self.nesting = inherited.nesting
        self.checkpoint_id = inherited.checkpoint_id
        self._config = inherited.config
        self._configurable = {
            **inherited.configurable,
            "thread_id": str(self.thread_id),
            "checkpoint_ns": self.nesting.namespace,
        }
        self._meter = meter
        self.session = (
            saver.open_session(self.config(None), may_be_edited=may_be_edited)
            if type(saver) is Saver
            else None
        )

    def config(self, checkpoint_id: str | None) -> RunnableConfig:
        """A saver copies the scalars of the run's config into each checkpoint's metadata."""
        return {**self._config, "configurable": {**self._configurable, "checkpoint_id": checkpoint_id}}

    def load(self, answered_again: Collection[str] = ()) -> Waits[None]:
        """A subgraph goes back to where it asked one of the questions that are `answered_again`."""
        try:
            yield from self._load(answered_again)
        except Exception as error:
            self.failure = error
            return
        if self.checkpoint_id and self.saved is None:
            raise unknown_checkpoint(self.thread_id, self.checkpoint_id)

    def _load(self, answered_again: Collection[str]) -> Waits[None]:
        saver, threaded, latest = self.saver, self.threaded_saver, self.config(None)
        if (replay := self.nesting.replay) is not None:
            namespace = self.nesting.namespace
            blocking, awaitable = replay.get_checkpoint, replay.aget_checkpoint
            wait = Wait(
                lambda: blocking(namespace, saver, latest), lambda: awaitable(namespace, threaded, latest)
            )
            self.saved = yield self._bounded(wait)
            return
        if self.session is not None:
            self.saved = head = yield from self.session.latest(self._bounded)
        else:
            self.saved = head = yield self._bounded(either(saver.get_tuple, threaded.aget_tuple, latest))
        if head is None:
            return
        self.latest_id = head.checkpoint["id"]
        if self.checkpoint_id and self.checkpoint_id != head.checkpoint["id"]:
            addressed = self.config(self.checkpoint_id)
            self.saved = yield self._bounded(either(saver.get_tuple, threaded.aget_tuple, addressed))
        elif answered_again:
            listing = Wait(lambda: list(saver.list(latest)), lambda: _listed(threaded.alist(latest)))
            history = yield self._bounded(listing)
            self.saved = next((one for one in history if PendingWrites(one).has_asked(answered_again)), head)
        self.is_superseded = self.saved is not None and self.saved.checkpoint["id"] != head.checkpoint["id"]

    def replay(self, deltas: Mapping[str, Any]) -> Waits[None]:
        if (saved := self.saved) is None:
            return
        wait = live_channels(deltas, saved.checkpoint, self.saver, self.threaded_saver, saved.config)
        try:
            channels = yield self._bounded(wait)
        except Exception as error:
            self.failure = error
        else:
            self.replayed = {name: channel.get() for name, channel in channels.items()}

    def _bounded(self, wait: Wait) -> Wait:
        return within_budget(wait, self.saver, self._meter)


async def _listed(checkpoints: AsyncIterator[CheckpointTuple]) -> list[CheckpointTuple]:
    return [saved async for saved in checkpoints]
