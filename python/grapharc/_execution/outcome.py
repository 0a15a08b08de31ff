"""How a run ended, for the `run_end` event of an audited trace."""

from collections.abc import Iterable
from typing import Any

from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand

from grapharc._errors import BudgetExceeded, ThreadLostError, describe


class RunOutcome:
    """The engines note here what the run's result or error does not tell."""

    # Whether the run is known to have paused, even if its stream is then closed.
    has_paused = False
    # Whether LangGraph has paused a run with no saver, of which it does not say what is due.
    has_stopped_unstored = False

    def __init__(self) -> None:
        self._asking: set[str] = set()
        self._due: set[str] = set()

    def note_question(self, node: str) -> None:
        self._asking.add(node)
        self.has_paused = True

    def note_due(self, nodes: Iterable[str]) -> None:
        """If the run returns while nodes are due, it has paused before them."""
        self._due = set(nodes)

    def details(self, cause: BaseException | None) -> tuple[str | None, dict[str, Any]]:
        """The event's error and its other keys. `cause` is what the run raised."""
        outcome, waiting = self._name(cause), sorted(self._asking or self._due)
        if outcome == "paused":
            return None, {"outcome": outcome, "next": waiting or None}
        error = None if cause is None or outcome in ("completed", "drained") else describe(cause)
        return error, {"outcome": outcome}

    def _name(self, cause: BaseException | None) -> str:
        is_waiting = bool(self._asking or self._due)
        if cause is None:
            return "paused" if is_waiting or self.has_stopped_unstored else "completed"
        if isinstance(cause, ThreadLostError) or not isinstance(cause, Exception):
            was_left = isinstance(cause, GeneratorExit | ThreadLostError)
            return "paused" if was_left and self.has_paused and is_waiting else "cancelled"
        return next((name for kind, name in _BY_ERROR if isinstance(cause, kind)), "failed")


_BY_ERROR = (
    (BudgetExceeded, "budget"),
    (GraphInterrupt, "paused"),
    (GraphDrained, "drained"),
    (ParentCommand, "completed"),
)
