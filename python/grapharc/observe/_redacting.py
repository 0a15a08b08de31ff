"""Passes an event through the `redact` function of a recorder."""

import logging
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from grapharc import _core
from grapharc._errors import BudgetExceeded
from grapharc._redaction.marker import MASK
from grapharc.observe._event import TraceEvent, _jsonable

Redact = Callable[[dict[str, Any]], dict[str, Any]]

# What is left of an event that could not be redacted: where it belongs, and what it cost.
_WITHOUT_CONTENT = frozenset(
    {"ts", "run_id", "thread_id", "attempt", "graph", "node", "phase", "step"}
    | {"duration_ms", "tokens", "cost_usd", "model", "calls", "outcome", "next", "checkpoint_id"}
)

_logger = logging.getLogger("grapharc")


def redacted(event: TraceEvent, redact: Redact) -> TraceEvent:
    """`redact` gets data that is parsed from the event's line, so it can reach no object of the run's."""
    line = _core.encode_event(event)
    try:
        return TraceEvent(**redact(from_json(line)))
    except BudgetExceeded:
        raise
    except Exception as error:
        # Only its class, since its text may quote the event.
        _logger.warning(
            "Step %s is traced without its content: redact raised, or returned no event (%s)",
            event.step,
            type(error).__name__,
        )
    kept = {name: _jsonable(getattr(event, name)) for name in _WITHOUT_CONTENT}
    return TraceEvent(**kept, error=None if event.error is None else MASK)
