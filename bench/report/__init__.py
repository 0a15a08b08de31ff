"""Turns results into a table, a chart and files."""

from pathlib import Path

OUTPUT = Path(__file__).parent.parent / "out"
SAMPLES = OUTPUT / "results.json"
TABLE = OUTPUT / "table.md"
HEADLINES = OUTPUT / "headlines.md"
CHART = OUTPUT / "speedup.svg"
