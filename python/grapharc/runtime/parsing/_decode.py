"""Decoding one candidate, with the only repair allowed: dropping trailing commas."""

import json
import re
from typing import Any, Final

UNPARSEABLE: Final = object()
"""Stands for no value, since `None` is JSON's `null`."""

# The closing quote is optional so that an unclosed string is passed over once, not once per quote in it.
_STRING_OR_TRAILING_COMMA = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*"?)|,(?=\s*+[\]}])', re.DOTALL)
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")


def decode(candidate: str) -> Any:
    """Return the value that `candidate` spells, or `UNPARSEABLE`."""
    value = _loads(candidate)
    if value is UNPARSEABLE and _TRAILING_COMMA.search(candidate):
        return _loads(_STRING_OR_TRAILING_COMMA.sub(r"\1", candidate))
    return value


def _loads(candidate: str) -> Any:
    try:
        return json.loads(candidate)
    except (ValueError, RecursionError):  # Bad syntax, too many digits, or too many levels.
        return UNPARSEABLE
