"""What a saver offers if it can keep other processes off a thread."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._waits import Wait, Waits


class Lease(Protocol):
    @property
    def saver(self) -> Any:
        """The saver, for writes that are refused once the lease is lost."""

    def submit_request(self, *, stops_holder: bool) -> None: ...

    def submit_release(self, *, has_failed: bool) -> bool:
        """It follows all earlier writes. False if it was submitted before."""

    def settled(self, patience: float | None) -> Wait:
        """For all that was submitted. Its result is whether that took no more than `patience` seconds."""

    def is_granted(self) -> bool:
        """It raises if the database gave no answer."""

    def was_overtaken(self, since: float) -> bool:
        """Whether another process surely wrote between that monotonic time and the last request."""

    def seen_checkpoint(self) -> Waits[CheckpointTuple | None]:
        """The thread's latest at the moment of the last request."""

    def confirm(self) -> None:
        """If it may have run out, renew it and wait for that. The holder is stopped if that fails."""


class LeasingSaver(ABC):
    # The same for all savers on one store.
    store_key: Hashable

    @abstractmethod
    def new_lease(self, thread_id: str, on_stop: Callable[[Exception], object]) -> Lease:
        """`on_stop` is called, on any thread, if the lease is lost or another process asks for it."""
