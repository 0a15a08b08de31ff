"""What one row measured."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from bench.plan import LOOPS, NARROW, WIDE, Row


@dataclass
class Result:
    row: Row
    unit: Literal["seconds", "bytes"]
    # One sample per round, by contender.
    samples: dict[str, list[float]]
    # One share per probe, by contender that isolates state.
    copy_shares: dict[str, list[float]] = field(default_factory=dict)

    def typical(self, contender: str) -> float:
        return median(self.samples[contender])

    def per_task(self, contender: str) -> float:
        assert self.row.tasks
        return self.typical(contender) / self.row.tasks

    def copy_share(self, contender: str) -> float:
        return median(self.copy_shares[contender])

    def gain(self, ours: str, peer: str) -> float:
        """The median of the rounds' own ratios, so that a slow spell of the machine cancels out."""
        rounds = zip(self.samples[peer], self.samples[ours], strict=True)
        return median(theirs / mine for theirs, mine in rounds)


def task_time_growth(results: list[Result]) -> dict[str, dict[str, float]]:
    """Time per task in the wide fan-out over that in the narrow one, by event loop and contender."""
    timed = {(each.row.workload, each.row.loop): each for each in results if each.unit == "seconds"}
    growth = {}
    for loop in LOOPS:
        narrow, wide = timed.get((NARROW.workload, loop)), timed.get((WIDE.workload, loop))
        if narrow and wide:
            growth[loop] = {name: wide.per_task(name) / narrow.per_task(name) for name in wide.samples}
    return growth
