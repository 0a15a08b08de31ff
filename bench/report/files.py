"""Writes a run's samples, table and chart to the output folder."""

import json
from dataclasses import asdict, dataclass

from bench.plan import SPEED_ROWS
from bench.report import CHART, HEADLINES, OUTPUT, SAMPLES, TABLE, chart, headlines, table
from bench.results import Result, task_time_growth

NAMED_PACKAGES = ("langgraph", "pydantic", "pydantic-graph", "uvloop")


@dataclass(frozen=True)
class Setup:
    cpu: str
    cores: int
    system: str
    python: str
    # Every installed package, in our environment and in the baseline's.
    versions: dict[str, dict[str, str]]

    def __str__(self) -> str:
        packages = ", ".join(f"{name} {self.versions['ours'][name]}" for name in NAMED_PACKAGES)
        return f"Measured on {self.cores} cores of {self.cpu}, {self.system}, {self.python}; {packages}."


def write(results: list[Result], setup: Setup) -> None:
    OUTPUT.mkdir(exist_ok=True)
    document = {
        "complete": {result.row for result in results}.issuperset(SPEED_ROWS),
        "setup": asdict(setup),
        "results": [asdict(result) for result in results],
        "task_time_growth": task_time_growth(results),
    }
    SAMPLES.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    TABLE.write_text(f"{table.as_markdown(results)}\n{setup}\n", encoding="utf-8")
    HEADLINES.write_text(f"{headlines.as_markdown(results)}\n{setup}\n", encoding="utf-8")
    chart.draw(results, CHART)
