from statistics import mean

import pytest

from bench.names import ENGINES
from bench.plan import GOVERNED, SPEED_ROWS
from bench.results import Result


class ReportedTime:
    """A clock for pytest-benchmark that moves by what our process measured, so pipes do not count."""

    def __init__(self):
        self.seconds = 0.0

    def read(self):
        return self.seconds


CLOCK = ReportedTime()


@pytest.mark.benchmark(timer=CLOCK.read)
@pytest.mark.parametrize("row", SPEED_ROWS, ids=lambda row: row.id)
def test_speed(row, benchmark, contender, results, progress):
    result = Result(row, "seconds", {name: [] for name in row.contenders})
    ours, *others = map(contender, row.contenders)
    for one in (ours, *others):
        one.ask("prepare", row.workload, row.loop)
        if row.warm_up:
            one.ask("time")
        if one.name in GOVERNED and row.copy_probes:
            result.copy_shares[one.name] = [one.ask("copy_share") for _ in range(row.copy_probes)]
        progress()

    def others_turn():
        for other in others:
            result.samples[other.name].append(other.ask("time"))

    def our_turn():
        seconds = mean(ours.ask("time") for _ in range(row.repeats))
        result.samples[ours.name].append(seconds)
        CLOCK.seconds += seconds
        progress()

    benchmark.pedantic(our_turn, setup=others_turn, rounds=row.rounds)
    results.append(result)

    if row.max_copy_share is not None:
        for engine in ENGINES:
            share = result.copy_share(engine)
            assert share <= row.max_copy_share, f"copying takes {share:.1%} of a run on the {engine} engine"
