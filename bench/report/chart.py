"""The chart of the headline speed-ups."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.report import headlines
from bench.results import Result
from grapharc.bench.names import DIRECT

# Mid-tones on a transparent ground can be read on a light page and on a dark one.
INK = "#737d8a"
COLOURS = ("#2f81f7", "#c98210")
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
    shown = headlines.select(results)
    figure = Figure(figsize=(9, 1 + 0.45 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for offset, colour, (peer, label) in zip((-0.5, 0.5), COLOURS, headlines.PEERS.items(), strict=True):
        gains = {
            place + offset * BAR_HEIGHT: result.gain(DIRECT, peer)
            for place, result in enumerate(shown.values())
            if peer in result.samples
        }
        bars = axes.barh(list(gains), list(gains.values()), BAR_HEIGHT, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1f}x", padding=3, fontsize=10)
    axes.set_yticks(range(len(shown)), list(shown))
    axes.set_xticks([])
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.set_title("How many times as fast as each peer", loc="left", fontweight="bold")
    figure.legend(loc="outside lower center", ncols=len(COLOURS), frameon=False)
    figure.savefig(path, transparent=True, metadata={"Date": None})
