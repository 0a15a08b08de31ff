"""The failure of a step whose writes would leave strict state invalid."""

from collections.abc import Collection, Iterable

from langgraph.constants import START

from grapharc._execution.run import Run
from grapharc._state.strict import InvalidState

# A node, with the fields that it wrote.
Writer = tuple[str, Collection[str]]


def refuse_step(run: Run, invalid: InvalidState, writers: Iterable[Writer]) -> Exception:
    """Trace the step, and give the error for it."""
    nodes = sorted({node for node, fields in writers if not set(fields).isdisjoint(invalid.fields)})
    who = f"node{'s' * (len(nodes) > 1)} {', '.join(map(repr, nodes))}" if nodes else "the step being resumed"
    error = invalid.blaming(who)
    run.trace_error(nodes[0] if nodes else START, str(error))
    return error
