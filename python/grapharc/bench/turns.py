"""Times a row's contenders in turns, so that a slow spell of the machine falls on all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import mean, median

from grapharc.bench.contenders import Contender
from grapharc.bench.names import GOVERNED
from grapharc.bench.rows import Row


@dataclass
class Samples:
    # One per round, by contender.
    samples: dict[str, list[float]] = field(default_factory=dict)
    # One per probe, by contender that isolates state.
    copy_shares: dict[str, list[float]] = field(default_factory=dict)

    def typical(self, contender: str) -> float:
        return median(self.samples[contender])

    def copy_share(self, contender: str) -> float:
        return median(self.copy_shares[contender])

    def gain(self, ours: str, peer: str) -> float:
        """The median of the rounds' own ratios."""
        rounds = zip(self.samples[peer], self.samples[ours], strict=True)
        return median(theirs / mine for theirs, mine in rounds)


class Turns:
    """`tick` is called as each contender gets ready, and after each round."""

    def __init__(self, row: Row, contenders: list[Contender], tick: Callable[[], object]) -> None:
        self.seen = Samples({one.name: [] for one in contenders})
        self._row = row
        self._ours, *self._others = contenders
        self._tick = tick

    def get_ready(self) -> None:
        row = self._row
        for one in (self._ours, *self._others):
            one.ask("prepare", row.workload, row.loop)
            if row.warm_up:
                one.ask("time")
            if one.name in GOVERNED and row.copy_probes:
                self.seen.copy_shares[one.name] = [one.ask("copy_share") for _ in range(row.copy_probes)]
            self._tick()

    def others_turn(self) -> None:
        for other in self._others:
            self.seen.samples[other.name].append(other.ask("time"))

    def our_turn(self) -> float:
        seconds: float = mean(self._ours.ask("time") for _ in range(self._row.repeats))
        self.seen.samples[self._ours.name].append(seconds)
        self._tick()
        return seconds

    def take_all(self) -> Samples:
        self.get_ready()
        for _ in range(self._row.rounds):
            self.others_turn()
            self.our_turn()
        return self.seen
