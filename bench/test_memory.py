import pytest

from bench import memory
from bench.contenders import Contender
from bench.plan import MEMORY_ROW
from bench.results import Result


@pytest.mark.skipif(not memory.STATUS.exists(), reason="needs Linux's /proc")
def test_peak_memory(baseline_python, results, progress):
    row = MEMORY_ROW
    result = Result(row, "bytes", {name: [] for name in row.contenders})
    for name in row.contenders * row.rounds:
        with Contender(name, baseline_python) as fresh:
            fresh.ask("prepare", row.workload, row.loop)
            result.samples[name].append(fresh.ask("peak_memory"))
        progress()
    results.append(result)
