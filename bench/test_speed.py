import pytest

from bench.plan import ROWS
from bench.results import Result


class ReportedTime:
    """A clock for pytest-benchmark that moves by what our process measured, so pipes do not count."""

    def __init__(self):
        self.seconds = 0.0

    def read(self):
        return self.seconds


CLOCK = ReportedTime()


@pytest.mark.benchmark(timer=CLOCK.read)
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.workload)
def test_speed(row, benchmark, contender, results):
    result = Result(row, {name: [] for name in row.contenders})
    ours, *peers = map(contender, row.contenders)
    for one in (ours, *peers):
        one.ask("prepare", row.workload)
        one.ask("time")

    def peers_turn():
        for peer in peers:
            result.samples[peer.name].append(peer.ask("time"))

    def our_turn():
        result.samples[ours.name].append(seconds := ours.ask("time"))
        CLOCK.seconds += seconds

    benchmark.pedantic(our_turn, setup=peers_turn, rounds=row.rounds)
    benchmark.extra_info["speed_up"] = {peer.name: result.speed_up(peer.name) for peer in peers}
    results.append(result)
