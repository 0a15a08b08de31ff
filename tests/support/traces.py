"""What the tests of the trace share."""

import json
from pathlib import Path

from hypothesis import settings

from grapharc.observe.trace import TraceRecorder

# Traces written by 0.1.7.
FIXTURES = Path(__file__).parents[1] / "observe" / "fixtures"
FIELDS = {"run_id": "r", "graph": "g", "node": "n", "phase": "end", "step": 1}

quick = settings(max_examples=60)


class Relaying(TraceRecorder):
    """Overrides `record`, so that each event is built and validated."""

    def record(self, event):
        super().record(event)


def emit(recorder, **fields):
    recorder.event(**FIELDS | fields)


def line(**fields):
    """A line that was not made by the code under test."""
    return json.dumps({"ts": "t"} | FIELDS | fields).encode() + b"\n"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def steps(events):
    return [event.step for event in events]


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)
