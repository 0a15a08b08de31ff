"""The copies that keep stored state out of everyone else's reach."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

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


class Isolation(NamedTuple):
    """How a graph hands out its state: as copies, or as LangGraph does."""

    copies: bool
    detach: Callable[[Any], Any]
    detach_fields: Callable[[dict[str, Any]], dict[str, Any]]


COPYING = Isolation(True, detach, detach_fields)
SHARING = Isolation(False, lambda value: value, lambda values: values)
