"""Puts the last run's chart and short table in the manual, and its whole table in this folder's README."""

import json
import shutil
from pathlib import Path

from bench.report import CHART, HEADLINES, SAMPLES, TABLE

ROOT = Path(__file__).parents[2]
BEGIN, END = "<!-- bench:begin -->", "<!-- bench:end -->"


def insert(table: Path, page: Path) -> None:
    before, _, rest = page.read_text("utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {BEGIN} and {END} where the table goes")
    page.write_text(f"{before}{BEGIN}\n\n{table.read_text('utf-8')}\n{END}{after}", "utf-8")


def publish() -> None:
    if not SAMPLES.exists() or not json.loads(SAMPLES.read_bytes())["complete"]:
        raise SystemExit("only a run of every row is published: run `make bench` first")
    insert(HEADLINES, ROOT / "docs" / "performance.md")
    insert(TABLE, ROOT / "bench" / "README.md")
    shutil.copyfile(CHART, ROOT / "docs" / CHART.name)


if __name__ == "__main__":
    publish()
