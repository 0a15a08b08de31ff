"""How a run is watched as it goes. The runtime knows these protocols, and nothing of OpenTelemetry."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol


class Failure(NamedTuple):
    kind: str
    # As the trace gives it.
    text: str


class Ending(NamedTuple):
    """How a run or a node ended. Each of the `facts` is a scalar, or None if it is not known."""

    facts: Mapping[str, Any]
    failure: Failure | None = None


class Observer(Protocol):
    def start_run(self, facts: Mapping[str, Any]) -> "RunObserver":
        """In the caller's context, which it leaves as it is."""


class RunObserver(Protocol):
    def start_node(self, name: str, step: int) -> "NodeObserver":
        """In the node's own context, where it is the `enclosing_observer` until it ends."""

    def enter_router(self) -> Callable[[], None]:
        """In the router's own context. The result is called when the router is done."""

    def end(self, ending: Ending) -> None: ...


class NodeObserver(Observer, Protocol):
    def end(self, ending: Ending) -> None:
        """From any thread."""

    def for_worker(self) -> "WorkerObserver": ...

    def adopt(self, observed: Any) -> None:
        """Take over what a `WorkerObserver` has seen."""


class WorkerObserver(Protocol):
    """Travels with a node's body to its executor."""

    def start(self) -> Callable[[], Any]:
        """In the body's own context. The result stops it, and gives what is to be sent back."""


class ModelObserver:
    """Marks a callback handler that has no use for any event but those of a model call."""


enclosing_observer: ContextVar[Any] = ContextVar("grapharc_observer", default=None)
_installed: Observer | None = None


def install(observer: Observer | None) -> None:
    global _installed
    _installed = observer


def current_observer() -> Observer | None:
    """A run that starts within an observed node has that node's observer, on a worker too."""
    return enclosing_observer.get() or _installed
