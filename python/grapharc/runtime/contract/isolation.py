"""The copies that keep stored state out of everyone else's reach."""

from typing import Any, TypeVar

from grapharc._core import deepcopy
from grapharc.runtime.errors import BudgetExceeded, StateTypeError, quote, safe_repr

_T = TypeVar("_T")
_MAX_PATH_STEPS = 8


def copy_for(who: str, given: _T, spares: list[Any] | None = None) -> _T:
    """A node's own copy of its input. What cannot be copied is refused.

    Parts of a spent copy in `spares` are reused where they are provably unchanged and unshared.
    """
    path: list[object] = []
    try:
        return deepcopy(given, path, spares=spares)
    except BudgetExceeded:
        raise
    except Exception as error:
        steps = [step if isinstance(step, str) else quote(step) for step in path[:_MAX_PATH_STEPS]]
        place = ".".join(steps) + ("…" if len(path) > _MAX_PATH_STEPS else "")
        raise StateTypeError(
            f"{who} cannot be given its own copy of {place or 'its input'}: {safe_repr(error)}. "
            "Keep such a value outside the state, or give its class a __deepcopy__"
        ) from error


def detach(value: _T) -> _T:
    """A copy to store or to hand out, or the value itself if it cannot be copied."""
    try:
        return deepcopy(value, keep_sentinels=True)
    except BudgetExceeded:
        raise
    except Exception:
        return value


def detach_fields(values: dict[str, Any]) -> dict[str, Any]:
    """Like `detach`, but a field that cannot be copied does not keep the others from it."""
    copied = detach(values)
    return {name: detach(value) for name, value in values.items()} if copied is values else copied
