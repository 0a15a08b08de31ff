"""What every command prints: text for people, or with `--json` exactly one document."""

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

# Control characters but for the line break, and those that reorder what a terminal shows.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass
class Answer:
    text: str
    data: dict[str, Any] = field(default_factory=dict)
    exit_code: int = 0


class CommandError(Exception):
    """The command could not start (exit code 2), or ran and has only a failure to report (1)."""

    def __init__(self, message: str, *, exit_code: int = 2, **data: Any) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.data = data


def rows(pairs: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"{label:<10}: {value}" for label, value in pairs)


def show(command: str, answer: Answer, *, as_json: bool) -> int:
    if as_json:
        _print_json({"ok": True, "command": command, **answer.data})
    elif answer.text:
        print(harmless(answer.text))
    return answer.exit_code


def show_error(command: str, error: CommandError, *, as_json: bool) -> int:
    if as_json:
        _print_json({"ok": False, "command": command, "error": str(error), **error.data})
    else:
        print(harmless(f"error: {error}"), file=sys.stderr)
    return error.exit_code


def harmless(text: str) -> str:
    """`text` with nothing in it that a terminal would obey or fail to encode."""
    return _encodable(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text))


def _print_json(document: dict[str, Any]) -> None:
    text = json.dumps(document, indent=2, ensure_ascii=False, default=repr)
    print(text if text == _encodable(text) else json.dumps(document, indent=2, default=repr))


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
