"""A node's `timeout`, as a deadline."""

from time import monotonic

from langgraph.errors import NodeTimeoutError

from grapharc._limits.budget import BudgetMeter
from grapharc._limits.deadline import Deadline


class Timeout(Deadline):
    """The end of one attempt's time, or of the meter's if that comes first. It began `waited` ago."""

    __slots__ = ("_began", "_node", "_seconds")

    def __init__(self, meter: BudgetMeter, node: str, seconds: float, waited: float = 0) -> None:
        super().__init__(meter, f"node {node!r}")
        self._node = node
        self._seconds = seconds
        self._began = monotonic() - waited

    def seconds_left(self) -> float:
        return min(super().seconds_left(), self._began + self._seconds - monotonic())

    def error(self) -> Exception:
        if super().seconds_left() <= 0:
            return super().error()
        return NodeTimeoutError(self._node, monotonic() - self._began, kind="run", run_timeout=self._seconds)
