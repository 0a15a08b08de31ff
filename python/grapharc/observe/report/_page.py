"""Puts the markup, style, scripts and data into one document."""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from grapharc.observe.replay import ReplayedRun
from grapharc.observe.report._data import page_data

_SCRIPTS = ("common.js", "list.js", "graph.js", "timeline.js", "details.js", "story.js", "main.js")


def render_report(run: ReplayedRun, thread: Sequence[ReplayedRun] = ()) -> str:
    """An HTML page of the run's graph, timeline, spend and writes, which loads nothing else.

    With `thread`, as `replay_thread` gives it, the page tells of the inputs, questions, answers and edits of
    all those runs, and not only of this one's.

    - A node is `failed` if any execution of it, or its router, failed. A run is `done after failures` if a
      new execution followed each failure, as with a retry. In a fan-out that may be just another worker, so
      it reads `had failures` unless a later node started.
    - A node's time is the sum over its executions, so that of parallel workers can exceed the wall time. A
      planner's own spend is under `(outside nodes)`.
    - The trace names a fan-out's source but not its workers. A node with no edge leading to it is drawn as a
      worker of the source that ended last. Only an error handler's `goto` is drawn.
    - Bars are at least three pixels long, and failed ones are drawn on top.

    Tab moves between the panels, the arrow keys choose a node or an execution, `+`, `-` and `0` zoom, and Esc
    clears the search.
    """
    style = _asset("report.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    data = json.dumps(page_data(run, thread), separators=(",", ":"), allow_nan=False)
    return Template(_asset("page.html")).substitute(
        policy=(
            f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
        title=html.escape(f"{run.graph} · {run.run_id}".encode(errors="replace").decode()),
        style=style,
        script=script,
        # Inside a script element, only "<" can begin markup.
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
