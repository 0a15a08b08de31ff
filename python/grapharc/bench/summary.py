"""The short suite's results, as text and as JSON."""

from typing import Any

from grapharc.bench.names import BASELINE, CORE, ENGINES, GOVERNED, PLAIN_LANGGRAPH
from grapharc.bench.rows import Row
from grapharc.bench.turns import Samples

Results = dict[Row, Samples]

_LEGEND = (
    "Times are medians of runs taken in turns, and every result was checked. A gain is how many times\n"
    "faster we are. Plain LangGraph copies and checks nothing."
)


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.1f}" if number >= 9.995 else f"{number:.2f}"


def duration(seconds: float) -> str:
    return f"{rounded(seconds)} s" if seconds >= 1 else f"{rounded(seconds * 1000)} ms"


def as_text(results: Results) -> str:
    has_baseline = any(BASELINE in seen.samples for seen in results.values())
    peers = [PLAIN_LANGGRAPH, BASELINE] if has_baseline else [PLAIN_LANGGRAPH]
    graphs = [["Graphs", "engine", "ours", *(heading for peer in peers for heading in (peer, "gain"))]]
    copies = [["Copy time within a run", "runtime", "copying", "run", "share"]]
    core = [["The core alone", "peer", "ours", "theirs", "gain"]]
    for row, seen in results.items():
        if CORE in seen.samples:
            peer = row.contenders[-1]
            core.append([row.label, peer, duration(seen.typical(CORE)), *_against(seen, CORE, peer)])
        for name in ENGINES:
            if name in seen.samples:
                rivals = [cell for peer in peers for cell in _against(seen, name, peer)]
                graphs.append([row.label, name, duration(seen.typical(name)), *rivals])
        for name in GOVERNED:
            if name in seen.copy_shares:
                share, run = seen.copy_share(name), seen.typical(name)
                copies.append([row.label, name, duration(share * run), duration(run), f"{share:.1%}"])
    return "\n\n".join([*(_aligned(table) for table in (graphs, copies, core) if len(table) > 1), _LEGEND])


def as_data(results: Results) -> list[dict[str, Any]]:
    return [
        {
            "id": row.id,
            "title": row.label,
            "seconds": seen.samples,
            "copy_share": {name: seen.copy_share(name) for name in seen.copy_shares},
            "gain": {
                ours: {peer: seen.gain(ours, peer) for peer in seen.samples if peer not in (*ENGINES, CORE)}
                for ours in (*ENGINES, CORE)
                if ours in seen.samples
            },
        }
        for row, seen in results.items()
    ]


def _against(seen: Samples, ours: str, peer: str) -> list[str]:
    if peer not in seen.samples:
        return ["", ""]
    return [duration(seen.typical(peer)), f"{rounded(seen.gain(ours, peer))}x"]


def _aligned(table: list[list[str]]) -> str:
    """Two columns of names, the first without its repeats, and then figures."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines, previous = [], None
    for title, name, *figures in table:
        cells = [("" if title == previous else title).ljust(widths[0]), name.ljust(widths[1])]
        lines.append("  ".join([*cells, *map(str.rjust, figures, widths[2:])]).rstrip())
        previous = title
    return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:]])
