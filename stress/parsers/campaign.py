"""Runs the fuzz cases, each from a seed of its own."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from stress.parsers.targets import TARGETS


@dataclass
class Findings:
    tried: Counter[str] = field(default_factory=Counter)
    accepted: Counter[str] = field(default_factory=Counter)
    # The first report from each place that raised.
    faults: dict[tuple[object, ...], str] = field(default_factory=dict)

    def run_round(self, seed: int) -> None:
        for name, (case, repeats) in TARGETS.items():
            for repeat in range(repeats):
                self.tried[name] += 1
                try:
                    self.accepted[name] += case(Random(f"{seed} {name} {repeat}"))
                except Exception as error:
                    frames = traceback.extract_tb(error.__traceback__)[-4:]
                    place = name, type(error), frames[-1].filename, frames[-1].lineno, f"{error!s:.40}"
                    heading = f"{name}, with --seed {seed} --count 1: {type(error).__name__}: {error!s:.200}"
                    self.faults.setdefault(place, "".join([heading, "\n", *traceback.format_list(frames)]))
