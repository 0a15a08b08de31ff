"""What one row measured."""

from dataclasses import dataclass, field
from statistics import median

from bench.plan import Row


@dataclass
class Result:
    row: Row
    # One sample per round, by contender.
    samples: dict[str, list[float]] = field(default_factory=dict)

    def typical(self, contender: str) -> float:
        return median(self.samples[contender])

    def speed_up(self, peer: str) -> float:
        """The median of the rounds' own ratios, so that a slow spell of the machine cancels out."""
        ours = self.samples[self.row.contenders[0]]
        return median(theirs / mine for theirs, mine in zip(self.samples[peer], ours, strict=True))
