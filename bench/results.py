"""What one row measured."""

from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Literal

from bench.plan import GROWTH_ROW, LOOPS, NARROW, SIZE_ROW, WIDE, Row
from grapharc.bench.names import DIRECT
from grapharc.bench.turns import Samples


def _ratio(theirs: float, mine: float) -> float:
    """Noise can hide all the time that was added in a round. If it hides both, neither side gains."""
    if mine:
        return theirs / mine
    return inf if theirs else 1


@dataclass(kw_only=True)
class Result(Samples):
    row: Row
    unit: Literal["seconds", "bytes"]

    def typical(self, contender: str) -> float:
        if self.row.floor in (None, contender):
            return super().typical(contender)
        return median(self._added(contender))

    def gain(self, ours: str, peer: str) -> float:
        if self.row.floor is None:
            return super().gain(ours, peer)
        return median(map(_ratio, self._added(peer), self._added(ours)))

    def _added(self, contender: str) -> list[float]:
        assert self.row.floor
        rounds = zip(self.samples[contender], self.samples[self.row.floor], strict=True)
        return [max(whole - floor, 0) for whole, floor in rounds]

    def per_task(self, contender: str) -> float:
        assert self.row.tasks
        return self.typical(contender) / self.row.tasks


def size_growth(results: list[Result]) -> float | None:
    """The size of the longer thread over that of the shorter one."""
    sizes = {each.row: each.typical(DIRECT) for each in results if each.row in (SIZE_ROW, GROWTH_ROW)}
    return sizes[GROWTH_ROW] / sizes[SIZE_ROW] if len(sizes) == 2 else None


def task_time_growth(results: list[Result]) -> dict[str, dict[str, float]]:
    """Time per task in the wide fan-out over that in the narrow one, by event loop and contender."""
    timed = {(each.row.workload, each.row.loop): each for each in results if each.unit == "seconds"}
    growth = {}
    for loop in LOOPS:
        narrow, wide = timed.get((NARROW.workload, loop)), timed.get((WIDE.workload, loop))
        if narrow and wide:
            growth[loop] = {name: wide.per_task(name) / narrow.per_task(name) for name in wide.samples}
    return growth
