from contextlib import AbstractContextManager
from os import PathLike
from typing import final

from pydantic import BaseModel

__all__ = [
    "ThreadIndex",
    "TraceAppender",
    "close_trace_files",
    "encode_event",
    "encode_plain_event",
    "render_json",
    "select_lines",
]

@final
class TraceAppender:
    """Appends to whichever regular file is at a path."""

    def append(self, path: str | PathLike[str], lock: AbstractContextManager[object], line: bytes, /) -> bool:
        """Append `line` under `lock`. False if `path` is not a regular file that can be read back."""

@final
class ThreadIndex:
    """The summaries of all threads in a trace file. It is empty until it is first asked."""

    def summary(self, path: str | PathLike[str], thread_id: str, /) -> tuple[int, int]:
        """Read what is new in the file and give the thread's highest step and attempt."""

    def lags(self, path: str | PathLike[str], limit: int, /) -> bool:
        """Whether `summary` would read more than `limit` bytes, or wait for another thread's scan."""

def close_trace_files() -> None:
    """Close the files that appenders keep open. Each is opened again when it is next needed."""

def render_json(value: object, /) -> bytes:
    """A value as JSON, by the rules of the trace."""

def encode_plain_event(values: tuple[object, ...], /) -> bytes | None:
    """The line for an event that happens now, or `None` if a value needs validating.

    `values` holds every field after `ts`, in line order.
    """

def encode_event(event: BaseModel, /) -> bytes:
    """The line for a `TraceEvent`, whose delta may have been rendered already."""

def select_lines(block: bytes, run_id: str | None, /) -> tuple[int, list[tuple[int, bytes]]]:
    """Count the lines of `block`, and list all but those that are surely events of other runs."""
