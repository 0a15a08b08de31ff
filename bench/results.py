"""What one row measured."""

from dataclasses import dataclass
from typing import Literal

from bench.plan import LOOPS, NARROW, WIDE, Row
from grapharc.bench.turns import Samples


@dataclass(kw_only=True)
class Result(Samples):
    row: Row
    unit: Literal["seconds", "bytes"]

    def per_task(self, contender: str) -> float:
        assert self.row.tasks
        return self.typical(contender) / self.row.tasks


def task_time_growth(results: list[Result]) -> dict[str, dict[str, float]]:
    """Time per task in the wide fan-out over that in the narrow one, by event loop and contender."""
    timed = {(each.row.workload, each.row.loop): each for each in results if each.unit == "seconds"}
    growth = {}
    for loop in LOOPS:
        narrow, wide = timed.get((NARROW.workload, loop)), timed.get((WIDE.workload, loop))
        if narrow and wide:
            growth[loop] = {name: wide.per_task(name) / narrow.per_task(name) for name in wide.samples}
    return growth
