"""The copies that keep stored state out of everyone else's reach."""

from typing import Any, TypeVar

from grapharc._core import deepcopy
from grapharc._errors import BudgetExceeded, StateTypeError, quote, safe_repr
from grapharc._stopwatch import timed

_T = TypeVar("_T")
_MAX_PATH_STEPS = 8
_MAX_SPARES = 32


class Copies(dict[type[Any], list[Any]]):
    """Hands out copies to a run's nodes and routers, and keeps a few spent ones of each class.

    The next copy reuses those parts of a spent one that provably came back unshared. Each copy that
    is handed out uses up a spent one, so no more are alive than were ever in use at once.
    """

    def __init__(self) -> None:
        self._deepcopy = timed("copying", deepcopy)

    def __missing__(self, kind: type[Any]) -> list[Any]:
        return self.setdefault(kind, [])

    def lend(self, who: str, given: _T) -> _T:
        """What cannot be copied is refused."""
        path: list[object] = []
        try:
            return self._deepcopy(given, path, spares=self[type(given)])
        except BudgetExceeded:
            raise
        except Exception as error:
            raise _uncopyable(who, path, error) from error

    def take_back(self, spent: object) -> None:
        if len(spares := self[type(spent)]) < _MAX_SPARES:
            spares.append(spent)


def _uncopyable(who: str, path: list[object], error: Exception) -> StateTypeError:
    steps = [step if isinstance(step, str) else quote(step) for step in path[:_MAX_PATH_STEPS]]
    place = ".".join(steps) + ("…" if len(path) > _MAX_PATH_STEPS else "")
    return StateTypeError(
        f"{who} cannot be given its own copy of {place or 'its input'}: {safe_repr(error)}. "
        "Keep such a value outside the state, or give its class a __deepcopy__"
    )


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
