"""The chart of speed-ups over 0.1.7."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.results import Result
from grapharc.bench.names import BASELINE, DIRECT, ON_LANGGRAPH

# Mid-tones on a transparent ground can be read on a light page and on a dark one.
INK = "#737d8a"
BARS = {DIRECT: ("Direct engine", "#2f81f7"), ON_LANGGRAPH: ("LangGraph engine", "#c98210")}
BAR_HEIGHT = 0.4
STYLE = {
    "font.size": 11,
    "text.color": INK,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    # Fixed ids, so that the file changes only where the figures do.
    "svg.hashsalt": "grapharc",
}


@rc_context(STYLE)
def draw(results: list[Result], path: Path) -> None:
    """Draws every graph timed on 0.1.7, except the uvloop rows, which would nearly repeat asyncio's."""
    shown = [
        result
        for result in results
        if result.unit == "seconds"
        and BASELINE in result.samples
        and BARS.keys() & result.samples.keys()
        and result.row.loop != "uvloop"
    ]
    figure = Figure(figsize=(9, 1 + 0.45 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for offset, (engine, (label, colour)) in zip((-0.5, 0.5), BARS.items(), strict=True):
        gains = {
            place + offset * BAR_HEIGHT: result.gain(engine, BASELINE)
            for place, result in enumerate(shown)
            if engine in result.samples
        }
        bars = axes.barh(list(gains), list(gains.values()), BAR_HEIGHT, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1f}x", padding=3, fontsize=10)
    axes.set_yticks(range(len(shown)), [result.row.label for result in shown])
    axes.set_xticks([])
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.set_title(f"Times faster than grapharc {BASELINE}", loc="left", fontweight="bold")
    figure.legend(loc="outside lower center", ncols=len(BARS), frameon=False)
    figure.savefig(path, transparent=True, metadata={"Date": None})
