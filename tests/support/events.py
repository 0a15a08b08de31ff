"""Traces held in memory, for the tests of what is read from them."""

from grapharc.observe.trace import TailRecorder, TraceEvent


class Memory(TailRecorder):
    """Serves the given events, and notes the run id of each read."""

    def __init__(self, *events):
        super().__init__("never-opened.jsonl")
        self.events = events
        self.reads = []

    def read_events(self, run_id=None):
        self.reads.append(run_id)
        return [each for each in self.events if run_id in (None, each.run_id)]


def event(node, phase, step=1, **fields):
    defaults = {"ts": "2026-01-01T00:00:00.123+00:00", "run_id": "r", "thread_id": "t", "graph": "g"}
    return TraceEvent(node=node, phase=phase, step=step, **defaults | fields)


def topology(graph="g", **delta):
    return event("topology", "topology", 0, graph=graph, state_delta=delta)
