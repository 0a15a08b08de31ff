"""What every command prints: text for people, or with `--json` exactly one document."""

import json
import math
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from grapharc._errors import GraphARCError

# Control characters but for the line break, and those that reorder what a terminal shows.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass
class Answer:
    text: str
    data: dict[str, Any] = field(default_factory=dict)
    exit_code: int = 0
    # For people, on stderr, so that the text can be piped. `data` holds the same facts.
    notes: list[str] = field(default_factory=list)
    # Whether the command has printed its output piece by piece.
    is_printed: bool = False


class CommandError(GraphARCError):
    """The command could not start (exit code 2), or ran and has only a failure to report (1)."""

    def __init__(self, message: str, *, exit_code: int = 2, **data: Any) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.data = data
        self.notes: list[str] = []


def rows(pairs: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"{label:<10}: {one_line(str(value))}" for label, value in pairs)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"   {one_line(line)}" for line in lines]


def show(command: str, answer: Answer, *, as_json: bool) -> int:
    if answer.is_printed:
        return answer.exit_code
    if as_json:
        print_json({"ok": True, "command": command, **answer.data})
    else:
        if answer.text:
            print(harmless(answer.text), flush=True)
        tell(answer.notes)
    return answer.exit_code


def show_error(command: str, error: CommandError, *, as_json: bool) -> int:
    if as_json:
        print_json({"ok": False, "command": command, "error": str(error), **error.data})
    else:
        tell([f"error: {error}", *error.notes])
    return error.exit_code


def harmless(text: str) -> str:
    """`text` with nothing in it that a terminal would obey or fail to encode."""
    return _encodable(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text))


def one_line(text: str) -> str:
    """`text` unable to pass for further lines of output."""
    return text.replace("\n", "\\n")


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr)


def print_json(document: dict[str, Any], indent: int | None = 2) -> None:
    dump = partial(json.dumps, _finite(document), indent=indent, default=repr)
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", dump(ensure_ascii=False))
    print(text if text == _encodable(text) else dump(), flush=True)


def _finite(value: object) -> object:
    """`value` with NaN and the infinities as strings, the way a trace holds them."""
    if isinstance(value, dict):
        return {_json_key(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def _json_key(key: object) -> object:
    return key if isinstance(key, str | int | float | None) else repr(key)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
