"""Reading events from a trace file, a block at a time."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from grapharc import _core
from grapharc.observe._event import TraceEvent

_BLOCK_BYTES = 256 * 1024


class TraceReadError(Exception):
    """A strict read met a line that is neither blank nor an event."""

    def __init__(self, path: Path, line_number: int, cause: Exception) -> None:
        super().__init__(f"unreadable trace file: {path}: line {line_number} is not a trace event")
        self.path = path
        self.line_number = line_number
        self.cause = cause

    def __reduce__(self) -> tuple[object, ...]:
        # The default would call the class with the message alone.
        return type(self), (self.path, self.line_number, self.cause), vars(self)


def read_strictly(path: Path, run_id: str | None) -> list[TraceEvent]:
    """The events of a file, or of one run in it. A bad line of any run raises."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except (FileNotFoundError, NotADirectoryError):
        return []
    with file:
        return list(_events(path, _blocks(file, live=False), run_id, strict=True))


def read_leniently(path: Path, run_id: str | None) -> list[TraceEvent]:
    """The events that can be had from a file that may be missing, damaged or being written."""
    try:
        with open(path, "rb") as file:
            return list(_events(path, _blocks(file, live=True), run_id, strict=False))
    except OSError:
        return []


def _blocks(file: BinaryIO, *, live: bool) -> Iterator[bytes]:
    """The file in blocks of whole lines. Of a live file, only what ends with a line feed."""
    rest = file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
    # Reads grow with a long line, so that it is not copied once for each block.
    while chunk := file.read(max(_BLOCK_BYTES, len(rest))):
        rest += chunk
        end = rest.rfind(b"\n") + 1
        if not end and not live:
            # A carriage return in the last place may be half of a CRLF.
            end = rest.rfind(b"\r", 0, -1) + 1
        yield rest[:end]
        rest = rest[end:]
    if not live:
        yield rest


def _events(path: Path, blocks: Iterator[bytes], run_id: str | None, *, strict: bool) -> Iterator[TraceEvent]:
    validate = TraceEvent.__pydantic_validator__.validate_json
    first_line = 1
    for block in blocks:
        count, lines = _core.select_lines(block, run_id if isinstance(run_id, str) else None)
        for place, line in lines:
            try:
                text = line.decode().strip()
                if not text:
                    continue
                event = validate(text)
            except (UnicodeDecodeError, ValidationError) as error:
                if strict:
                    raise TraceReadError(path, first_line + place, error) from error
                continue
            if run_id is None or event.run_id == run_id:
                yield event
        first_line += count
