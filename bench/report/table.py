"""The table of results, for a terminal and as Markdown. A cell is a list of lines."""

from collections.abc import Iterator
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.names import OURS
from bench.plan import MAX_SIZE_GROWTH, MAX_TASK_TIME_GROWTH, Target
from bench.results import Result, size_growth, task_time_growth
from grapharc.bench.names import BASELINE, DIRECT, ENGINES, PLAIN_LANGGRAPH
from grapharc.bench.summary import duration, rounded

Cells = dict[str, list[str]]

WIDTH = 130
COLUMNS = {
    "work": "Work",
    "engine": "Our engine",
    "ours": "Ours",
    BASELINE: BASELINE,
    PLAIN_LANGGRAPH: "Plain LangGraph",
    "others": "Others",
    "gain": "Gain",
    "target": "Must reach (goal)",
    "our copies": "Copy share",
    "baseline copies": f"Copy share {BASELINE}",
}
# The full name would leave a terminal no room for the first column.
PEER_LABELS = {BASELINE: "", PLAIN_LANGGRAPH: "plain"}
LEGEND = (
    f"Figures are medians. The gain is over {BASELINE} unless it names another, and plain is plain "
    "LangGraph. A row without an event loop is sync. The copy share is the part of a run spent copying "
    "state. Plain LangGraph and pydantic-graph isolate nothing."
)
STYLES = {r"\bmet$": "green", r"\bMISSED$": "bold red"}


def _figure(result: Result, contender: str) -> str:
    value = result.typical(contender)
    if result.row.shown_per_task:
        return f"{rounded(result.per_task(contender) * 1e6)} µs"
    if result.unit == "bytes":
        return f"{rounded(value / 2**20)} MiB"
    if result.row.runs:
        return f"{rounded(result.row.runs / value)}/s"
    return duration(value)


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _target(target: Target | None, gain: float) -> str:
    if target is None:
        return ""
    goal = f" ({target.goal:g}x)" if target.goal else ""
    return f"{target.must:g}x{goal} {_verdict(gain >= target.must)}"


def _share(result: Result, contender: str) -> str:
    return f"{result.copy_share(contender):.1%}" if contender in result.copy_shares else ""


def _result_cells(result: Result) -> Cells:
    row = result.row
    ours = [name for name in row.contenders if name in OURS]
    targets = {(target.ours, target.peer): target for target in row.targets}
    peers = dict.fromkeys([*(target.peer for target in row.targets), *{BASELINE} & {*row.contenders}])
    pairs = [(name, peer) for name in ours for peer in peers]
    cells = {
        "work": [row.label],
        "engine": ours,
        "ours": [_figure(result, name) for name in ours],
        "others": [],
        "gain": [
            f"{rounded(result.gain(name, peer))}x {PEER_LABELS.get(peer, peer)}".rstrip()
            for name, peer in pairs
        ],
        "target": [_target(targets.get(pair), result.gain(*pair)) for pair in pairs],
        "our copies": [_share(result, name) for name in ours],
        "baseline copies": [_share(result, BASELINE)],
    }
    for name in row.contenders:
        if name in COLUMNS:
            cells[name] = [_figure(result, name)]
        elif name not in ours:
            cells["others"] += [name, _figure(result, name)]
    return cells


def _growth_cells(loop: str, growth: dict[str, float]) -> Cells:
    return {
        "work": [f"Time per task, 10,000 over 1,000 workers, {loop}"],
        "engine": list(ENGINES),
        "ours": [f"{growth[name]:.2f}x" for name in ENGINES],
        **{name: [f"{growth[name]:.2f}x"] for name in (BASELINE, PLAIN_LANGGRAPH)},
        "target": [f"≤ {MAX_TASK_TIME_GROWTH}x {_verdict(growth[DIRECT] <= MAX_TASK_TIME_GROWTH)}"],
    }


def _rows(results: list[Result], line_break: str) -> Iterator[list[str]]:
    growth = [_growth_cells(*each) for each in task_time_growth(results).items()]
    if (sizes := size_growth(results)) is not None:
        growth.append(
            {
                "work": ["Our saver: size after 1,000 turns over that after 100"],
                "engine": [DIRECT],
                "ours": [f"{sizes:.1f}x"],
                "target": [f"≤ {MAX_SIZE_GROWTH}x {_verdict(sizes <= MAX_SIZE_GROWTH)}"],
            }
        )
    for cells in (*map(_result_cells, results), *growth):
        yield [line_break.join(cells.get(column, [])).removesuffix(line_break) for column in COLUMNS]


def _styled(cell: str) -> Text:
    text = Text(cell)
    for pattern, style in STYLES.items():
        text.highlight_regex(f"(?m){pattern}", style)
    return text


def for_terminal(results: list[Result], *, colour: bool) -> str:
    rows = list(_rows(results, "\n"))
    table = Table(box=box.HORIZONTALS, padding=0, show_lines=True, caption=LEGEND, caption_justify="left")
    for (column, heading), cells in zip(COLUMNS.items(), zip(*rows, strict=True), strict=True):
        # Only headings and the first column may wrap: elsewhere a line belongs to one contender.
        unbroken = [*heading.split(), *"\n".join(cells).splitlines()]
        if column == "work":
            table.add_column(heading)
        else:
            table.add_column(heading, justify="right", width=max(map(len, unbroken)) + 1)
    for row in rows:
        table.add_row(*map(_styled, row))
    output = StringIO()
    Console(file=output, width=WIDTH, force_terminal=colour).print(table)
    return output.getvalue()


def as_markdown(results: list[Result]) -> str:
    rows = [COLUMNS.values(), ["---", *["--:"] * (len(COLUMNS) - 1)], *_rows(results, "<br>")]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{LEGEND}\n"
