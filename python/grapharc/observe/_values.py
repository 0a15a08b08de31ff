"""Readings of trace values that several readers must agree on."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

# In a delta, the only key of a value that stands for several writes, and of one that bypasses the reducer.
SERIES_KEY = "__writes__"
OVERWRITE_KEY = "__overwrite__"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def unix_nanos(timestamp: str) -> int | None:
    """The time of an ISO timestamp, which is UTC if it names no zone. `None` for any other text."""
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND * 1000


def known_total(amounts: Iterable[float | None], places: int = 10) -> float | None:
    """The rounded sum of the amounts that are known, or `None` if none is."""
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), places) if known else None


def termination_reason(latest_first: Iterable[Mapping[str, Any] | None]) -> str | None:
    """The reason in the first delta that has the key. A later `None` clears an earlier reason."""
    for delta in latest_first:
        if delta and "termination_reason" in delta:
            reason = delta["termination_reason"]
            return None if reason is None else str(reason)
    return None


def printable_lines(lines: Iterable[str]) -> str:
    """The lines as one text, in which nothing from a trace can break a line or drive a terminal."""
    return "\n".join(line if line.isprintable() else "".join(map(_printable, line)) for line in lines)


def _printable(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]
