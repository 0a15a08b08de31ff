"""Reading a trace file while it is being written."""

import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from grapharc.observe._event import TraceEvent
from grapharc.observe.reader import TraceReadError, parse_blocks

_BLOCK_BYTES = 64 * 1024
# How much of what was read last is compared with the file, to tell that it was emptied and filled again.
_LANDMARK_BYTES = 4096


def follow(
    path: Path,
    run_id: str | None,
    *,
    wait: Callable[[], None],
    on_bad_line: Callable[[TraceReadError], None],
    on_note: Callable[[str], None],
) -> Iterator[TraceEvent]:
    """The events of the file from its start, and then each as it is appended. Only a pipe comes to an end.

    `wait` is called whenever there is nothing new. A file that is replaced or cut short is read anew.
    """
    while True:
        with _opened(path, wait, on_note) as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            chunks = _appended(file, path, wait) if is_regular else _piped(file)
            yield from parse_blocks(path, _whole_lines(chunks), run_id, on_bad_line)
        if not is_regular:
            return
        on_note(f"{path} was replaced or cut short; reading it from the start")


def _opened(path: Path, wait: Callable[[], None], on_note: Callable[[str], None]) -> BinaryIO:
    has_told = False
    while True:
        try:
            return open(path, "rb", buffering=0)
        except FileNotFoundError:
            if not has_told:
                on_note(f"waiting for {path} to be created")
            has_told = True
        wait()


def _piped(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(_BLOCK_BYTES):
        yield chunk


def _appended(file: BinaryIO, path: Path, wait: Callable[[], None]) -> Iterator[bytes]:
    """Ends once the file is cut short, or is read to its end and another has its name."""
    position, landmark = 0, b""
    while True:
        # Asked first, so that nothing which was written before the change is missed.
        is_replaced = _is_replaced(file, path)
        file.seek(position - len(landmark))
        data = file.read(len(landmark) + _BLOCK_BYTES)
        if not data.startswith(landmark):
            return
        if chunk := data[len(landmark) :]:
            position, landmark = position + len(chunk), data[-_LANDMARK_BYTES:]
            yield chunk
        elif is_replaced:
            return
        else:
            wait()


def _is_replaced(file: BinaryIO, path: Path) -> bool:
    """A writer may go on with a file that was renamed, until there is a new one."""
    try:
        return not os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A line waits for its line feed, or else for the end of its file."""
    held: list[bytes] = []
    mark = BOM_UTF8
    for chunk in chunks:
        lines, line_feed, rest = chunk.rpartition(b"\n")
        if line_feed:
            yield b"".join([*held, lines, line_feed]).removeprefix(mark)
            held, mark = [], b""
        held.append(rest)
    yield b"".join(held).removeprefix(mark)
