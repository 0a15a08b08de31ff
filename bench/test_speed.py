import pytest

from bench.plan import SPEED_ROWS
from bench.results import Result
from grapharc.bench.names import ENGINES
from grapharc.bench.turns import Turns


class ReportedTime:
    """A clock for pytest-benchmark that moves by what our process measured, so pipes do not count."""

    def __init__(self):
        self.seconds = 0.0

    def read(self):
        return self.seconds


CLOCK = ReportedTime()


@pytest.mark.benchmark(timer=CLOCK.read)
@pytest.mark.parametrize("row", SPEED_ROWS, ids=lambda row: row.id)
def test_speed(row, benchmark, contender, results, progress, new_database):
    contenders = list(map(contender, row.contenders))
    for one in contenders:
        one.ask("use_postgres", new_database() if row.on_postgres else None)
    turns = Turns(row, contenders, progress)
    turns.get_ready()

    def our_turn():
        CLOCK.seconds += turns.our_turn()

    benchmark.pedantic(our_turn, setup=turns.others_turn, rounds=row.rounds)
    result = Result(**vars(turns.seen), row=row, unit="seconds")
    results.append(result)

    if row.max_copy_share is not None:
        for engine in ENGINES:
            share = result.copy_share(engine)
            assert share <= row.max_copy_share, f"copying takes {share:.1%} of a run on the {engine} engine"
