"""The copies that keep stored state out of everyone else's reach."""

from typing import Any, TypeVar

from grapharc._core import deepcopy
from grapharc._errors import BudgetExceeded
from grapharc._stopwatch import timed

_T = TypeVar("_T")


def detach(value: _T) -> _T:
    """A copy to store or to hand out, or the value itself if it cannot be copied."""
    try:
        return timed("copying", deepcopy)(value, keep_sentinels=True)
    except BudgetExceeded:
        raise
    except Exception:
        return value


def detach_fields(values: dict[str, Any]) -> dict[str, Any]:
    """Like `detach`, but a field that cannot be copied does not keep the others from it."""
    try:
        return timed("copying", deepcopy)(values, keep_sentinels=True)
    except BudgetExceeded:
        raise
    except Exception:
        return {name: detach(value) for name, value in values.items()}
