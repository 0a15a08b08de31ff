"""Reading events from a trace file, a block at a time."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn

from pydantic import ValidationError

from grapharc import _core
from grapharc._errors import GraphARCError
from grapharc._names import public_module
from grapharc.observe._audit import during_run
from grapharc.observe._event import TraceEvent

_BLOCK_BYTES = 64 * 1024
# Far beyond any real count, and small enough that totals can be priced and printed.
_MAX_TOKEN_BITS = 256
_VERBATIM = re.compile("[0-9A-Za-z_:.-]+")


@public_module("grapharc.observe.trace")
class TraceReadError(GraphARCError):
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
        return list(parse_blocks(path, _blocks(file, live=False), run_id, refuse))


def read_leniently(path: Path, run_id: str | None) -> list[TraceEvent]:
    """The events that can be had from a file that may be missing, damaged or being written."""
    try:
        with open(path, "rb") as file:
            return list(parse_blocks(path, _blocks(file, live=True), run_id, _ignore))
    except OSError:
        return []


def scan(
    path: Path,
    run_id: str | None,
    on_bad_line: Callable[[TraceReadError], None],
    on_block: Callable[[int], None],
) -> Iterator[TraceEvent]:
    """The events of a file or of one run, one at a time. `on_block` is told the size of each read."""
    with open(path, "rb") as file:
        yield from parse_blocks(path, _announced(_blocks(file, live=False), on_block), run_id, on_bad_line)


def scan_thread(path: Path, thread_id: str, on_block: Callable[[int], None]) -> list[TraceEvent]:
    """The events of one thread that are on sound lines."""
    # Only lines that hold the id are parsed, as far as every writer spells it alike.
    mark = max(_VERBATIM.findall(thread_id), key=len, default="").encode()
    with open(path, "rb") as file:
        blocks = (
            b"\n".join(line for line in block.splitlines() if mark in line)
            for block in _announced(_blocks(file, live=False), on_block)
            if mark in block
        )
        return [event for event in parse_blocks(path, blocks, None, _ignore) if event.thread_id == thread_id]


def latest_run_ids(path: Path, limit: int, on_block: Callable[[int], None]) -> list[str]:
    """Up to `limit` runs, the last to have written first. The file is read from its end."""
    found: dict[str, None] = {}
    with open(path, "rb") as file:
        for block in _announced(_blocks_backwards(file), on_block):
            run_ids = [event.run_id for event in during_run(parse_blocks(path, iter([block]), None, _ignore))]
            found |= dict.fromkeys(reversed(run_ids))
            if len(found) >= limit:
                break
    return list(found)[:limit]


def refuse(error: TraceReadError) -> NoReturn:
    raise error from error.cause


def _ignore(error: TraceReadError) -> None:
    pass


def _announced(blocks: Iterator[bytes], on_block: Callable[[int], None]) -> Iterator[bytes]:
    for block in blocks:
        on_block(len(block))
        yield block


def _blocks_backwards(file: BinaryIO) -> Iterator[bytes]:
    """The file in blocks of whole lines, from the last block to the first."""
    position, rest = file.seek(0, os.SEEK_END), b""
    while position:
        size = min(position, max(_BLOCK_BYTES, len(rest)))
        position = file.seek(position - size)
        data = file.read(size) + rest
        # The first line may begin further up.
        rest, _, whole = data.partition(b"\n" if b"\n" in data else b"\r")
        yield whole
    yield rest.removeprefix(BOM_UTF8)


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


def parse_blocks(
    path: Path, blocks: Iterator[bytes], run_id: str | None, on_bad_line: Callable[[TraceReadError], None]
) -> Iterator[TraceEvent]:
    """The events in blocks of whole lines, which begin with the first line of the file at `path`."""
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
                if event.tokens and event.tokens.bit_length() > _MAX_TOKEN_BITS:
                    raise OverflowError("the token count is too large")
            except (UnicodeDecodeError, ValidationError, OverflowError) as error:
                on_bad_line(TraceReadError(path, first_line + place, error))
                continue
            if run_id is None or event.run_id == run_id:
                yield event
        first_line += count
