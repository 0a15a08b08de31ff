"""The model calls that an event lists."""

from collections.abc import Iterable
from typing import Any

from grapharc.observe._event import TraceEvent

# More than any model reports, and little enough to be priced as a float.
_MAX_TOKENS = 2**63


def calls_of(event: TraceEvent) -> list[dict[str, Any]]:
    """A line may come from any program, so an entry of another form is passed over."""
    return [call for call in event.calls or () if _is_sound(call)]


def estimated_tokens(events: Iterable[TraceEvent]) -> int:
    return sum(call["tokens"] for event in events for call in calls_of(event) if call.get("estimated"))


def _is_sound(call: dict[str, Any]) -> bool:
    counts = [call.get("tokens"), *(value for key, value in call.items() if key.endswith("_tokens"))]
    return isinstance(call.get("model"), str | None) and all(
        type(count) is int and abs(count) < _MAX_TOKENS for count in counts
    )
