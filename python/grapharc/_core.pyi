from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, Self, TypeVar

from typing_extensions import disjoint_base

__all__ = ["Guard", "deepcopy", "fold", "unknown_keys"]

_T = TypeVar("_T")

def deepcopy(value: _T, /, path: list[Any] | None = None, *, keep_sentinels: bool = False) -> _T:
    """Return what `copy.deepcopy` returns, except that immutable values such as dates are shared.

    On failure the keys and indexes that lead to the object at fault are appended to `path`.
    With `keep_sentinels`, a bare `object()` keeps its identity too.
    """

def fold(reducer: Callable[[Any, Any], Any], start: Any, writes: Sequence[Any], /) -> Any:
    """Return `functools.reduce(reducer, writes, start)`.

    It takes linear time for `operator.add` on lists, tuples and strings, and for `operator.or_`
    on dicts and sets.
    """

def unknown_keys(values: dict[Any, Any], allowed: frozenset[str], /) -> list[Any]:
    """Return the keys of `values` that are not in `allowed`, in order."""

@disjoint_base
class Guard:
    """A context manager whose block another thread can interrupt, and nothing after the block.

    A subclass defines `_enter()`, which returns the id of the guarded thread, and `_leave(error)`.
    Both run disarmed.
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

    def throw(self, kind: type[BaseException], /) -> None:
        """Raise `kind` in the guarded thread, if it is still in the block."""
