from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from types import CodeType, FrameType, TracebackType
from typing import Any, Final, Self, TypeVar, final

from pydantic import BaseModel
from typing_extensions import disjoint_base

__all__ = [
    "BUILD_PROFILE",
    "BlobMemo",
    "Guard",
    "LockRules",
    "Tally",
    "ThreadIndex",
    "TraceAppender",
    "append_messages",
    "blob_hash",
    "close_trace_files",
    "common_prefix",
    "decode_row",
    "deepcopy",
    "encode_event",
    "encode_row",
    "fold",
    "follow_references",
    "may_show_secrets",
    "new_checkpoint_id",
    "render_json",
    "select_lines",
    "timestamp",
    "unknown_keys",
    "unshared_items",
    "validate_shape",
    "validate_writes",
]

_T = TypeVar("_T")

BUILD_PROFILE: Final[str]
"""How the extension was compiled: `debug`, `release` or `release, with PGO`."""

def deepcopy(
    value: _T,
    /,
    path: list[Any] | None = None,
    *,
    keep_sentinels: bool = False,
    spares: list[Any] | None = None,
    is_private: bool = False,
) -> _T:
    """Return what `copy.deepcopy` returns, except that immutable values such as dates are shared.

    On failure the keys and indexes that lead to the object at fault are appended to `path`.
    With `keep_sentinels`, a bare `object()` keeps its identity too.

    The last item of `spares`, if there is one, is popped. It should be an earlier copy of a similar
    value: the parts of it that nothing else refers to are reused. The result is the same either way.

    `is_private` promises that no copy hook can reach `value` other than through its own object. Objects
    with hooks are then copied after the rest, which stays fast. A hook may run twice, and `path` stay empty.
    """

def unshared_items(items: list[Any], /) -> list[bool]:
    """For each item, whether it is as good as a copy: no hook would run, and only `items` leads to it."""

def fold(reducer: Callable[[Any, Any], Any], start: Any, writes: Sequence[Any], /) -> Any:
    """Return `functools.reduce(reducer, writes, start)`.

    It takes linear time for `operator.add` on lists, tuples and strings, and for `operator.or_`
    on dicts and sets.
    """

def append_messages(
    left: list[Any], right: list[Any], is_finished_message: Callable[[type], bool], /
) -> list[Any] | None:
    """Return `left + right`, or None unless each has an id that no message of `right` shares."""

def common_prefix(left: object, right: object, /) -> int:
    """How many items or entries at the start of two lists or two dicts are the very same objects, or 0."""

def validate_shape(shape: object, otherwise: Callable[[Any], Any], value: object, /) -> Any:
    """What pydantic would make of `value` if it has `shape` exactly, and else `otherwise(value)`."""

def validate_writes(update: object, shapes: dict[str, Any], /) -> dict[str, Any] | None:
    """The validated update, if it is a dict and each value has the shape that `shapes` gives for its key."""

def unknown_keys(values: dict[Any, Any], allowed: frozenset[str], /) -> list[Any]:
    """Return the keys of `values` that are not in `allowed`, in order."""

def new_checkpoint_id(after: str | None, /) -> str:
    """A version 6 UUID that sorts after this process's earlier ones, and after `after` if that is one."""

def timestamp() -> str:
    """The time now, as `datetime.now(UTC).isoformat()` gives it."""

@final
class BlobMemo:
    """The blob of each object that was encoded or decoded with it.

    None of those may be edited after, unless `may_be_edited`. Each is then checked before its blob is used.
    """

    def __new__(cls, *, may_be_edited: bool = False) -> BlobMemo: ...
    def forget_unused(self) -> None:
        """Drop the objects that nothing else refers to."""

def encode_row(
    head: object,
    body: object,
    /,
    key: bytes,
    forms: object,
    blobs: dict[bytes, bytes],
    memo: BlobMemo | None,
    path: list[Any],
) -> bytes:
    """Encode both, and add the large parts of `body` to `blobs`, but for those that `memo` has.

    The row ends in a checksum: the first 6 bytes of the `blob_hash` of the rest.
    On failure the keys and indexes that lead to the object at fault are appended to `path`, last first.
    """

def decode_row(
    row: bytes, /, forms: object, blobs: dict[bytes, bytes] | None, memo: BlobMemo | None
) -> tuple[Any, Any]:
    """The head and the body. Without `blobs`, the body is left unread and is None."""

def blob_hash(key: bytes, data: bytes, /) -> bytes:
    """The name of a blob: 16 bytes of BLAKE3, under a key of 32."""

def follow_references(
    rows: Sequence[bytes], known: dict[bytes, bytes], found: dict[bytes, bytes], /
) -> list[bytes]:
    """Copy the blobs that `rows` lead to from `known` to `found`, and list the names that neither has."""

@disjoint_base
class Guard:
    """A context manager whose block another thread can interrupt, and nothing after the block.

    A subclass defines `_enter()`, which returns the id of the guarded thread, an empty `_settle()`,
    and `_leave(error)`. All run disarmed.
    """

    def __new__(cls, *_args: object) -> Self: ...
    def __enter__(self) -> None: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    @property
    def armed(self) -> bool:
        """Whether the block is running."""

    def begin_grace(self) -> None:
        """Note that the block is interrupted now."""

    def may_interrupt(self, grace: float, /) -> bool:
        """Whether the block is running, and was not interrupted in the last `grace` seconds."""

    def throw(
        self,
        kind: type[BaseException],
        rules: LockRules,
        base: tuple[FrameType, ...],
        /,
        *,
        grace: float,
        shares_thread: bool,
    ) -> FrameType | None:
        """Raise `kind` in the guarded thread if it may be interrupted, or return the holder of a lock.

        A block that `shares_thread` with other greenlets is left alone while one of those runs.
        """

@final
class LockRules:
    """Which frames may hold a lock. A module stands for its submodules too.

    Those of the modules in `always` may, and those of `innermost` when they are at the top of the stack.
    So may those of `unless_waiting`, unless the top frame is on one of the lines in `waits`.
    That exception does not hold for the functions in `never_waiting`.
    """

    def __new__(
        cls,
        *,
        always: list[str],
        unless_waiting: list[str],
        innermost: list[str],
        waits: list[tuple[CodeType, int]],
        never_waiting: list[CodeType],
    ) -> Self: ...
    def holder(self, top: FrameType | None, base: tuple[FrameType, ...], /) -> FrameType | None:
        """The outermost such frame from `top` down to, and without, the first that is in `base`."""

@final
class Tally:
    """A counter that starts at 0 and is safe from any thread."""

    @property
    def value(self) -> int: ...
    def add(self, amount: int, /) -> None: ...
    def claim(self, limit: int, /) -> bool:
        """Add one, unless the count has reached `limit`."""

@final
class TraceAppender:
    """Appends to whichever regular file is at a path."""

    def append(self, path: str | PathLike[str], lock: AbstractContextManager[object], line: bytes, /) -> bool:
        """Append `line` under `lock`. False if `path` is not a regular file that can be read back."""

    def append_event(
        self, path: str | PathLike[str], lock: AbstractContextManager[object], values: tuple[object, ...], /
    ) -> bool | bytes:
        """Encode and append an event that happens now. `values` holds every field after `ts`.

        False if a value needs validating. Where `append` would give false, the line is returned.
        """

@final
class ThreadIndex:
    """The summaries of all threads in a trace file. It is empty until it is first asked."""

    def summary(self, path: str | PathLike[str], thread_id: str, /) -> tuple[int, int]:
        """Read what is new in the file and give the thread's highest step and attempt."""

    def lags(self, path: str | PathLike[str], limit: int, /) -> bool:
        """Whether `summary` would read more than `limit` bytes, or wait for another thread's scan."""

def close_trace_files() -> None:
    """Close the files that appenders keep open. Each is opened again when it is next needed."""

def may_show_secrets(value: object, /) -> bool:
    """Whether an instance with secrets is within as much of `value` as a trace would show."""

def render_json(value: object, /) -> bytes:
    """A value as JSON, by the rules of the trace."""

def encode_event(event: BaseModel, /) -> bytes:
    """The line for a `TraceEvent`, whose delta may have been rendered already."""

def select_lines(block: bytes, run_id: str | None, /) -> tuple[int, list[tuple[int, bytes]]]:
    """Count the lines of `block`, and list all but those that are surely events of other runs."""
