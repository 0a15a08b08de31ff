from bench import worker
from bench.plan import GROWTH_ROW, SIZE_ROW
from bench.results import Result


def test_size_on_disk(baseline_python, results, progress):
    for row in (SIZE_ROW, GROWTH_ROW):
        sizes = {}
        for name in row.contenders:
            with worker.start(name, baseline_python) as process:
                process.ask("prepare", row.workload, row.loop)
                sizes[name] = [process.ask("size_on_disk")]
            progress()
        results.append(Result(sizes, row=row, unit="bytes"))
