import pytest

from bench import memory, worker
from bench.plan import MEMORY_ROW, SUMMARIZE_MEMORY_ROW, SUMMARIZE_ROW
from bench.results import Result


@pytest.mark.skipif(not memory.STATUS.exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize(
    "rows_by_unit",
    [{"bytes": MEMORY_ROW}, {"bytes": SUMMARIZE_MEMORY_ROW, "seconds": SUMMARIZE_ROW}],
    ids=lambda rows: rows["bytes"].id,
)
def test_peak_memory(rows_by_unit, baseline_python, results, progress):
    row = rows_by_unit["bytes"]
    runs = {name: [] for name in row.contenders}
    for name in row.contenders * row.rounds:
        with worker.start(name, baseline_python) as fresh:
            fresh.ask("prepare", row.workload, row.loop)
            runs[name].append(fresh.ask("first_run"))
        progress()
    for unit, shown in rows_by_unit.items():
        results.append(
            Result({name: [run[unit] for run in runs[name]] for name in runs}, row=shown, unit=unit)
        )
