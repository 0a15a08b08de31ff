"""Puts the last run's chart and table in the manual."""

import json
import shutil
from pathlib import Path

from bench.report import CHART, SAMPLES, TABLE

DOCS = Path(__file__).parents[2] / "docs"
BEGIN, END = "<!-- bench:begin -->", "<!-- bench:end -->"


def publish() -> None:
    if not SAMPLES.exists() or not json.loads(SAMPLES.read_bytes())["complete"]:
        raise SystemExit("only a run of every row is published: run `make bench` first")
    page = DOCS / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {BEGIN} and {END} where the table goes")
    table = TABLE.read_text(encoding="utf-8")
    page.write_text(f"{before}{BEGIN}\n\n{table}\n{END}{after}", encoding="utf-8")
    shutil.copyfile(CHART, DOCS / CHART.name)


if __name__ == "__main__":
    publish()
