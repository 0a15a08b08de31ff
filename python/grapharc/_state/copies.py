"""The copies that nodes and routers get."""

from collections import deque
from contextlib import suppress
from copy import copy
from typing import Any

from grapharc._core import deepcopy
from grapharc._errors import BudgetExceeded, StateTypeError, quote, safe_repr
from grapharc._state.isolation import detach_fields
from grapharc._state.revalidation import Snapshot, whole_of
from grapharc._state.views import Reads, Values
from grapharc._stopwatch import timed

_MAX_PATH_STEPS = 8
_MAX_SPARES = 32
_SCALARS = frozenset({str, int, float, bool, type(None)})

# The spent copies that a run has left for the next: whole ones by their class, and fields by their name.
Spares = deque[tuple[dict[type[Any], list[Any]], Values]]


class Excerpt:
    """What a function gets in place of a model, if its code does nothing but load these fields.

    Only a debugger, or a library that looks into its caller's frame, can ask for more. It gets that
    from a complete copy, made then.
    """

    __slots__ = ("__dict__", "_complete", "_given")

    _complete: Any
    _given: Any

    def _completed(self) -> Any:
        if self._complete is None:
            complete = copy(whole_of(self._given))
            vars(complete).update(detach_fields(vars(complete)) | vars(self))
            self._complete = complete
        return self._complete

    @property
    def model_fields_set(self) -> set[str]:
        given = self._given
        return set(given.fields_set() if type(given) is Snapshot else given.model_fields_set)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._completed(), name)

    def __repr__(self) -> str:
        return repr(self._completed())

    def __reduce_ex__(self, protocol: Any) -> Any:
        # An inner function that uses the argument may be pickled, along with it.
        return whole_of, (self._completed(),)


class Copies(dict[type[Any], list[Any]]):
    """Hands out copies to a run's nodes and routers, and keeps a few spent ones of each class.

    The next copy reuses those parts of a spent one that provably came back unshared. Each copy that
    is handed out uses up a spent one, so no more are alive than were ever in use at once.
    """

    _for_next_run: Spares | None = None

    def __init__(self) -> None:
        self._deepcopy = timed("copying", deepcopy)
        # Of the excerpts, which differ from one function to the next, a spent value for each field.
        self._spent_fields: Values = {}

    def __missing__(self, kind: type[Any]) -> list[Any]:
        return self.setdefault(kind, [])

    def take_over(self, spares: Spares) -> None:
        """Start with what an earlier run has left in `spares`, and leave something there in turn."""
        self._for_next_run = spares
        with suppress(IndexError):
            wholes, self._spent_fields = spares.pop()
            self.update(wholes)

    def close(self) -> None:
        if self._for_next_run is not None:
            wholes = {kind: spent[-1:] for kind, spent in self.copy().items()}
            self._for_next_run.append((wholes, self._spent_fields))

    def lend(self, who: str, given: Any, reads: Reads | None) -> Any:
        """`given` is a snapshot or a payload. What cannot be copied is refused."""
        is_stored = type(given) is Snapshot
        if not is_stored or reads is None or (fields := given.fields) is None:
            whole = given.whole() if is_stored else given
            if reads is None or type(whole) is not reads.model:
                return self._copy(who, whole, self[type(whole)], is_stored)
            fields = {name: value for name, value in vars(whole).items() if name in reads.names}
        own = Excerpt()
        own._given, own._complete = given, None
        if reads.are_scalars and _SCALARS.issuperset(map(type, fields.values())):
            own.__dict__ = fields.copy()
            return own
        if not self._spent_fields.keys() >= reads.names and (wholes := self.get(reads.model)):
            with suppress(IndexError):
                self._spent_fields |= vars(wholes.pop())
        spent = self._spent_fields.pop
        own.__dict__ = self._copy(who, fields, [{name: spent(name, None) for name in fields}], is_stored)
        return own

    def _copy(self, who: str, original: Any, spares: list[Any], is_private: bool) -> Any:
        path: list[object] = []
        try:
            return self._deepcopy(original, path, spares=spares, is_private=is_private)
        except BudgetExceeded:
            raise
        except Exception as error:
            if not is_private:
                raise _uncopyable(who, path, error) from error
        # In the standard order, which tells the path.
        return self._copy(who, original, [], False)

    def take_back(self, spent: object) -> None:
        if type(spent) is Excerpt:
            self._spent_fields.update(spent.__dict__)
        elif len(spares := self[type(spent)]) < _MAX_SPARES:
            spares.append(spent)


def _uncopyable(who: str, path: list[object], error: Exception) -> StateTypeError:
    steps = [step if isinstance(step, str) else quote(step) for step in path[:_MAX_PATH_STEPS]]
    place = ".".join(steps) + ("…" if len(path) > _MAX_PATH_STEPS else "")
    return StateTypeError(
        f"{who} cannot be given its own copy of {place or 'its input'}: {safe_repr(error)}. "
        "Keep such a value outside the state, or give its class a __deepcopy__"
    )


class References:
    """In place of `Copies`, for a graph that shares its state."""

    def lend(self, who: str, given: Any, reads: Reads | None) -> Any:
        if type(given) is not Snapshot:
            return given
        # The nodes of a step share a snapshot, and each may assign to its own state.
        return whole.copy() if type(whole := given.whole()) is dict else copy(whole)

    def take_back(self, spent: object) -> None:
        pass

    def take_over(self, spares: Spares) -> None:
        pass

    def close(self) -> None:
        pass
