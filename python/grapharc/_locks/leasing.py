"""What a saver offers if it can keep other processes off a thread."""

from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._waits import Signal, Waits


class Lease(Protocol):
    @property
    def saver(self) -> Any:
        """The saver, for writes that are refused once the lease is lost."""

    def request(self, *, stops_holder: bool) -> Signal:
        """The signal is set once `is_granted` has the answer."""

    def is_granted(self) -> bool:
        """It raises if the database gave no answer."""

    def seen_checkpoint(self) -> Waits[CheckpointTuple | None]:
        """The thread's latest at the moment of the last request."""

    def confirm(self) -> None:
        """If it may have run out, renew it and wait for that. The holder is stopped if that fails."""

    def release(self, *, has_failed: bool) -> Signal | None:
        """It follows all earlier writes. None if it was asked for before."""


class LeasingSaver(ABC):
    # The same for all savers on one store.
    store_key: Hashable

    @abstractmethod
    def new_lease(
        self, thread_id: str, on_stop: Callable[[Exception], object], loop: AbstractEventLoop | None
    ) -> Lease:
        """`loop` is that of an async holder.

        `on_stop` is called, on any thread, if the lease is lost or another process asks for it.
        """
